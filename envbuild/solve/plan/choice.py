"""Choose the torch build, Python and package releases that meet a query, or the nearest that do."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import Literal

from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.releases import CatalogRelease, Form, Variant
from envbuild.knowledge.catalog.search import known_packages
from envbuild.knowledge.compat.builds import (
    CPU,
    SOURCES,
    ReadyBuild,
    TorchBuild,
    TorchSource,
    assumed_build,
    builds,
    companion_series,
    newest_torch,
)
from envbuild.knowledge.compat.cuda import (
    driver_meets,
    first_toolkit,
    is_released,
    lowest_driver,
    nvcc_for,
)
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.versions import admits, leading, numbers, overlap, pinned, within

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
    # conda-forge's builds, as the user's channel lists them. None: it has not been asked.
    channel: tuple[TorchBuild, ...] | None = None


@dataclass(frozen=True)
class Choice:
    build: TorchBuild
    python: str
    # Versions that come ready made beside torch, and releases to build from source. A version is
    # empty if only the channel can tell whether there is one.
    ready: Mapping[str, str]
    releases: Mapping[str, CatalogRelease]
    variants: Mapping[str, Variant] = field(default_factory=dict)

    @property
    def forms(self) -> dict[str, Form]:
        return {**self.releases, **self.variants}

    @property
    def ready_builds(self) -> dict[str, ReadyBuild]:
        """Return the files of conda-forge's libraries that take the place of compiling."""
        decided = self.build.decided
        return {name: ready for name in self.ready if (ready := decided.get(name))}

    @property
    def untested(self) -> list[str]:
        torch = self.build.torch
        return [name for name, one in self.forms.items() if not within(torch, one.tested)]

    def serves(self, gpus: tuple[Gpu, ...], driver: str | None) -> bool:
        able = all(form.runs_on(gpu.sm) for form in self.forms.values() for gpu in gpus)
        return able and serves(self.build, gpus, driver)


# Chooses among the builds of a channel.
Pick = Callable[[tuple[TorchBuild, ...]], Choice | None]


def releases_of(package: KnownPackage, specifier: str) -> list[CatalogRelease]:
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
        return [CatalogRelease(version=version, rev=rev, requires=newest.requires)]
    return found


def release_for(
    package: KnownPackage, specifier: str, build: TorchBuild, python: str
) -> CatalogRelease | None:
    return _release_for(package.name, specifier, build.torch, build.cuda, python)


@cache
def _release_for(
    name: str, specifier: str, torch: str, cuda: str | None, python: str
) -> CatalogRelease | None:
    nvcc = cuda and (nvcc_for(cuda) or cuda)
    able = [
        one
        for one in releases_of(known_packages()[name], specifier)
        if one.fits(torch, cuda, python) and (not nvcc or within(nvcc, one.nvcc))
    ]
    return next((one for one in able if within(torch, one.tested)), able[0] if able else None)


def variant_for(
    package: KnownPackage, specifier: str, build: TorchBuild, python: str
) -> Variant | None:
    """A version that can be compiled is, except where a variant is meant for the CPU."""
    compiled = bool(releases_of(package, specifier))
    for one in package.variants:
        stands_back = compiled and one.cuda != CPU
        fits = one.fits(build.torch, build.cuda, python) and overlap(specifier, one.versions)
        if fits and not stands_back:
            return one
    return None


def _channel_may_have(package: KnownPackage, specifier: str, build: TorchBuild) -> bool:
    """Return whether conda-forge could have built it for this torch, whatever the tables list."""
    if package.kind == "torch":
        series = companion_series(package.name, build.torch).split()
        return series == ["0-"] or any(overlap(specifier, f"=={one}.*") for one in series)
    needs_cuda = package.releases and all(release.cuda for release in package.releases)
    return package.conda_forge and overlap(specifier, "") and bool(build.cuda or not needs_cuda)


def settle(build: TorchBuild, python: str, packages: Mapping[str, str]) -> Choice | None:
    """Choose each package's version for this build, or return None if one has none."""
    ready, releases, variants = {}, {}, {}
    for name, specifier in packages.items():
        package = known_packages()[name]
        variant = variant_for(package, specifier, build, python)
        # Such a variant has no compiled part, so a channel has nothing better.
        is_pure = variant and package.from_source
        if not is_pure and (version := build.offer(name, specifier, python)):
            ready[name] = version
        elif variant:
            variants[name] = variant
        elif package.from_source and (release := release_for(package, specifier, build, python)):
            releases[name] = release
        elif build.source == "conda-forge":
            if build.listed or build.confirmed or not _channel_may_have(package, specifier, build):
                return None
            ready[name] = ""
        elif package.kind != "torch" or build.listed:
            return None
    return Choice(build, python, ready, releases, variants)


def serves(build: TorchBuild, gpus: tuple[Gpu, ...], driver: str | None) -> bool:
    """Whether the build has machine code for each GPU, and runs on the driver."""
    if build.cuda and driver and not driver_meets(driver, lowest_driver(build.cuda)):
        return False
    return not build.cuda or all(build.reach(gpu.sm) == "machine code" for gpu in gpus)


def knows(cuda: str, gpu: Gpu) -> bool:
    """Whether this CUDA's NVRTC, which torch compiles some operators with, has heard of the GPU."""
    first = first_toolkit(gpu.sm)
    return first is None or numbers(cuda) >= numbers(first.version)


def is_for(build: TorchBuild, cuda: str | None) -> bool:
    if build.cuda is None or cuda == CPU:
        return build.cuda is None and cuda == CPU
    return cuda is None or within(build.cuda, cuda)


