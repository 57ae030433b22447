"""Choose the torch build, Python and package releases that meet a query, or the nearest that do."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Literal

from envbuild.core.platform import Platform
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
from envbuild.knowledge.compat.versions import (
    EVERY,
    admits,
    leading,
    numbers,
    overlap,
    pinned,
    within,
)

# Taken when the recipe leaves Python open: the release with the most wheels.
USUAL_PYTHON = "3.12"


@dataclass(frozen=True)
class BuildQuery:
    """What a choice must meet. An empty field leaves that part open."""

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
    platform: Platform = Platform.X86_64


@dataclass(frozen=True)
class Choice:
    """A build of torch, a Python, and a version of each package that is tied to torch."""

    build: TorchBuild
    python: str
    # Versions that come ready made beside torch, and releases to build from source. A version is
    # empty if only the channel can tell whether there is one.
    ready: Mapping[str, str]
    releases: Mapping[str, CatalogRelease]
    variants: Mapping[str, Variant] = field(default_factory=dict)

    @property
    def forms(self) -> dict[str, Form]:
        """Return the catalog's release or variant of each package that does not come with torch."""
        return {**self.releases, **self.variants}

    @property
    def ready_builds(self) -> dict[str, ReadyBuild]:
        """Return the files of conda-forge's libraries that take the place of compiling."""
        files = {name: self.build.decided.get(name) for name in self.ready}
        return {name: file for name, file in files.items() if file}

    @property
    def untested(self) -> list[str]:
        """Return the packages that are not known to work with this torch."""
        torch = self.build.torch
        return [name for name, form in self.forms.items() if not within(torch, form.tested)]

    def serves(self, gpus: tuple[Gpu, ...], driver: str | None) -> bool:
        """Return whether torch and every package run on these GPUs and this driver."""
        for form in self.forms.values():
            if not all(form.runs_on(gpu.sm) for gpu in gpus):
                return False
        return serves(self.build, gpus, driver)


# A function that chooses among the builds of a channel.
Pick = Callable[[tuple[TorchBuild, ...]], Choice | None]


def releases_of(package: KnownPackage, specifier: str) -> list[CatalogRelease]:
    """Return the package's releases that the specifier allows, newest first.

    If the catalog has none, `==0.7` is taken for 0.7.x. Failing that, a pinned version may be
    assumed to build as one of the catalog's does.
    """
    releases = package.releases
    allowed = [release for release in releases if admits(specifier, release.version)]
    if allowed or not releases:
        return allowed
    version = pinned(specifier)
    in_series = [release for release in releases if release.version.startswith(f"{version}.")]
    if in_series:
        return in_series
    if any(release.covers for release in releases):
        return _covering_releases(releases, specifier)
    return _assumed_release(package, version) if version else []


def _covering_releases(releases: Iterable[CatalogRelease], specifier: str) -> list[CatalogRelease]:
    """Return the releases whose `covers` includes an exact pin, each with that version."""
    pin = re.fullmatch(r"==(\d[\d.]*\d(?:(?:a|b|rc|\.post)\d+)?)", specifier)
    if not pin:
        return []
    covering = []
    for release in releases:
        if release.covers and admits(release.covers, pin[1]):
            covering.append(release.as_version(pin[1]))
    return covering


def _assumed_release(package: KnownPackage, version: str) -> list[CatalogRelease]:
    """Model a version that the catalog lacks on its newest release, if the source can be found.

    An sdist is found by its version. A newer git release is, if the tags hold the version.
    """
    newest = package.releases[0]
    is_newer = package.kind == "git" and numbers(version) > numbers(newest.version)
    if package.kind == "sdist" or (is_newer and newest.version in (newest.rev or "")):
        rev = newest.rev and newest.rev.replace(newest.version, version)
        return [CatalogRelease(version=version, rev=rev, requires=newest.requires)]
    return []


def release_for(
    package: KnownPackage, specifier: str, build: TorchBuild, python: str
) -> CatalogRelease | None:
    """Return the newest release that compiles with this build, and prefer a tested one."""
    return _release_for(package.name, specifier, build.torch, build.cuda, python)


