"""Put the target's file system together from listings."""

import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from envbuild.binaries.binary import Binary
from envbuild.binaries.folder import read_file
from envbuild.binaries.listing import FileListing

_MOST_LINKS = 40  # as in Linux
_Value = TypeVar("_Value")


class FileTree:
    """The part of a file system that an audit looks at. Its paths are absolute.

    On a `live` tree, what no listing holds is read from this machine.
    """

    def __init__(self, *, live: bool = False) -> None:
        self.live = live
        self.binaries: dict[str, Binary] = {}
        self.texts: dict[str, str] = {}
        self._links: dict[str, str] = {}
        self._wheel_owners: dict[str, str] = {}
        self._conda_owners: dict[str, str] = {}
        # What a live tree has read from this machine. None stands for no binary.
        self._unlisted: dict[str, Binary | None] = {}
        self._resolved: dict[str, str] = {}

    def place(self, listing: FileListing, root: str = "/") -> list[str]:
        """Lay a listing over the tree, and return the paths of its binaries."""

        def under_root(entries: Mapping[str, _Value]) -> dict[str, _Value]:
            return {posixpath.join(root, path): value for path, value in entries.items()}

        self._remove([posixpath.join(root, path) for path in listing.removed])
        binaries, links = under_root(listing.binaries), under_root(listing.links)
        for path in binaries:
            self._links.pop(path, None)
        for path in links:
            self.binaries.pop(path, None)
        self.binaries.update(binaries)
        self._links.update(links)
        self.texts.update(under_root(listing.texts))
        self._wheel_owners.update(under_root(listing.wheel_owners))
        self._conda_owners.update(under_root(listing.conda_owners))
        self._resolved.clear()
        return list(binaries)

    def owner(self, path: str) -> str | None:
        """Return the package whose list of files has this binary, if any does."""
        return self._wheel_owners.get(path) or self._conda_owners.get(path)

    def locate(self, path: str) -> str | None:
        """Return the real path of the binary that this path leads to, if it leads to one."""
        real = self.resolve(path)
        if real in self.binaries:
            return real
        if self.live and real not in self._unlisted:
            with suppress(OSError):
                self._unlisted[real] = read_file(real)
        return real if self._unlisted.get(real) else None

    def binary(self, real_path: str) -> Binary:
        """Return the binary at a path that `locate` gave or that a listing holds."""
        return self._unlisted.get(real_path) or self.binaries[real_path]

    def resolve(self, path: str, links_followed: int = 0) -> str:
        """Return a path with all its links followed, whether or not anything is there."""
        if path not in self._resolved:
            self._resolved[path] = path  # where a loop of links ends
            self._resolved[path] = self._follow_links(path, links_followed)
        return self._resolved[path]

    def _follow_links(self, path: str, links_followed: int) -> str:
        real = "/"
        for name in path.split("/"):
            if name == "..":
                real = posixpath.dirname(real)
            elif name not in ("", "."):
                folder, real = real, posixpath.join(real, name)
                if links_followed < _MOST_LINKS and (target := self._link_target(real)):
                    real = self.resolve(posixpath.join(folder, target), links_followed + 1)
        return real

    def _link_target(self, path: str) -> str | None:
        if path in self._links or path in self.binaries or not self.live:
            return self._links.get(path)
        try:
            return os.readlink(path)
        except (OSError, ValueError):
            return None

    def _remove(self, paths: list[str]) -> None:
        """Remove these paths, and all that is under them."""
        if not paths:
            return
        exact = set(paths)
        folders = tuple(f"{path.rstrip('/')}/" for path in paths)
        for entries in (self.binaries, self._links, self.texts):
            for path in list(entries):
                if path in exact or path.startswith(folders):
                    del entries[path]
