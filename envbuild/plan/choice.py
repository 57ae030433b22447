"""Choose the torch build, Python and package releases that meet a query, or the nearest that do."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import Literal

from envbuild.catalog.entries import KnownPackage
from envbuild.catalog.releases import Form, Release, Variant
from envbuild.catalog.search import known_packages
from envbuild.compat.builds import (
    CPU,
    SOURCES,
    Build,
    TorchSource,
    assumed_build,
    builds,
    newest_torch,
)
from envbuild.compat.cuda import driver_meets, first_toolkit, is_released, lowest_driver, nvcc_for
from envbuild.compat.gpus import Gpu
from envbuild.compat.versions import admits, leading, numbers, overlap, pinned, within

# Taken when the recipe leaves Python open: the release with the most wheels.
USUAL_PYTHON = "3.12"


@dataclass(frozen=True)
class BuildQuery:
    """What is fixed. Empty fields are open."""

    # "cpu", a version, or a major version. Open means any CUDA.
    cuda: str | None = None
    torch: str = ""
    source: TorchSource | None = None
    python: str | None = None
    glibc: str | None = None
    # Specifiers of the known packages that are tied to torch.
    packages: Mapping[str, str] = field(default_factory=dict)
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None


@dataclass(frozen=True)
class Choice:
    build: Build
    python: str
    # Versions that come ready made beside torch, and releases to build from source.
    ready: Mapping[str, str]
    releases: Mapping[str, Release]
    variants: Mapping[str, Variant] = field(default_factory=dict)

    @property
    def forms(self) -> dict[str, Form]:
        return {**self.releases, **self.variants}

    @property
    def untested(self) -> list[str]:
        torch = self.build.torch
        return [name for name, one in self.forms.items() if not within(torch, one.tested)]

    def serves(self, gpus: tuple[Gpu, ...], driver: str | None) -> bool:
        able = all(form.runs_on(gpu.sm) for form in self.forms.values() for gpu in gpus)
        return able and serves(self.build, gpus, driver)


def releases_of(package: KnownPackage, specifier: str) -> list[Release]:
    """Newest first. `0.7` stands for 0.7.x, and a pin that the table lacks may be trusted."""
    found = [one for one in package.releases if admits(specifier, one.version)]
    if found or not package.releases:
        return found
    version = pinned(specifier)
    found = [one for one in package.releases if one.version.startswith(f"{version}.")]
    if not found and (exact := re.fullmatch(r"==(\d[\d.]*\d(?:(?:a|b|rc|\.post)\d+)?)", specifier)):
        like = (one for one in package.releases if one.covers and admits(one.covers, exact[1]))
        found = [one.as_version(exact[1]) for one in like]
    if found or not version or any(one.covers for one in package.releases):
        return found
    newest = package.releases[0]
    newer = package.kind == "git" and numbers(version) > numbers(newest.version)
    if (newer and newest.version in (newest.rev or "")) or package.kind == "sdist":
        rev = newest.rev and newest.rev.replace(newest.version, version)
        return [Release(version=version, rev=rev, requires=newest.requires)]
    return found


def release_for(package: KnownPackage, specifier: str, build: Build, python: str) -> Release | None:
    return _release_for(package.name, specifier, build.torch, build.cuda, python)


@cache
def _release_for(
    name: str, specifier: str, torch: str, cuda: str | None, python: str
) -> Release | None:
    nvcc = cuda and (nvcc_for(cuda) or cuda)
    able = [
        one
        for one in releases_of(known_packages()[name], specifier)
        if one.fits(torch, cuda, python) and (not nvcc or within(nvcc, one.nvcc))
    ]
    return next((one for one in able if within(torch, one.tested)), able[0] if able else None)


def variant_for(package: KnownPackage, specifier: str, build: Build, python: str) -> Variant | None:
    """A version that can be compiled is, except where a variant is meant for the CPU."""
    compiled = bool(releases_of(package, specifier))
    for one in package.variants:
        stands_back = compiled and one.cuda != CPU
        fits = one.fits(build.torch, build.cuda, python) and overlap(specifier, one.versions)
        if fits and not stands_back:
            return one
    return None


def settle(build: Build, python: str, packages: Mapping[str, str]) -> Choice | None:
    """The packages' versions for this build, if each has one."""
    ready, releases, variants = {}, {}, {}
    for name, specifier in packages.items():
        package = known_packages()[name]
        if version := build.offer(name, specifier, python):
            ready[name] = version
        elif variant := variant_for(package, specifier, build, python):
            variants[name] = variant
        elif package.from_source and (release := release_for(package, specifier, build, python)):
            releases[name] = release
        elif package.kind != "torch" or build.listed:
            return None
    return Choice(build, python, ready, releases, variants)