@cache
def _release_for(
    name: str, specifier: str, torch: str, cuda: str | None, python: str
) -> CatalogRelease | None:
    """Do the work of `release_for`, with arguments that can be a cache's key."""
    nvcc = cuda and (nvcc_for(cuda) or cuda)
    fitting = []
    for release in releases_of(known_packages()[name], specifier):
        if release.fits(torch, cuda, python) and (not nvcc or within(nvcc, release.nvcc)):
            if within(torch, release.tested):
                return release
            fitting.append(release)
    return fitting[0] if fitting else None


def variant_for(
    package: KnownPackage, specifier: str, build: TorchBuild, python: str
) -> Variant | None:
    """Return the package's ready-made wheel for this build.

    A version that can be compiled is compiled, unless the wheel is the one meant for the CPU.
    """
    can_be_compiled = bool(releases_of(package, specifier))
    for variant in package.variants:
        if can_be_compiled and variant.cuda != CPU:
            continue
        if variant.fits(build.torch, build.cuda, python) and overlap(specifier, variant.versions):
            return variant
    return None


def _channel_may_have(package: KnownPackage, specifier: str, build: TorchBuild) -> bool:
    """Return whether conda-forge could have built it for this torch, whatever the tables list."""
    if package.kind == "torch":
        series = companion_series(package.name, build.torch).split()
        return series == [EVERY] or any(overlap(specifier, f"=={minor}.*") for minor in series)
    needs_cuda = package.releases and all(release.cuda for release in package.releases)
    return package.conda_forge and overlap(specifier, "") and bool(build.cuda or not needs_cuda)


def choose_packages(build: TorchBuild, python: str, packages: Mapping[str, str]) -> Choice | None:
    """Choose each package's version for this build, or return None if one has none."""
    ready, releases, variants = {}, {}, {}
    for name, specifier in packages.items():
        package = known_packages()[name]
        variant = variant_for(package, specifier, build, python)
        # The wheel of a library that is otherwise compiled is pure Python, so a channel has
        # nothing better.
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
    """Return whether the build has machine code for each GPU, and runs on the driver."""
    if build.cuda and driver and not driver_meets(driver, lowest_driver(build.cuda)):
        return False
    return not build.cuda or all(build.reach(gpu.sm) == "machine code" for gpu in gpus)


def nvrtc_knows_gpu(cuda: str, gpu: Gpu) -> bool:
    """Return whether this CUDA's NVRTC, which compiles some of torch's operators, knows the GPU."""
    first = first_toolkit(gpu.sm)
    return first is None or numbers(cuda) >= numbers(first.version)


def is_for_cuda(build: TorchBuild, cuda: str | None) -> bool:
    """Return whether the build is for `cuda`: "cpu", a version, or None for any CUDA."""
    if build.cuda is None or cuda == CPU:
        return build.cuda is None and cuda == CPU
    return cuda is None or within(build.cuda, cuda)


def known_builds(query: BuildQuery) -> tuple[TorchBuild, ...]:
    """List the builds that are known or expected to exist, for any torch.

    Until the channel is asked, a mere guess at conda-forge's counts only for a query that names
    that source or a CUDA. An open query is better served by a build that is sure to exist.
    """
    in_tables = builds(query.platform)
    if query.channel is not None:
        return (*(build for build in in_tables if build.confirmed), *query.channel)
    if query.cuda or query.source == "conda-forge":
        return in_tables
    return tuple(build for build in in_tables if build.confirmed or build.measured)


def _newer_than_tables(query: BuildQuery) -> Iterator[TorchBuild]:
    """Yield the build that a torch newer than the tables is assumed to have."""
    version = pinned(query.torch.removesuffix(".*"))
    if not (version and beyond_tables(query.torch)):
        return
    if query.source == "conda-forge" and query.channel is not None:
        return  # the channel has told what it has
    latest = [build for build in _builds_of(f"=={newest_torch()}", None) if build.confirmed]
    cudas = [build.cuda for build in latest if build.cuda]
    usual_cuda = cudas[0] if cudas else None
    cuda = usual_cuda
    if query.cuda == CPU:
        cuda = None
    elif query.cuda and "." in query.cuda:
        cuda = query.cuda

    # A new release may add Pythons and CUDAs, but brings back no generation that was dropped.
    oldest_cuda = min((numbers(known)[0] for known in cudas), default=0)
    pythons = chain.from_iterable(build.pythons for build in latest)
    oldest_python = min(pythons, key=numbers, default="3")
    if cuda and numbers(cuda)[0] < oldest_cuda:
        return
    if query.python and not within(query.python, f"{oldest_python}-"):
        return
    source = query.source or ("pypi" if cuda == usual_cuda else "pytorch")
    if query.platform is Platform.AARCH64 and (source, cuda) != ("pypi", usual_cuda):
        return
    build = assumed_build(leading(f"{version}.0.0", 3), cuda, source, query.platform)
    yield replace(build, python=query.python or latest[0].python, glibc=latest[0].glibc)


