"""The builds of torch. Architectures belong to a build, not to a version."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from envbuild.compat.machine_code import runs_on
from envbuild.compat.versions import Dotted, VersionRanges, admits, numbers, pinned, within
from envbuild.core.tables import Row, rows

CPU = "cpu"
TorchSource = Literal["pypi", "conda-forge", "pytorch"]
Reach = Literal["machine code", "ptx", "none"]

# In the order of preference.
SOURCES: Mapping[TorchSource, str] = {
    "pypi": "PyPI",
    "conda-forge": "conda-forge",
    "pytorch": "PyTorch's index",
}
# The smoke probe runs on no older one.
OLDEST_PYTHON = 7
_CODE = r"(sm|compute)_[0-9]{2,3}[af]?"


class BuildRow(Row):
    """Without `python`, the row stands for each PyPI release in `torch`, and borrows from it."""

    section = "torch"
    torch: VersionRanges
    source: TorchSource
    cuda: Dotted | None = None
    python: VersionRanges | None = None
    glibc: Dotted | None = None
    # As torch._C._cuda_getArchFlags() writes it.
    code: Annotated[str, StringConstraints(pattern=rf"^({_CODE}( {_CODE})*)?$")] = ""
    measured: bool = True
    offers: dict[str, dict[Dotted, VersionRanges]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.python and not re.fullmatch(r"\d+\.\d+\.\d+", self.torch):
            raise ValueError("a row with `python` is one release, such as 2.3.1")
        if self.cuda and not ("." in self.cuda and self.code):
            raise ValueError("a CUDA build needs a version such as 12.1, and its `code`")
        return self


@dataclass(frozen=True)
class Build:
    torch: str
    source: TorchSource
    cuda: str | None
    python: str
    glibc: str
    code: str
    measured: bool
    # Packages compiled for this build: their versions, newest first, and each one's Pythons.
    offers: Mapping[str, Mapping[str, str]]
    # False when the tables lack it, and its facts are those of the nearest row.
    listed: bool = True

    def __str__(self) -> str:
        device = f"CUDA {self.cuda}" if self.cuda else "the CPU"
        return f"torch {self.torch} for {device} from {SOURCES[self.source]}"

    @property
    def local(self) -> str:
        """The local version on PyTorch's index."""
        return f"cu{self.cuda.replace('.', '')}" if self.cuda else "cpu"

    def has_own_build_of(self, name: str) -> bool:
        """Before 0.10, torchaudio held no CUDA code, and PyPI's wheel served every build."""
        return name != "torchaudio" or numbers(self.torch) >= (1, 10)

    @property
    def pythons(self) -> tuple[str, ...]:
        return _pythons(self.python)

    @property
    def machine_code(self) -> tuple[int, ...]:
        return _targets(self.code, "sm")

    def reach(self, sm: int) -> Reach:
        return _reach(self.code, sm)

    def offer(self, name: str, specifier: str, python: str) -> str | None:
        """The newest version of a package that is ready made for this build. 0.18 is 0.18.x."""
        if (short := pinned(specifier)) and short.count(".") == 1:
            specifier += ".*"
        versions = self.offers.get(name, {}).items()
        return next(
            (one for one, span in versions if within(python, span) and admits(specifier, one)), None
        )


def reach(machine_code: tuple[int, ...], ptx: tuple[int, ...], sm: int) -> Reach:
    if any(runs_on(code, sm) for code in machine_code):
        return "machine code"
    return "ptx" if any(code <= sm for code in ptx) else "none"


@cache
def _reach(code: str, sm: int) -> Reach:
    return reach(_targets(code, "sm"), _targets(code, "compute"), sm)


@cache
def _targets(code: str, kind: str) -> tuple[int, ...]:
    return tuple(sorted({int(sm) for sm in re.findall(rf"{kind}_(\d+)", code)}))


@cache
def _pythons(span: str) -> tuple[str, ...]:
    return tuple(f"3.{minor}" for minor in range(OLDEST_PYTHON, 30) if within(f"3.{minor}", span))


def _builds_of(row: BuildRow, releases: list[BuildRow]) -> Iterator[Build]:
    for base in [row] if row.python else releases:
        if base is row or within(base.torch, row.torch):
            yield Build(
                torch=base.torch,
                source=row.source,
                cuda=row.cuda,
                python=base.python or "",
                glibc=row.glibc or base.glibc or "2.17",
                code=row.code,
                measured=row.measured,
                offers=row.offers or base.offers,
            )


@cache
def builds() -> tuple[Build, ...]:
    table = rows(BuildRow)
    releases = [row for row in table if row.source == "pypi" and row.python]
    found: dict[tuple[str, str, str | None], Build] = {}
    for row in table:
        for build in _builds_of(row, releases):
            found.setdefault((build.torch, build.source, build.cuda), build)
    return tuple(found.values())


@cache
def newest_torch() -> str:
    return max((build.torch for build in builds()), key=numbers)


def assumed_build(torch: str, cuda: str | None, source: TorchSource) -> Build:
    """A build that the tables lack, with the facts of the one most like it."""

    def likeness(build: Build) -> tuple[object, ...]:
        older = numbers(build.torch) <= numbers(torch)
        same_kind = bool(build.cuda) == bool(cuda)
        return same_kind, build.cuda == cuda, older, numbers(build.torch), build.source == source

    like = max(builds(), key=likeness)
    return replace(like, torch=torch, cuda=cuda, source=source, offers={}, listed=False)
