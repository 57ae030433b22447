"""Read a folder as the tar that it stands for. The same files always give the same bytes."""

import hashlib
import os
import stat
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from envbuild.core.files import CHUNK, read_chunks
from envbuild.core.tars import (
    TarMember,
    file_member,
    folder_member,
    symlink_member,
    tar_chunks,
)


def walk_tree(root: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield all that a folder holds with its relative path: sorted, a folder before its content."""
    start = len(os.path.join(root, ""))
    pending = _last_first(root)
    while pending:
        entry = pending.pop()
        yield entry.path[start:], entry
        if entry.is_dir(follow_symlinks=False):
            pending += _last_first(entry.path)


def _last_first(folder: Path | str) -> list[os.DirEntry[str]]:
    return sorted(os.scandir(folder), key=attrgetter("name"), reverse=True)


def folder_members(root: Path) -> Iterator[TarMember]:
    """Yield a folder's members, without times or owners. Of a mode, only `executable` counts."""
    for name, entry in walk_tree(root):
        if entry.is_symlink():
            yield symlink_member(name, os.readlink(entry))
        elif entry.is_dir():
            yield folder_member(name)
        else:
            status = entry.stat()
            mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            yield file_member(name, status.st_size, read_chunks(entry.path), mode=mode)


def content_chunks(path: Path) -> Iterator[bytes]:
    """Yield the bytes of a file or of a folder's tar, in the same pieces for both."""
    if not path.is_dir():
        yield from read_chunks(path)
        return
    pending = bytearray()
    for piece in tar_chunks(folder_members(path)):
        pending += piece
        while len(pending) >= CHUNK:
            yield bytes(memoryview(pending)[:CHUNK])
            del pending[:CHUNK]
    if pending:
        yield bytes(pending)


def content_sha256(path: Path) -> str:
    """Hash a file, or a folder's tar."""
    digest = hashlib.sha256()
    for chunk in content_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()