def _possible_on_channel(query: BuildQuery) -> Iterator[TorchBuild]:
    """Yield builds that no row describes, but that the user's conda-forge channel may have.

    conda-forge compiles torch itself, so it may pair a release with a later Python or with another
    CUDA than torch's makers did. It cannot use a generation of CUDA that the release does not know.
    """
    if query.channel is not None or query.source not in (None, "conda-forge"):
        return
    if query.platform is Platform.AARCH64:  # its torch comes from pip's index
        return
    rows = [build for build in _builds_of(query.torch, None) if is_for_cuda(build, query.cuda)]
    expected = [build for build in rows if build.source == "conda-forge"]
    if query.cuda or query.source:
        for build in expected:
            yield replace(build, python=f"{build.pythons[0]}-", listed=False)
    cuda = query.cuda or ""
    if expected or (rows and not query.source) or "." not in cuda or not is_released(cuda):
        return
    for release in _builds_of(query.torch, "pypi"):
        siblings = _builds_of(f"=={release.torch}", None)
        if any(is_for_cuda(build, leading(cuda, 1)) for build in siblings):
            build = assumed_build(release.torch, cuda, "conda-forge", query.platform)
            yield replace(build, python=f"{release.pythons[0]}-")


def beyond_tables(torch: str) -> bool:
    """Return whether the specifier names a torch that is newer than every row of the tables."""
    version = pinned(torch.removesuffix(".*"))
    newer = numbers(version or "") > numbers(newest_torch())
    return newer and not _builds_of(torch, None)


def candidates(query: BuildQuery) -> list[TorchBuild]:
    """List the builds of the torch that is asked for, from the source that is asked for."""
    named = [
        build
        for build in known_builds(query)
        if query.source in (None, build.source) and admits(query.torch, build.torch)
    ]
    return [*named, *_newer_than_tables(query)]


@cache
def _builds_of(torch: str, source: TorchSource | None) -> tuple[TorchBuild, ...]:
    """Return the tables' builds that meet a specifier, from one source or from any."""
    return tuple(
        build for build in builds() if source in (None, build.source) and admits(torch, build.torch)
    )


def _python_distance(python: str, wanted: str) -> tuple[int, int]:
    """Return a key that sorts the closest Python first, and the older of two equally close."""
    distance = numbers(python)[1] - numbers(wanted)[1]
    return abs(distance), distance


def _choices(query: BuildQuery, among: Iterable[TorchBuild], near_python: str) -> Iterator[Choice]:
    """Yield each build that meets the query, with its best Python. GPUs and driver are ignored."""
    for build in among:
        if not is_for_cuda(build, query.cuda):
            continue
        if query.glibc and numbers(build.glibc) > numbers(query.glibc):
            continue
        pythons = [python for python in build.pythons if query.python in (None, python)]
        for python in sorted(pythons, key=lambda python: _python_distance(python, near_python)):
            if choice := choose_packages(build, python, query.packages):
                yield choice
                break


def _preference(choice: Choice, near_python: str) -> tuple[object, ...]:
    """Rank a choice; smaller is better: tested sets, then the preferred source, then the newest.

    A channel lists a build for each Python. Of those, the one with least to compile is the best.
    """
    build = choice.build
    newest = [-part for part in (*numbers(build.torch), *numbers(build.cuda or ""))]
    python = len(choice.releases), _python_distance(choice.python, near_python)
    return len(choice.untested), list(SOURCES).index(build.source), newest, python


