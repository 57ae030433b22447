"""The target's file system, put together from listings."""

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
    """Paths are absolute. On a `live` tree, what no listing holds is read from this machine."""

    def __init__(self, *, live: bool = False) -> None:
        self.live = live
        self.binaries: dict[str, Binary] = {}
        self.texts: dict[str, str] = {}
        self._links: dict[str, str] = {}
        self._wheel_owners: dict[str, str] = {}
        self._conda_owners: dict[str, str] = {}
        self._unlisted: dict[str, Binary | None] = {}
        self._resolved: dict[str, str] = {}

    def place(self, listing: FileListing, root: str = "/") -> list[str]:
        """Lay a listing over the tree, and give the paths of its binaries."""

        def moved(entries: Mapping[str, _Value]) -> dict[str, _Value]:
            return {posixpath.join(root, path): value for path, value in entries.items()}

        self._remove([posixpath.join(root, path) for path in listing.removed])
        binaries, links = moved(listing.binaries), moved(listing.links)
        for path in binaries:
            self._links.pop(path, None)
        for path in links:
            self.binaries.pop(path, None)
        self.binaries.update(binaries)
        self._links.update(links)
        self.texts.update(moved(listing.texts))
        self._wheel_owners.update(moved(listing.wheel_owners))
        self._conda_owners.update(moved(listing.conda_owners))
        self._resolved.clear()
        return list(binaries)

    def owner(self, path: str) -> str | None:
        return self._wheel_owners.get(path) or self._conda_owners.get(path)

    def locate(self, path: str) -> str | None:
        """The real path of the binary that this path leads to."""
        real = self.resolve(path)
        if real in self.binaries:
            return real
        if self.live and real not in self._unlisted:
            with suppress(OSError):
                self._unlisted[real] = read_file(real)
        return real if self._unlisted.get(real) else None

    def binary(self, real: str) -> Binary:
        return self._unlisted.get(real) or self.binaries[real]

    def resolve(self, path: str, links: int = 0) -> str:
        if path not in self._resolved:
            self._resolved[path] = path  # where a loop of links ends
            self._resolved[path] = self._follow(path, links)
        return self._resolved[path]

    def _follow(self, path: str, links: int) -> str:
        real = "/"
        for name in path.split("/"):
            if name == "..":
                real = posixpath.dirname(real)
            elif name not in ("", "."):
                folder, real = real, posixpath.join(real, name)
                if links < _MOST_LINKS and (target := self._link(real)):
                    real = self.resolve(posixpath.join(folder, target), links + 1)
        return real

    def _link(self, path: str) -> str | None:
        if path in self._links or path in self.binaries or not self.live:
            return self._links.get(path)
        try:
            return os.readlink(path)
        except (OSError, ValueError):
            return None

    def _remove(self, paths: list[str]) -> None:
        exact, folders = set(paths), tuple(f"{path.rstrip('/')}/" for path in paths)
        for entries in (self.binaries, self._links, self.texts) if paths else ():
            for path in [path for path in entries if path in exact or path.startswith(folders)]:
                del entries[path]
