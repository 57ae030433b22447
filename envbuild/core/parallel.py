"""Run work side by side, within what the machine has."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def results(futures: Sequence[Future[R]]) -> list[R]:
    """Return the results in order, but raise a failure as soon as it happens."""
    for future in wait(futures, return_when=FIRST_EXCEPTION).done:
        future.result()
    return [future.result() for future in futures]


def run_all(
    work: Callable[[T], R],
    items: Iterable[T],
    workers: int,
    on_failure: Callable[[], object] = lambda: None,
) -> list[R]:
    """Call `work` on each item in threads, and return the results in order.

    A failure cancels the items that have not started, and waits for those that have.
    """
    with ThreadPoolExecutor(workers) as pool:
        try:
            return results([pool.submit(work, item) for item in items])
        except BaseException:
            on_failure()
            pool.shutdown(cancel_futures=True)
            raise


def cores() -> int:
    """Count the cores that this process may use, which Slurm or a container can limit."""
    return len(os.sched_getaffinity(0))


def free_memory(proc: Path = Path("/proc"), cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the bytes of available memory, within the limit of a container or a Slurm job."""
    meminfo = dict(line.split(":") for line in (proc / "meminfo").read_text().splitlines())
    kibibytes = meminfo.get("MemAvailable", meminfo["MemFree"]).split()[0]
    limits = [int(kibibytes) * 1024]
    for line in (proc / "self/cgroup").read_text().splitlines():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            # The first file is that of cgroups v2, and the second that of v1.
            for limit_file in (f"{folder}/memory.max", f"memory/{folder}/memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # with no limit, it is absent or says "max"
                    limits.append(int((cgroups / limit_file).read_text()))
    return min(limits)