def choose(query: BuildQuery) -> Choice | None:
    """Return the best choice that meets the query, or None.

    If none runs on the GPUs and the driver, the best is still returned, so that the checks can
    say what it lacks.
    """

    def rank(choice: Choice) -> tuple[object, ...]:
        """Return a key that sorts the best choice first."""
        return (
            not serves(choice.build, query.gpus, query.driver),
            not choice.serves(query.gpus, query.driver),
            bool(choice.build.fault),
            *_preference(choice, USUAL_PYTHON),
        )

    for among in (candidates(query), _possible_on_channel(query)):
        if best := min(_choices(query, among, USUAL_PYTHON), key=rank, default=None):
            return best
    return None


@cache
def _position(column: Literal["torch", "cuda"], version: str) -> int:
    """Return a version's place among the tables' minor versions, to measure distances with.

    The place is odd for a version that the tables have, and even for one between two of them.
    """
    minors = sorted({numbers(getattr(build, column) or "")[:2] for build in builds()})
    minor = numbers(version)[:2]
    return bisect_left(minors, minor) + bisect_right(minors, minor)


def _torch_distance(build: TorchBuild, query: BuildQuery) -> int:
    """Return how far the build's torch is from the query's. It is 0 if the query allows it."""
    asked = re.search(r"\d[\d.]*", query.torch)
    if not asked or admits(query.torch, build.torch):
        return 0
    return 1 + abs(_position("torch", build.torch) - _position("torch", asked[0]))


def _distance(choice: Choice, query: BuildQuery, near_python: str) -> tuple[object, ...]:
    """Return a key that sorts first the choice which departs least from the query, torch aside."""
    build = choice.build
    changes_python = query.python not in (None, choice.python)
    changes_packages = choose_packages(build, choice.python, query.packages) is None
    changes_cuda_major, cuda_steps = False, 0
    if query.cuda and build.cuda and not is_for_cuda(build, query.cuda):
        changes_cuda_major = not within(build.cuda, leading(query.cuda, 1))
        cuda_steps = 1 + abs(_position("cuda", build.cuda) - _position("cuda", query.cuda))
    python_steps = _python_distance(choice.python, near_python)[0] if changes_python else 0
    changes_source = query.source not in (None, build.source)
    return (
        changes_python,
        changes_packages,
        changes_cuda_major,
        cuda_steps,
        python_steps,
        changes_source,
        _preference(choice, near_python),
    )


def _is_worth_naming(build: TorchBuild, query: BuildQuery) -> bool:
    """Return False for a faulty build, and for a guess at conda-forge's that was not asked for."""
    is_asked_for = (
        query.cuda and is_for_cuda(build, query.cuda) and _torch_distance(build, query) <= 1
    )
    return not build.fault and bool(build.confirmed or build.measured or is_asked_for)


def nearest(
    query: BuildQuery, *, usable: Callable[[Choice], bool] = lambda _: True
) -> Choice | None:
    """Return the working choice that is closest to the query: by torch, Python, and then CUDA."""
    loose_query = BuildQuery(
        cuda=CPU if query.cuda == CPU else None,
        glibc=query.glibc,
        packages=dict.fromkeys(query.packages, ""),
        platform=query.platform,
    )
    near_python = leading(query.python or USUAL_PYTHON, 2)
    by_distance: dict[int, list[TorchBuild]] = {}
    for build in known_builds(query):
        if _is_worth_naming(build, query) and serves(build, query.gpus, query.driver):
            by_distance.setdefault(_torch_distance(build, query), []).append(build)
    for distance in sorted(by_distance):
        choices = _choices(loose_query, by_distance[distance], near_python)
        working = [
            choice
            for choice in choices
            if choice.serves(query.gpus, query.driver) and usable(choice)
        ]
        if working:
            best = min(working, key=lambda choice: _distance(choice, query, near_python))
            return _with_versions_that_fit(best, query.packages)
    return None


def _with_versions_that_fit(choice: Choice, packages: Mapping[str, str]) -> Choice | None:
    """Choose the packages again, and keep to each specifier that this build can meet."""
    kept = {}
    for name, specifier in packages.items():
        kept[name] = (
            specifier if choose_packages(choice.build, choice.python, {name: specifier}) else ""
        )
    return choose_packages(choice.build, choice.python, kept)
