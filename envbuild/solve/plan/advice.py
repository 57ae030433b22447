"""Say why no choice meets a query, and name the nearest one that works."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

from envbuild.core.platform import Platform
from envbuild.knowledge.catalog.search import known_packages
from envbuild.knowledge.compat.builds import CPU, SOURCES, builds, newest_torch
from envbuild.knowledge.compat.versions import admits, numbers, overlap
from envbuild.solve.plan.choice import (
    BuildQuery,
    Choice,
    beyond_tables,
    candidates,
    choose,
    choose_packages,
    is_for_cuda,
    known_builds,
    nearest,
    releases_of,
)


@dataclass(frozen=True)
class Obstacle:
    """The reason why no build meets a query."""

    code: str
    # The recipe's key or package that it is about.
    subject: str
    cause: str


def _listing(versions: Iterable[str]) -> str:
    return ", ".join(sorted(set(versions), key=numbers))


def _asked(name: str, specifier: str) -> str:
    """Word a requirement for a message, such as "torch 2.3" for `==2.3.*`."""
    return f"{name} {specifier.removeprefix('==').removesuffix('.*')}".strip()


def _package_obstacle(query: BuildQuery, name: str, torch: str) -> Obstacle:
    """Say why one package goes with no build. `torch` describes the builds, for the message."""
    package, specifier = known_packages()[name], query.packages[name]
    asked, releases = _asked(name, specifier), releases_of(package, specifier)
    if package.variants and not releases:
        has_wheel = any(overlap(specifier, variant.versions) for variant in package.variants)
        if has_wheel or not package.from_source:
            return Obstacle("package-mismatch", name, f"{asked} has no wheel for {torch}")
    if not package.from_source:
        cause = f"no {asked} was built for {torch}"
        choice = choose(replace(query, packages={name: ""}))
        if choice and choice.ready:
            cause += f", which goes with {name} {choice.ready[name]}"
        return Obstacle("package-mismatch", name, cause)
    if not releases and query.channel is not None and package.conda_forge:
        cause = f"neither the tables nor the channel have a fitting {asked} for {torch}"
        return Obstacle("package-unknown-version", name, cause)
    if not releases:
        versions = _listing(release.version for release in package.releases)
        cause = f"the tables have no {asked}, only {versions}; another needs its `git` and `rev`"
        return Obstacle("package-unknown-version", name, cause)
    if query.cuda == CPU and all(release.cuda for release in releases):
        cause = f"{asked} is CUDA code, with no build for the CPU"
        return Obstacle("package-needs-cuda", name, cause)
    return Obstacle("package-mismatch", name, f"{asked} does not compile with {torch}")


def obstacle(query: BuildQuery) -> Obstacle:
    """Narrow the builds by each part of an impossible query, and name the part that leaves none."""
    subject = _asked("torch", query.torch)
    if query.platform is Platform.AARCH64:
        subject += " for ARM"
    remaining = [build for build in known_builds(query) if admits(query.torch, build.torch)]
    if beyond_tables(query.torch):
        remaining += [build for build in known_builds(query) if build.torch == newest_torch()]
        remaining += candidates(replace(query, python=None))
    if not remaining:
        versions = sorted({build.torch for build in builds(query.platform)}, key=numbers)
        cause = f"{subject} is no release in the tables, which go from {versions[0]} to "
        return Obstacle("torch-unknown", "torch", cause + versions[-1])

    if query.source:
        subject += f" from {SOURCES[query.source]}"
        remaining = [build for build in remaining if build.source == query.source]
        remaining += candidates(replace(query, python=None))
        if not remaining and query.platform is Platform.AARCH64:
            cause = f"torch for ARM comes from PyPI, and not from {SOURCES[query.source]}"
            return Obstacle("torch-source-lacks-arm", "torch_from", cause)

    device = "the CPU" if query.cuda == CPU else f"CUDA {query.cuda or ''}".strip()
    cudas = _listing(build.cuda for build in remaining if build.cuda and build.confirmed)
    remaining = [build for build in remaining if is_for_cuda(build, query.cuda)]
    if not remaining:
        only = f", only for CUDA {cudas}" if cudas else ""
        return Obstacle("torch-cuda-mismatch", "cuda", f"{subject} has no build for {device}{only}")
    subject += f" for {device}"

    if query.python:
        pythons = _listing(chain.from_iterable(build.pythons for build in remaining))
        remaining = [build for build in remaining if query.python in build.pythons]
        if not remaining:
            cause = f"{subject} has no build for Python {query.python}, only for {pythons}"
            return Obstacle("torch-python-mismatch", "python", cause)

    needed = min((build.glibc for build in remaining), key=numbers)
    if query.glibc and numbers(needed) > numbers(query.glibc):
        cause = f"{subject} needs glibc {needed}, and the targets have {query.glibc}"
        return Obstacle("glibc-too-old", "glibc", cause)

    if query.python:
        subject += f" on Python {query.python}"
    for name, specifier in query.packages.items():
        if choose(replace(query, packages={name: specifier})) is None:
            return _package_obstacle(query, name, subject)
    asked = " and ".join(_asked(name, specifier) for name, specifier in query.packages.items())
    return Obstacle("package-mismatch", "packages", f"no one build of {subject} takes {asked}")


def _describe(choice: Choice, query: BuildQuery) -> str:
    """Describe a choice, with each package whose version is not what the query asks for."""
    build = choice.build
    doubt = "" if build.confirmed else " (if locking finds it there)"
    parts = [
        f"CUDA {build.cuda}" if build.cuda else "cuda: cpu",
        f"torch {build.torch} from {SOURCES[build.source]}{doubt}",
        f"Python {choice.python}",
    ]
    versions = dict(choice.ready)
    for name, release in choice.releases.items():
        versions[name] = release.version
    for name, variant in choice.variants.items():
        versions[name] = variant.versions.removeprefix("==")
    for name, specifier in query.packages.items():
        if choose_packages(build, choice.python, {name: specifier}) is None:
            parts.append(f"{name} {versions[name]}".strip())
    return ", ".join(parts)


def advice(query: BuildQuery) -> str:
    """Name the nearest choice that works, and the nearest that does without PyTorch's index."""
    best = nearest(query)
    if best is None and query.cuda == CPU:
        best = nearest(replace(query, cuda=None))
    if best is None:
        return (
            "No one torch build serves all of these GPUs, packages, driver and glibc: "
            "split the recipe, or raise the driver or glibc."
        )
    text = f"The nearest that works: {_describe(best, query)}."
    if best.build.source == "pytorch" and query.source != "pytorch":
        usual = nearest(query, usable=lambda choice: choice.build.source != "pytorch")
        if usual:
            text += f" Without that index: {_describe(usual, query)}."
    return text
