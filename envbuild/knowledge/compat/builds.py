"""The builds of torch. Architectures belong to a build, not to a version."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from envbuild.core.tables import Row, rows
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.machine_code import runs_on
from envbuild.knowledge.compat.versions import (
    Dotted,
    VersionRanges,
    admits_loosely,
    numbers,
    within,
)

CPU = "cpu"
TorchSource = Literal["pypi", "conda-forge", "pytorch"]
Reach = Literal["machine code", "ptx", "none"]

# In the order of preference.
SOURCES: Mapping[TorchSource, str] = {
    "pypi": "PyPI",
    "conda-forge": "conda-forge",
    "pytorch": "PyTorch's index",
}
# The packages that torch's makers release with it, each for one minor version of torch.
COMPANIONS = ("torchvision", "torchaudio")
OLDEST_TORCH = "1.9"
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
    # The companions that the PyPI release has, and this row's builds do not.
    lacks: tuple[str, ...] = ()
    # Why the build, which exists, cannot be used.
    fault: str = ""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.python and not re.fullmatch(r"\d+\.\d+\.\d+", self.torch):
            raise ValueError("a row with `python` is one release, such as 2.3.1")
        if self.cuda and not ("." in self.cuda and self.code):
            raise ValueError("a CUDA build needs a version such as 12.1, and its `code`")
        return self


@dataclass(frozen=True)
class ReadyBuild:
    """One file of a library on conda-forge, which is taken in place of compiling it."""

    file: str
    name: str
    version: str
    build_string: str
    # Compute capabilities. Empty for a build for the CPU, or one that was never read.
    machine_code: tuple[int, ...]

    @classmethod
    def of_file(cls, file: str, machine_code: tuple[int, ...] = ()) -> Self:
        name, version, rest = file.rsplit("-", 2)
        build_string = rest.removesuffix(".conda").removesuffix(".tar.bz2")
        return cls(file, name, version, build_string, machine_code)

    @property
    def spec(self) -> str:
        return f"{self.name} =={self.version} {self.build_string}"

    def runs_on(self, gpus: Iterable[Gpu]) -> bool:
        code = self.machine_code
        return not code or all(reach(code, (), gpu.sm) == "machine code" for gpu in gpus)


@dataclass(frozen=True)
class TorchBuild:
    torch: str
    source: TorchSource
    cuda: str | None
    python: str
    glibc: str
    code: str
    measured: bool
    # Packages compiled for this build: their versions, newest first, and each one's Pythons.
    offers: Mapping[str, Mapping[str, str]]
    fault: str = ""
    # False when the tables lack it, and its facts are those of the nearest row.
    listed: bool = True
    # False while nobody has asked the user's channel whether it has this build of conda-forge's.
    confirmed: bool = True
    # The libraries for which that channel was searched, each with the build that was found.
    decided: Mapping[str, ReadyBuild | None] = field(default_factory=dict)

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
        for version, pythons in self.offers.get(name, {}).items():
            if within(python, pythons) and admits_loosely(specifier, version):
                return version
        return None

    def with_decided(self, decided: Mapping[str, ReadyBuild | None]) -> Self:
        """Return the build that offers just these files of these libraries."""
        offers = dict(self.offers)
        for name, ready in decided.items():
            offers[name] = {ready.version: self.python} if ready else {}
        return replace(self, offers=offers, decided=dict(decided))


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


def _builds_of(row: BuildRow, releases: list[BuildRow]) -> Iterator[TorchBuild]:
    for base in [row] if row.python else releases:
        if base is row or within(base.torch, row.torch):
            offers = row.offers or base.offers
            yield TorchBuild(
                torch=base.torch,
                source=row.source,
                cuda=row.cuda,
                python=base.python or "",
                glibc=row.glibc or base.glibc or "2.17",
                code=row.code,
                measured=row.measured,
                offers={name: offers[name] for name in offers if name not in row.lacks},
                confirmed=row.source != "conda-forge" or base is row,
                fault=row.fault,
            )


@cache
def builds() -> tuple[TorchBuild, ...]:
    table = rows(BuildRow)
    releases = [row for row in table if row.source == "pypi" and row.python]
    found: dict[tuple[str, str, str | None], TorchBuild] = {}
    for row in table:
        for build in _builds_of(row, releases):
            found.setdefault((build.torch, build.source, build.cuda), build)
    return tuple(found.values())


@cache
def newest_torch() -> str:
    return max((build.torch for build in builds()), key=numbers)


def assumed_build(torch: str, cuda: str | None, source: TorchSource) -> TorchBuild:
    """A build that the tables lack, with the facts of the one most like it."""

    def likeness(build: TorchBuild) -> tuple[object, ...]:
        older = numbers(build.torch) <= numbers(torch)
        same_kind = bool(build.cuda) == bool(cuda)
        return same_kind, build.cuda == cuda, older, numbers(build.torch), build.source == source

    like = max(builds(), key=likeness)
    build = replace(like, torch=torch, cuda=cuda, source=source, offers={}, fault="", listed=False)
    if source == "conda-forge":  # its index says which glibc each file needs
        return replace(build, glibc="2.17", confirmed=False)
    return replace(build, confirmed=True)


def find_build(torch: str, cuda: str | None, source: TorchSource) -> TorchBuild:
    """Return the tables' build, or else an assumed one."""
    for build in builds():
        if (build.torch, build.cuda, build.source) == (torch, cuda, source):
            return build
    return assumed_build(torch, cuda, source)


def companion_series(name: str, torch: str) -> str:
    """Return the span of torchvision's or torchaudio's versions that were made for this torch."""
    for build in builds():
        if build.source == "pypi" and numbers(build.torch)[:2] == numbers(torch)[:2]:
            series = (".".join(version.split(".")[:2]) for version in build.offers.get(name, {}))
            if span := " ".join(series):
                return span
    return "0-"
