"""Say why no set meets a query, and name the nearest that works."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from envbuild.knowledge.catalog.search import known_packages
from envbuild.knowledge.compat.builds import CPU, SOURCES, builds, newest_torch
from envbuild.knowledge.compat.versions import admits, numbers, overlap
from envbuild.solve.plan.choice import (
    BuildQuery,
    Choice,
    beyond_tables,
    candidates,
    choose,
    is_for,
    known_builds,
    nearest,
    releases_of,
    settle,
)


@dataclass(frozen=True)
class Obstacle:
    code: str
    # The recipe's key or package that it is about.
    subject: str
    cause: str


def _listing(versions: Iterable[str]) -> str:
    return ", ".join(sorted(set(versions), key=numbers))


def _asked(name: str, specifier: str) -> str:
    return f"{name} {specifier.removeprefix('==').removesuffix('.*')}".strip()


def _package_obstacle(query: BuildQuery, name: str, subject: str) -> Obstacle:
    package, asked = known_packages()[name], _asked(name, query.packages[name])
    if package.variants and not releases_of(package, query.packages[name]):
        allowed = (overlap(query.packages[name], one.versions) for one in package.variants)
        if any(allowed) or not package.from_source:
            return Obstacle("package-mismatch", name, f"{asked} has no wheel for {subject}")
    if not package.from_source:
        choice = choose(replace(query, packages={name: ""}))
        pair = f", which goes with {name} {choice.ready[name]}" if choice and choice.ready else ""
        return Obstacle("package-mismatch", name, f"no {asked} was built for {subject}{pair}")
    releases = releases_of(package, query.packages[name])
    if not releases and query.channel is not None and package.conda_forge:
        cause = f"neither the tables nor the channel have a fitting {asked} for {subject}"
        return Obstacle("package-unknown-version", name, cause)
    if not releases:
        have = _listing(release.version for release in package.releases)
        cause = f"the tables have no {asked}, only {have}; another needs its `git` and `rev`"
        return Obstacle("package-unknown-version", name, cause)
    if query.cuda == CPU and all(release.cuda for release in releases):
        return Obstacle(
            "package-needs-cuda", name, f"{asked} is CUDA code, with no build for the CPU"
        )
    return Obstacle("package-mismatch", name, f"{asked} does not compile with {subject}")


def obstacle(query: BuildQuery) -> Obstacle:
    """The first part of an impossible query that leaves no build."""
    subject = _asked("torch", query.torch)
    left = [build for build in known_builds(query) if admits(query.torch, build.torch)]
    if beyond_tables(query.torch):
        left += [build for build in known_builds(query) if build.torch == newest_torch()]
        left += candidates(replace(query, python=None))
    if not left:
        versions = sorted({build.torch for build in builds()}, key=numbers)
        cause = f"{subject} is no release in the tables, which go from {versions[0]} to "
        return Obstacle("torch-unknown", "torch", cause + versions[-1])
    if query.source:
        subject += f" from {SOURCES[query.source]}"
        left = [build for build in left if build.source == query.source]
        left += candidates(replace(query, python=None))
    device = "the CPU" if query.cuda == CPU else f"CUDA {query.cuda or ''}".strip()
    others = _listing(build.cuda for build in left if build.cuda and build.confirmed)
    if not (left := [build for build in left if is_for(build, query.cuda)]):
        only = f", only for CUDA {others}" if others else ""
        return Obstacle("torch-cuda-mismatch", "cuda", f"{subject} has no build for {device}{only}")
    subject += f" for {device}"
    pythons = _listing(python for build in left for python in build.pythons)
    if not (left := [build for build in left if not query.python or query.python in build.pythons]):
        cause = f"{subject} has no build for Python {query.python}, only for {pythons}"
        return Obstacle("torch-python-mismatch", "python", cause)
    needed = min((build.glibc for build in left), key=numbers)
    if query.glibc and numbers(needed) > numbers(query.glibc):
        cause = f"{subject} needs glibc {needed}, and the targets have {query.glibc}"
        return Obstacle("glibc-too-old", "glibc", cause)
    subject += f" on Python {query.python}" if query.python else ""
    for name, specifier in query.packages.items():
        if choose(replace(query, packages={name: specifier})) is None:
            return _package_obstacle(query, name, subject)
    asked = " and ".join(_asked(*package) for package in query.packages.items())
    return Obstacle("package-mismatch", "packages", f"no one build of {subject} takes {asked}")


def _describe(choice: Choice, query: BuildQuery) -> str:
    build = choice.build
    parts = [f"CUDA {build.cuda}" if build.cuda else "cuda: cpu"]
    doubt = "" if build.confirmed else " (if locking finds it there)"
    parts.append(f"torch {build.torch} from {SOURCES[build.source]}{doubt}")
    parts.append(f"Python {choice.python}")
    versions = {**choice.ready, **{name: one.version for name, one in choice.releases.items()}}
    versions |= {name: one.versions.removeprefix("==") for name, one in choice.variants.items()}
    for name, specifier in query.packages.items():
        if settle(build, choice.python, {name: specifier}) is None:
            parts.append(f"{name} {versions[name]}".strip())
    return ", ".join(parts)


def advice(query: BuildQuery) -> str:
    """The nearest set, and the nearest that needs no index but PyPI and conda-forge."""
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
        text += f" Without that index: {_describe(usual, query)}." if usual else ""
    return text
