"""Make a cheap copy of a project and its data, so that a command's writes leave them unchanged.

Not every sandbox can lay a writable layer over a folder. The copy therefore has folders and small
files of its own, and links to the read-only originals for the rest. Each folder keeps its whole
path below the copy's top, so that `../data` still leads where it did.
"""

import os
import shutil
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

# For each of the given folders. What lies beyond these limits is linked, and takes no writes.
_MOST_ENTRIES = 50_000
_MOST_COPIED_BYTES = 64 << 20
_LARGEST_COPIED_FILE = 1 << 20
# Python finds a script's modules beside the file that a link leads to, so code is always copied.
_CODE_SUFFIXES = (".py", ".sh")
# A folder that holds one of these belongs to a tool: git, conda, venv or a cache.
_MARKS_OF_TOOLS = frozenset({"HEAD", "conda-meta", "pyvenv.cfg", "CACHEDIR.TAG"})


class WorkingCopy:
    """A writable stand-in for some folders, below `top`."""

    def __init__(self, top: Path, folders: Sequence[Path]) -> None:
        self.top = top
        self._folders = list(dict.fromkeys(folder.resolve() for folder in folders))

    def place_of(self, original: Path) -> Path:
        """Return where a path with no link in it lies in the copy."""
        return self.top / original.relative_to("/")

    def create(self) -> None:
        """Copy each folder that is not inside another."""
        for folder in self._folders:
            if not any(other in folder.parents for other in self._folders):
                self.place_of(folder).parent.mkdir(parents=True, exist_ok=True)
                self._copy_tree(folder)

    def _copy_tree(self, root: Path) -> None:
        """Copy level by level, so that the limits are met deep inside a data set."""
        entries_left, bytes_left = _MOST_ENTRIES, _MOST_COPIED_BYTES
        waiting = deque([root])
        while waiting:
            folder = waiting.popleft()
            entries = self._entries_to_copy(folder, None if folder == root else entries_left)
            if entries is None:
                self.place_of(folder).symlink_to(folder)
                continue
            self.place_of(folder).mkdir()
            entries_left = max(0, entries_left - len(entries))
            for entry in entries:
                if entry.is_symlink():
                    self._copy_link(Path(entry.path))
                elif entry.is_dir():
                    waiting.append(Path(entry.path))
                elif entry.is_file():
                    bytes_left -= self._copy_file(entry, min(bytes_left, _LARGEST_COPIED_FILE))

    def _entries_to_copy(self, folder: Path, limit: int | None) -> list[os.DirEntry[str]] | None:
        """List a folder, or return None if it is to be linked whole. A root has no limit."""
        if folder == self.top.resolve():
            return None
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, None if limit is None else limit + 1))
        except OSError:
            return None
        if limit is not None:
            is_of_tool = any(entry.name in _MARKS_OF_TOOLS for entry in entries)
            if is_of_tool or len(entries) > limit:
                return None
        return sorted(entries, key=lambda entry: entry.name)

    def _copy_file(self, entry: os.DirEntry[str], largest: int) -> int:
        """Copy a file if it is code or small, else link it. Return the bytes that this spent."""
        place = self.place_of(Path(entry.path))
        with suppress(PermissionError):
            size = entry.stat().st_size
            is_code = entry.name.endswith(_CODE_SUFFIXES)
            if is_code or size <= largest:
                shutil.copyfile(entry.path, place)
                place.chmod(entry.stat().st_mode & 0o777 | 0o600)
                return 0 if is_code else size
        place.symlink_to(entry.path)
        return 0

    def _copy_link(self, link: Path) -> None:
        """Copy a link. One that leads into a copied folder now leads into its copy."""
        place, target = self.place_of(link), Path(os.path.realpath(link))
        if any(target.is_relative_to(folder) for folder in self._folders):
            place.symlink_to(os.path.relpath(target, link.parent))
        else:
            place.symlink_to(target)
