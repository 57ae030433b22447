"""Note the files that a result rests on, so that a later run can tell cheaply that none changed."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

AnyPath = str | os.PathLike[str]
Mark = list[int] | None

_SECOND = 10**9
# How far apart two edits can be and still get the same time: a kernel's tick, or FAT's step.
_FINE_STEP, _COARSE_STEP = _SECOND // 50, 2 * _SECOND


def mark_of(path: AnyPath) -> Mark:
    """Inode, size and times; None for a file that cannot be read."""
    try:
        # Opening makes NFS ask the server, where `stat` may answer with what it knew a minute ago.
        file = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except (OSError, ValueError):
        return None
    try:
        status = os.fstat(file)
    finally:
        os.close(file)
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _is_fresh(changed: int) -> bool:
    return time.time_ns() - changed < (_FINE_STEP if changed % _SECOND else _COARSE_STEP)


class Watched:
    def __init__(self) -> None:
        self.marks: dict[str, Mark] = {}
        # False if a file was so new that a further edit might have left its mark as it is.
        self.dependable = True


_watchers: list[Watched] = []


def watch(path: AnyPath, *, own: bool = False) -> None:
    """Call it before reading a file or a folder, or asking whether there is one.

    envbuild's `own` files count as last seen. They are replaced whole, so every change shows.
    """
    name = os.fspath(path)
    for watched in _watchers:
        if own or name not in watched.marks:
            mark = watched.marks[name] = mark_of(name)
            if mark and not own and _is_fresh(mark[-1]):
                watched.dependable = False


@contextmanager
def watching() -> Iterator[Watched]:
    _watchers.append(watched := Watched())
    try:
        yield watched
    finally:
        _watchers.remove(watched)
