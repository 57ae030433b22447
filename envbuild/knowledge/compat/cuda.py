"""CUDA toolkits: their drivers, their host compilers and the architectures they compile."""

from functools import cache
from typing import Literal

from pydantic import Field

from envbuild.core.tables import Row, rows
from envbuild.knowledge.compat.versions import EVERY, Dotted, VersionRanges, numbers, within


class Toolkit(Row):
    section = "cuda"
    version: Dotted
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
    """The torch versions whose TORCH_CUDA_ARCH_LIST takes these values."""

    section = "architectures"
    sm: tuple[int, ...]
    torch: VersionRanges = EVERY


@cache
def toolkits() -> tuple[Toolkit, ...]:
    """Oldest first."""
    by_version = {row.version: row for row in reversed(rows(Toolkit))}
    return tuple(sorted(by_version.values(), key=lambda row: numbers(row.version)))


@cache
def toolkit(cuda: str) -> Toolkit:
    """The row of this version, else of the nearest older one."""
    wanted = (*numbers(cuda), 0)[:2]
    return next((row for row in toolkits()[::-1] if numbers(row.version) <= wanted), toolkits()[0])


def is_released(cuda: str) -> bool:
    """NVIDIA skipped some numbers, such as 12.7. One beyond the table is taken on trust."""
    row = toolkit(cuda)
    return numbers(cuda)[:2] == numbers(row.version) or row is toolkits()[-1]


def lowest_driver(cuda: str) -> str:
    """The oldest driver that runs this toolkit's machine code."""
    return toolkit(cuda).lowest_driver


def own_driver(cuda: str) -> str:
    """The oldest driver that compiles this toolkit's PTX."""
    return toolkit(cuda).driver


def driver_meets(driver: str, needed: str) -> bool:
    """A branch alone, such as 525, stands for any of its releases."""
    return within(driver, f"{'.'.join(needed.split('.')[: driver.count('.') + 1])}-")


def first_toolkit(sm: int) -> Toolkit | None:
    """The first that knew this GPU. Its driver is the first that did."""
    return next((row for row in toolkits() if sm in row.sm), None)


def nvcc_for(cuda: str) -> str | None:
    """The nvcc that envbuild can fetch for a torch of this CUDA."""
    nvcc = toolkit(cuda).nvcc or cuda
    return None if nvcc == "none" else nvcc


@cache
def compilable(torch: str, nvcc: str) -> tuple[int, ...]:
    """The architectures that both torch's extension builder and nvcc accept, oldest first."""
    taken = {sm for row in rows(Architecture) if within(torch, row.torch) for sm in row.sm}
    return tuple(sorted(taken.intersection(toolkit(nvcc).sm)))