def known_builds(query: BuildQuery) -> tuple[TorchBuild, ...]:
    """List the builds that are known or expected to exist, for any torch.

    Until the channel is asked, a mere guess at conda-forge's counts only for a query that names
    that source or a CUDA. An open query is better served by a build that is sure to exist.
    """
    if query.channel is not None:
        return (*(build for build in builds() if build.confirmed), *query.channel)
    if query.cuda or query.source == "conda-forge":
        return builds()
    return tuple(build for build in builds() if build.confirmed or build.measured)


def _newer_than_tables(query: BuildQuery) -> Iterator[TorchBuild]:
    """Yield the build that a pin beyond the tables is taken to have."""
    version = pinned(query.torch.removesuffix(".*"))
    was_asked = query.source == "conda-forge" and query.channel is not None
    if not (version and beyond_tables(query.torch)) or was_asked:
        return
    latest = [build for build in _named(f"=={newest_torch()}", None) if build.confirmed]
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


def _for_the_channel_to_tell(query: BuildQuery) -> Iterator[TorchBuild]:
    """Yield builds that no row describes, but that the user's conda-forge channel may have.

    conda-forge compiles torch itself, so it may pair a release with a later Python or with another
    CUDA than torch's makers did. It cannot use a generation of CUDA that the release does not know.
    """
    if query.channel is not None or query.source not in (None, "conda-forge"):
        return
    rows = [build for build in _named(query.torch, None) if is_for(build, query.cuda)]
    expected = [build for build in rows if build.source == "conda-forge"]
    for build in expected if query.cuda or query.source else ():
        yield replace(build, python=f"{build.pythons[0]}-", listed=False)
    cuda = query.cuda or ""
    if expected or (rows and not query.source) or "." not in cuda or not is_released(cuda):
        return
    for release in _named(query.torch, "pypi"):
        siblings = _named(f"=={release.torch}", None)
        if any(is_for(build, leading(cuda, 1)) for build in siblings):
            build = assumed_build(release.torch, cuda, "conda-forge")
            yield replace(build, python=f"{release.pythons[0]}-")


def beyond_tables(torch: str) -> bool:
    """Whether the specifier names a release that is newer than every row."""
    version = pinned(torch.removesuffix(".*"))
    newer = numbers(version or "") > numbers(newest_torch())
    return newer and not _named(torch, None)


def candidates(query: BuildQuery) -> list[TorchBuild]:
    """List the builds of the torch that is asked for, from the source that is asked for."""
    named = [
        build
        for build in known_builds(query)
        if query.source in (None, build.source) and admits(query.torch, build.torch)
    ]
    return [*named, *_newer_than_tables(query)]


@cache
def _named(torch: str, source: TorchSource | None) -> tuple[TorchBuild, ...]:
    return tuple(
        one for one in builds() if source in (None, one.source) and admits(torch, one.torch)
    )


def _steps(python: str, wanted: str) -> tuple[int, int]:
    distance = numbers(python)[1] - numbers(wanted)[1]
    return abs(distance), distance


def _choices(query: BuildQuery, among: Iterable[TorchBuild], near_python: str) -> Iterator[Choice]:
    """Each build that fits, GPUs and driver aside, with its best Python."""
    for build in among:
        if not is_for(build, query.cuda) or numbers(build.glibc) > numbers(query.glibc or "9"):
            continue
        pythons = [one for one in build.pythons if query.python in (None, one)]
        pythons.sort(key=lambda python: _steps(python, near_python))
        fitting = filter(None, (settle(build, python, query.packages) for python in pythons))
        if best := next(fitting, None):
            yield best


def _preference(choice: Choice, near_python: str) -> tuple[object, ...]:
    """Rank a choice; smaller is better: tested sets, then the preferred source, then the newest.

    A channel lists a build for each Python. Of those, the one with least to compile is the best.
    """
    build = choice.build
    newest = [-part for part in (*numbers(build.torch), *numbers(build.cuda or ""))]
    python = len(choice.releases), _steps(choice.python, near_python)
    return len(choice.untested), list(SOURCES).index(build.source), newest, python


def choose(query: BuildQuery) -> Choice | None:
    """Choose the best set. If none serves the GPUs and the driver, take the best, to be judged."""

    def rank(choice: Choice) -> tuple[object, ...]:
        by_torch = serves(choice.build, query.gpus, query.driver)
        by_all = choice.serves(query.gpus, query.driver)
        return (
            not by_torch,
            not by_all,
            bool(choice.build.fault),
            *_preference(choice, USUAL_PYTHON),
        )

    for among in (candidates(query), _for_the_channel_to_tell(query)):
        if best := min(_choices(query, among, USUAL_PYTHON), key=rank, default=None):
            return best
    return None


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

    def torch_distance(build: TorchBuild) -> int:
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

    def is_worth_naming(build: TorchBuild) -> bool:
        """Leave out a guess at conda-forge's CUDA builds, unless it is just what was asked for."""
        is_asked_for = query.cuda and is_for(build, query.cuda) and torch_distance(build) <= 1
        return not build.fault and bool(build.confirmed or build.measured or is_asked_for)

    among = filter(is_worth_naming, known_builds(query))
    for _, ring in groupby(sorted(among, key=torch_distance), torch_distance):
        able = (one for one in ring if serves(one, query.gpus, query.driver))
        choices = _choices(loose, able, near_python)
        fitting = (one for one in choices if one.serves(query.gpus, query.driver))
        if working := list(filter(usable, fitting)):
            break
    else:
        return None
    best = min(working, key=lambda one: (distance(one), _preference(one, near_python)))
    kept = {
        name: specifier if settle(best.build, best.python, {name: specifier}) else ""
        for name, specifier in query.packages.items()
    }
    return settle(best.build, best.python, kept)
