"""Hash files, and write them whole or not at all."""

import hashlib
import json
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

CHUNK = 1 << 20


def sha256_of(path: Path) -> str:
    """Hash a file without holding it in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_chunks(path: Path | str) -> Iterator[bytes]:
    """Yield a file's content in pieces. The file is opened only when the first is asked for."""
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def canonical_json(value: object) -> bytes:
    """Encode a value so that equal values always give the same bytes."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def key_of(*inputs: object) -> str:
    """Hash the JSON values that determine a result, to give its key in the cache."""
    return hashlib.sha256(canonical_json(inputs)).hexdigest()


def human_size(size: float) -> str:
    """Write a number of bytes for a message, as in `1.5 GB`."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock `path` against other threads, processes and NFS clients, until exit or death.

    filelock is not used, because it would leave a lock file beside each of the user's outputs.
    """
    if sys.platform == "win32":  # only commands that share no files run there
        yield
        return
    import fcntl

    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                is_still_there = os.path.samestat(os.fstat(file.fileno()), path.stat())
            except FileNotFoundError:
                is_still_there = False
            if not is_still_there:  # the last holder removed the file while this one waited
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that replaces `path` only if the block raises no exception.

    The draft's name is fixed, so the next run clears what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    with locked(path.with_name(f".{path.name}.writing")):
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file so that readers see either the old content or all of the new."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def holds_home(folder: Path) -> bool:
    """Return whether a folder is the user's home, or lies above it."""
    return Path.home().resolve().is_relative_to(folder.resolve())


def link_or_copy(source: Path, target: Path) -> None:
    """Make a hard link if the file system allows one. Use it only for files that nobody edits."""
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def remove_tree(folder: Path) -> None:
    """Remove a folder if it exists, read-only parts included."""
    shutil.rmtree(folder, ignore_errors=True)
    # Whatever is left lies in folders that may not be written to.
    for parent, subfolders, _ in os.walk(folder):
        for name in subfolders:
            child = Path(parent, name)
            if not child.is_symlink():
                with suppress(OSError):
                    child.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
