"""The builds of torch. Architectures belong to a build, not to a version."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from envbuild.core.platform import Platform
from envbuild.core.tables import Row, rows
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.machine_code import runs_on
from envbuild.knowledge.compat.versions import (
    EVERY,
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
# The minor version of Python 3. The smoke probe runs on no older one.
OLDEST_PYTHON = 7
_CODE = r"(sm|compute)_[0-9]{2,3}[af]?"


class BuildRow(Row):
    """This row of a table describes one build of torch, or one for each of several releases.

    Without `python`, it stands for each PyPI release in `torch`, and borrows that release's facts.
    """

    section = "torch"
    torch: VersionRanges
    source: TorchSource
    platform: Platform = Platform.X86_64
    cuda: Dotted | None = None
    python: VersionRanges | None = None
    glibc: Dotted | None = None
    # As torch._C._cuda_getArchFlags() writes it.
    code: Annotated[str, StringConstraints(pattern=rf"^({_CODE}( {_CODE})*)?$")] = ""
    # False if `code` was not read from the build itself.
    measured: bool = True
    # As `TorchBuild.offers`.
    offers: dict[str, dict[Dotted, VersionRanges]] = Field(default_factory=dict)
    # The companions that the PyPI release has, and this row's builds do not.
    lacks: tuple[str, ...] = ()
    # Why the build, which exists, cannot be used.
    fault: str = ""

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if self.python and not re.fullmatch(r"\d+\.\d+\.\d+", self.torch):
            raise ValueError("a row with `python` is one release, such as 2.3.1")
        if self.cuda and not ("." in self.cuda and self.code):
            raise ValueError("a CUDA build needs a version such as 12.1, and its `code`")
        return self


@dataclass(frozen=True)
class ReadyBuild:
    """A library's file on conda-forge, which is taken in place of compiling it."""

    file: str
    name: str
    version: str
    build_string: str
    # Compute capabilities. Empty for a build for the CPU, or one that was never read.
    machine_code: tuple[int, ...]

    @classmethod
    def of_file(cls, file: str, machine_code: tuple[int, ...] = ()) -> Self:
        """Return the build that a file's name, NAME-VERSION-BUILD.conda, stands for."""
        name, version, rest = file.rsplit("-", 2)
        build_string = rest.removesuffix(".conda").removesuffix(".tar.bz2")
        return cls(file, name, version, build_string, machine_code)

    @property
    def spec(self) -> str:
        """Return the conda spec that picks exactly this file."""
        return f"{self.name} =={self.version} {self.build_string}"

    def runs_on(self, gpus: Iterable[Gpu]) -> bool:
        """Return whether it has machine code for all these GPUs, as far as that is known."""
        code = self.machine_code
        return not code or all(reach(code, (), gpu.sm) == "machine code" for gpu in gpus)


@dataclass(frozen=True)
class TorchBuild:
    """One release of torch, for one CUDA or the CPU, from one source."""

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
    platform: Platform = Platform.X86_64

    def __str__(self) -> str:
        device = f"CUDA {self.cuda}" if self.cuda else "the CPU"
        if self.platform is Platform.AARCH64:
            device += " on ARM"
        return f"torch {self.torch} for {device} from {SOURCES[self.source]}"

    @property
    def local(self) -> str:
        """Return its local version on PyTorch's index, such as cu121."""
        return f"cu{self.cuda.replace('.', '')}" if self.cuda else "cpu"

    def has_own_build_of(self, name: str) -> bool:
        """Return whether PyTorch's index has a wheel of a companion for this very build.

        Before 0.10, torchaudio held no CUDA code, and PyPI's wheel served every build.
        """
        return name != "torchaudio" or numbers(self.torch) >= (1, 10)

    @property
    def pythons(self) -> tuple[str, ...]:
        """Return the minor versions of Python that it exists for, oldest first."""
        return _pythons(self.python)

    @property
    def machine_code(self) -> tuple[int, ...]:
        """Return the architectures that it has machine code for."""
        return _architectures(self.code, "sm")

    def reach(self, sm: int) -> Reach:
        """Return how it runs on a GPU of this architecture."""
        return _reach(self.code, sm)

    def offer(self, name: str, specifier: str, python: str) -> str | None:
        """Return a package's newest version that is ready made for it. A pin 0.18 means 0.18.x."""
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
    """Return how a GPU runs a program with machine code and PTX for these architectures."""
    if any(runs_on(code, sm) for code in machine_code):
        return "machine code"
    return "ptx" if any(code <= sm for code in ptx) else "none"