def serves(build: Build, gpus: tuple[Gpu, ...], driver: str | None) -> bool:
    """Whether the build has machine code for each GPU, and runs on the driver."""
    if build.cuda and driver and not driver_meets(driver, lowest_driver(build.cuda)):
        return False
    return not build.cuda or all(build.reach(gpu.sm) == "machine code" for gpu in gpus)


def knows(cuda: str, gpu: Gpu) -> bool:
    """Whether this CUDA's NVRTC, which torch compiles some operators with, has heard of the GPU."""
    first = first_toolkit(gpu.sm)
    return first is None or numbers(cuda) >= numbers(first.version)


def is_for(build: Build, cuda: str | None) -> bool:
    if build.cuda is None or cuda == CPU:
        return build.cuda is None and cuda == CPU
    return cuda is None or within(build.cuda, cuda)


def _on_trust(query: BuildQuery) -> Iterator[Build]:
    """A torch newer than the tables, or a conda-forge build that they have not seen."""
    version = pinned(query.torch.removesuffix(".*"))
    listed = (one for one in _named(query.torch, query.source) if is_for(one, query.cuda))
    if not version or any(query.python in (None, *one.pythons) for one in listed):
        return
    if beyond_tables(query.torch):
        latest = _named(f"=={newest_torch()}", None)
        usual = next((one.cuda for one in latest if one.cuda), None)
        cuda = None if query.cuda == CPU else query.cuda if "." in (query.cuda or "") else usual
        source = query.source or ("pypi" if cuda == usual else "pytorch")
        build = assumed_build(leading(f"{version}.0.0", 3), cuda, source)
        # A new release may add Pythons and CUDAs, but brings back no generation that was dropped.
        oldest = min((numbers(one.cuda)[0] for one in latest if one.cuda), default=0)
        floor = min((one for each in latest for one in each.pythons), key=numbers, default="3")
        python = query.python or latest[0].python
        if (not cuda or numbers(cuda)[0] >= oldest) and within(query.python or floor, f"{floor}-"):
            yield replace(build, python=python, glibc=latest[0].glibc)
    elif query.source == "conda-forge" and (query.cuda == CPU or "." in (query.cuda or "")):
        cuda = None if query.cuda == CPU else query.cuda
        releases = _named(query.torch, "pypi")
        if releases and (not cuda or is_released(cuda)):
            release = max(releases, key=lambda one: numbers(one.torch))
            build = assumed_build(release.torch, cuda, "conda-forge")
            yield replace(build, python=release.python, glibc=release.glibc)


def beyond_tables(torch: str) -> bool:
    """Whether the specifier names a release that is newer than every row."""
    version = pinned(torch.removesuffix(".*"))
    newer = numbers(version or "") > numbers(newest_torch())
    return newer and not _named(torch, None)


def candidates(query: BuildQuery) -> tuple[Build, ...]:
    """The builds of the torch that is asked for, from the source that is asked for."""
    return (*_named(query.torch, query.source), *_on_trust(query))


@cache
def _named(torch: str, source: TorchSource | None) -> tuple[Build, ...]:
    return tuple(
        one for one in builds() if source in (None, one.source) and admits(torch, one.torch)
    )


