"""CUDA toolkits: their drivers, their host compilers and the architectures they compile."""

from functools import cache
from typing import Literal

from pydantic import Field

from envbuild.core.tables import Row, rows
from envbuild.knowledge.compat.versions import EVERY, Dotted, VersionRanges, numbers, within


class Toolkit(Row):
    """One release of the CUDA toolkit."""

    section = "cuda"
    version: Dotted
    # The oldest driver that compiles its PTX, and the oldest that runs its machine code.
    driver: Dotted
    lowest_driver: Dotted
    # The gcc that envbuild picks, and the newest that this nvcc takes.
    gcc: int
    newest_gcc: int
    sm: tuple[int, ...] = Field(min_length=1)
    # The nvcc that serves this toolkit's torch, when it is not the toolkit's own; "none" for none.
    nvcc: Literal["none"] | Dotted | None = None
    # Debian's packages of this nvcc. Without them it comes from conda-forge.
    debian: tuple[str, ...] = ()


class Architecture(Row):
    """These versions of torch accept these architectures in TORCH_CUDA_ARCH_LIST."""

    section = "architectures"
    sm: tuple[int, ...]
    torch: VersionRanges = EVERY


@cache
def toolkits() -> tuple[Toolkit, ...]:
    """Return all toolkits, oldest first. A user's row replaces the shipped one of its version."""
    by_version = {row.version: row for row in reversed(rows(Toolkit))}
    return tuple(sorted(by_version.values(), key=lambda row: numbers(row.version)))


@cache
def toolkit(cuda: str) -> Toolkit:
    """Return the row of this version, else of the nearest older one, else the oldest row."""
    wanted = (*numbers(cuda), 0)[:2]
    for row in reversed(toolkits()):
        if numbers(row.version) <= wanted:
            return row
    return toolkits()[0]


def is_released(cuda: str) -> bool:
    """Return whether this CUDA exists. NVIDIA skipped some numbers, such as 12.7.

    One beyond the table is taken on trust.
    """
    row = toolkit(cuda)
    return numbers(cuda)[:2] == numbers(row.version) or row is toolkits()[-1]


def lowest_driver(cuda: str) -> str:
    """Return the oldest driver that runs this toolkit's machine code."""
    return toolkit(cuda).lowest_driver


def own_driver(cuda: str) -> str:
    """Return the oldest driver that compiles this toolkit's PTX."""
    return toolkit(cuda).driver


def driver_meets(driver: str, needed: str) -> bool:
    """Return whether a driver is new enough. A branch alone, such as 525, means any release."""
    precision = len(driver.split("."))
    oldest = ".".join(needed.split(".")[:precision])
    return within(driver, f"{oldest}-")


def first_toolkit(sm: int) -> Toolkit | None:
    """Return the first toolkit that knew this GPU. Its driver is the first that did."""
    for row in toolkits():
        if sm in row.sm:
            return row
    return None


def nvcc_for(cuda: str) -> str | None:
    """Return the nvcc that envbuild can fetch for a torch of this CUDA, if there is one."""
    nvcc = toolkit(cuda).nvcc or cuda
    return None if nvcc == "none" else nvcc


@cache
def compilable(torch: str, nvcc: str) -> tuple[int, ...]:
    """Return the architectures that both torch's extension builder and nvcc accept, in order."""
    accepted_by_torch: set[int] = set()
    for row in rows(Architecture):
        if within(torch, row.torch):
            accepted_by_torch.update(row.sm)
    return tuple(sorted(accepted_by_torch.intersection(toolkit(nvcc).sm)))