@cache
def _reach(code: str, sm: int) -> Reach:
    return reach(_architectures(code, "sm"), _architectures(code, "compute"), sm)


@cache
def _architectures(code: str, kind: str) -> tuple[int, ...]:
    """Return the numbers of one kind of code: "sm" for machine code, "compute" for PTX."""
    return tuple(sorted({int(sm) for sm in re.findall(rf"{kind}_(\d+)", code)}))


@cache
def _pythons(span: str) -> tuple[str, ...]:
    return tuple(f"3.{minor}" for minor in range(OLDEST_PYTHON, 30) if within(f"3.{minor}", span))


def _builds_of(row: BuildRow, pypi_releases: list[BuildRow]) -> Iterator[TorchBuild]:
    """Yield the builds that a row stands for."""
    if row.python:
        releases = [row]
    else:
        releases = [release for release in pypi_releases if within(release.torch, row.torch)]
    for release in releases:
        offers = row.offers or release.offers
        yield TorchBuild(
            torch=release.torch,
            source=row.source,
            cuda=row.cuda,
            python=release.python or "",
            glibc=row.glibc or release.glibc or "2.17",
            code=row.code,
            measured=row.measured,
            offers={name: offers[name] for name in offers if name not in row.lacks},
            confirmed=row.source != "conda-forge" or release is row,
            fault=row.fault,
            platform=row.platform,
        )


@cache
def builds(platform: Platform = Platform.X86_64) -> tuple[TorchBuild, ...]:
    """Return a platform's builds. A user's row replaces the shipped one of that build.

    x86-64 has every release, so its builds also answer questions about torch in general.
    """
    table = [row for row in rows(BuildRow) if row.platform is platform]
    pypi_releases = [row for row in table if row.source == "pypi" and row.python]
    distinct: dict[tuple[str, str, str | None], TorchBuild] = {}
    for row in table:
        for build in _builds_of(row, pypi_releases):
            distinct.setdefault((build.torch, build.source, build.cuda), build)
    return tuple(distinct.values())


@cache
def newest_torch() -> str:
    """Return the latest version of torch in the tables."""
    return max((build.torch for build in builds()), key=numbers)


def assumed_build(
    torch: str, cuda: str | None, source: TorchSource, platform: Platform
) -> TorchBuild:
    """Return a build that the tables lack, with the facts of the one most like it."""

    def likeness(build: TorchBuild) -> tuple[object, ...]:
        older = numbers(build.torch) <= numbers(torch)
        same_kind = bool(build.cuda) == bool(cuda)
        return same_kind, build.cuda == cuda, older, numbers(build.torch), build.source == source

    like = max(builds(platform), key=likeness)
    build = replace(like, torch=torch, cuda=cuda, source=source, offers={}, fault="", listed=False)
    if source == "conda-forge":  # its index says which glibc each file needs
        return replace(build, glibc="2.17", confirmed=False)
    return replace(build, confirmed=True)


def find_build(torch: str, cuda: str | None, source: TorchSource, platform: Platform) -> TorchBuild:
    """Return the tables' build, or else an assumed one."""
    for build in builds(platform):
        if (build.torch, build.cuda, build.source) == (torch, cuda, source):
            return build
    return assumed_build(torch, cuda, source, platform)


def companion_series(name: str, torch: str) -> str:
    """Return the span of torchvision's or torchaudio's versions that were made for this torch."""
    for build in builds():
        if build.source == "pypi" and numbers(build.torch)[:2] == numbers(torch)[:2]:
            series = (".".join(version.split(".")[:2]) for version in build.offers.get(name, {}))
            span = " ".join(series)
            if span:
                return span
    return EVERY
