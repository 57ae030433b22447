"""Let the versions of a site share files, as hard links that are read-only.

The site's store keeps each package unpacked, so that a later version only links it. An entry is
the folder `files`, and a `stamp` by which reuse.py sees whether a file has changed since.
"""

from __future__ import annotations

import filecmp
import os
import stat
import sys
from pathlib import Path
from typing import Sequence

from envbuild.build.install.inside.stacks import clear_executable_stack

from .reuse import files_in, stamp_of

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def make_read_only(folder: Path) -> None:
    """Take the write permission from each file."""
    for file in files_in(folder):
        mode = file.stat().st_mode
        if mode & _WRITABLE:
            os.chmod(file.path, stat.S_IMODE(mode) & ~_WRITABLE)


def keep_in_store(folder: Path, entry: Path) -> None:
    """Move an unpacked package into the store, which it enters whole or not at all."""
    draft = folder.with_name(f"{folder.name}.entry")
    draft.mkdir()
    make_read_only(folder)
    (draft / "stamp").write_text(stamp_of(folder))
    folder.rename(draft / "files")
    if entry.exists():  # it was not used, so its files have changed
        entry.rename(folder.with_name(f"{folder.name}.changed"))
    draft.rename(entry)


def clear_stacks_once(packages: Sequence[Path], staged: Path) -> None:
    """Clear the executable stacks in unpacked packages, and link the result into `staged`.

    Otherwise each version would edit a copy of its own, and torch's library is among them.
    """
    edited_by_inode = {}
    for package in packages:
        for file in files_in(package):
            status = file.stat()
            if clear_executable_stack(file.path) and status.st_nlink > 1:
                edited_by_inode[status.st_ino] = file.path
    if edited_by_inode:
        for file in files_in(staged):
            edited = edited_by_inode.get(file.stat().st_ino)
            if edited:
                replace_by_link(edited, file.path)


def replace_by_link(source: str, target: str) -> bool:
    """Make `target` a hard link to `source`, and return whether the file system allowed it."""
    try:
        try:
            os.link(source, target)
        except FileExistsError:
            if os.path.samefile(source, target):
                return True
            os.link(source, f"{target}.partial")
            os.replace(f"{target}.partial", target)
    except OSError:
        return False
    return True


def link_if_equal(wanted: str, earlier: str, target: str) -> bool:
    """Link `target` to an earlier version's file, if that has the content of `wanted`."""
    if os.path.islink(earlier) or not os.path.isfile(earlier):
        return False
    if not os.access(earlier, os.R_OK) or os.stat(earlier).st_mode & _WRITABLE:
        return False
    return filecmp.cmp(wanted, earlier, shallow=False) and replace_by_link(earlier, target)


def share_equal_files(staged: Path, earlier: Path) -> None:
    """Link the files that come from no stored package, such as licences and Debian's programs."""
    for file in files_in(staged):
        twin = str(earlier) + file.path[len(str(staged)) :]
        is_linked = file.stat().st_nlink > 1
        if not is_linked and os.access(file.path, os.X_OK) == os.access(twin, os.X_OK):
            link_if_equal(file.path, twin, file.path)


def _is_same_file(first: str, second: str) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False


def share_bytecode(sources: Sequence[str], staged: Path, earlier: Path) -> list[str]:
    """Link the bytecode of the sources that an earlier version shares, and return the others.

    Bytecode names its source's path, but Python corrects that as it imports.
    """
    unshared = []
    earlier_root, start = str(earlier), len(str(staged))
    suffix = f".{sys.implementation.cache_tag}.pyc"
    caches = set()
    for source in sources:
        folder, _, name = source.rpartition("/")
        cache = f"{folder}/__pycache__"
        bytecode = f"{cache}/{name[:-3]}{suffix}"
        if not _is_same_file(source, earlier_root + source[start:]):
            unshared.append(source)
            continue
        if cache not in caches:
            os.makedirs(cache, exist_ok=True)
            caches.add(cache)
        if not replace_by_link(earlier_root + bytecode[start:], bytecode):
            unshared.append(source)
    return unshared
