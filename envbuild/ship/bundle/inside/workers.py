"""Spread work over processes that end with the one that started them."""

from __future__ import annotations

import ctypes
import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor
from typing import Callable, Sequence, TypeVar

Item = TypeVar("Item")

MAX_WORKERS = 16
PR_SET_PDEATHSIG = 1


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


def run_all(
    work: Callable[[Item], object], items: Sequence[Item], cores: int, batch: int = 1
) -> None:
    """Call `work` on each item, in several processes if this machine allows them."""
    if not items:
        return
    try:
        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(min(cores, len(items), MAX_WORKERS), context, _die_with_parent)
    except (OSError, NotImplementedError):  # no /dev/shm for its locks
        for item in items:
            work(item)
        return
    with pool:
        list(pool.map(work, items, chunksize=batch))