def _steps(python: str, wanted: str) -> tuple[int, int]:
    distance = numbers(python)[1] - numbers(wanted)[1]
    return abs(distance), distance


def _choices(query: BuildQuery, among: Iterable[Build], near_python: str) -> Iterator[Choice]:
    """Each build that fits, GPUs and driver aside, with its best Python."""
    for build in among:
        if not is_for(build, query.cuda) or numbers(build.glibc) > numbers(query.glibc or "9"):
            continue
        pythons = [one for one in build.pythons if query.python in (None, one)]
        pythons.sort(key=lambda python: _steps(python, near_python))
        fitting = filter(None, (settle(build, python, query.packages) for python in pythons))
        # Only conda-forge has packages ready made for some of a build's Pythons.
        if build.source == "conda-forge":
            best = min(fitting, key=lambda one: len(one.releases), default=None)
        else:
            best = next(fitting, None)
        if best:
            yield best


def _preference(choice: Choice) -> tuple[object, ...]:
    """Smaller is better: tested sets, then the preferred source, then the newest."""
    build = choice.build
    newest = [-part for part in (*numbers(build.torch), *numbers(build.cuda or ""))]
    return len(choice.untested), list(SOURCES).index(build.source), newest


def choose(query: BuildQuery) -> Choice | None:
    """The best set. If none serves the GPUs and the driver, the best without them, to be judged."""

    def rank(choice: Choice) -> tuple[object, ...]:
        by_torch = serves(choice.build, query.gpus, query.driver)
        return not by_torch, not choice.serves(query.gpus, query.driver), *_preference(choice)

    return min(_choices(query, candidates(query), USUAL_PYTHON), key=rank, default=None)


@cache
def _position(column: Literal["torch", "cuda"], version: str) -> int:
    """Its place among the tables' minor versions: odd for one of them, even between two."""
    minors = sorted({numbers(getattr(build, column) or "")[:2] for build in builds()})
    minor = numbers(version)[:2]
    return bisect_left(minors, minor) + bisect_right(minors, minor)


def nearest(
    query: BuildQuery, *, usable: Callable[[Choice], bool] = lambda _: True
) -> Choice | None:
    """The working set that is closest to the query: by torch, then by Python, then by CUDA."""
    loose = BuildQuery(
        cuda=CPU if query.cuda == CPU else None,
        glibc=query.glibc,
        packages=dict.fromkeys(query.packages, ""),
    )
    anchor = re.search(r"\d[\d.]*", query.torch)
    near_python = leading(query.python or USUAL_PYTHON, 2)

    def torch_distance(build: Build) -> int:
        if not anchor or admits(query.torch, build.torch):
            return 0
        return 1 + abs(_position("torch", build.torch) - _position("torch", anchor[0]))

    def distance(choice: Choice) -> tuple[object, ...]:
        build, cuda = choice.build, (False, 0)
        if query.cuda and build.cuda and not is_for(build, query.cuda):
            steps = abs(_position("cuda", build.cuda) - _position("cuda", query.cuda))
            cuda = not within(build.cuda, leading(query.cuda, 1)), 1 + steps
        python = query.python not in (None, choice.python)
        moved = settle(build, choice.python, query.packages) is None
        far = _steps(choice.python, near_python)[0] if python else 0
        return python, moved, cuda, far, query.source not in (None, build.source)

    for _, ring in groupby(sorted(builds(), key=torch_distance), torch_distance):
        able = (one for one in ring if serves(one, query.gpus, query.driver))
        choices = _choices(loose, able, near_python)
        fitting = (one for one in choices if one.serves(query.gpus, query.driver))
        if working := list(filter(usable, fitting)):
            break
    else:
        return None
    best = min(working, key=lambda one: (distance(one), _preference(one)))
    kept = {
        name: specifier if settle(best.build, best.python, {name: specifier}) else ""
        for name, specifier in query.packages.items()
    }
    return settle(best.build, best.python, kept)
