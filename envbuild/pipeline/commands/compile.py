"""`compile`: find the wheels that a build lacks, and compile some of them and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from envbuild.build.wheels.build import KIND
from envbuild.core.errors import InputError
from envbuild.core.graphs import reachable
from envbuild.pipeline.build import Build, image_name
from envbuild.pipeline.commands.make import open_build
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.compile import cached_wheel, wheel_keys
from envbuild.pipeline.steps.debian import renewing_debian
from envbuild.pipeline.steps.environment import make_environment
from envbuild.pipeline.steps.shared_wheels import pushing_wheels, take_from_stores


@dataclass(frozen=True)
class MissingWheel:
    """A wheel that neither the cache nor a wheel store has."""

    package: str
    # Two builds need the very same wheel if they give it the same key.
    key: str
    # The keys of the missing wheels that its build needs, directly or through others.
    needs: tuple[str, ...]


@dataclass(frozen=True)
class CompiledWheel:
    """A wheel in the cache."""

    package: str
    key: str
    path: Path


def missing_wheels(build: Build) -> list[MissingWheel]:
    """List the wheels that `make` would compile, each after those that its build needs."""
    keys = {}
    for package, key in wheel_keys(build).items():
        if not build.cache.reserve(KIND, key):
            keys[package] = key
    # Only a whole download shows that a store's wheel is the signed one.
    with build.cache.scratch("stores") as folder:
        for package in take_from_stores(build, keys, folder):
            del keys[package]

    missing = []
    for package, key in keys.items():
        needed = _with_build_needs(build, [package]) - {package}
        missing.append(
            MissingWheel(package, key, tuple(keys[name] for name in keys if name in needed))
        )
    return missing


def independent_groups(wheels: Sequence[MissingWheel]) -> list[list[str]]:
    """Group the packages, so that no wheel's build needs one of another group.

    This is for jobs that cannot wait for each other, such as those of a CI matrix.
    """
    links = {wheel.key: set(wheel.needs) for wheel in wheels}
    for wheel in wheels:
        for needed in wheel.needs:
            links[needed].add(wheel.key)
    groups = []
    for wheel in wheels:
        linked = reachable([wheel.key], links)
        group = [member.package for member in wheels if member.key in linked]
        if group not in groups:
            groups.append(group)
    return groups


def compile_wheels(request: Request, packages: Sequence[str]) -> list[CompiledWheel]:
    """Bring the wheels of these packages into the cache, with those that their builds need.

    With no packages, bring all. Each wheel is audited, but no smoke test runs.
    """
    if packages:
        request = _PartRequest(**vars(request), part=min(packages))
    return renewing_debian(partial(_compile, packages=packages), request)


@dataclass(frozen=True)
class _PartRequest(Request):
    """This asks for some of a build's wheels.

    Runs of one name take turns, because they share an image's tag. So each part has its own name.
    """

    part: str = ""

    @property
    def name(self) -> str:
        return f"{super().name}-wheel-{self.part}"


def _compile(request: Request, *, packages: Sequence[str]) -> list[CompiledWheel]:
    """Install only what the packages are compiled against, and compile them."""
    with open_build(request) as (whole, _):
        build = _narrowed(whole, packages, request.plan.name)
        keys = wheel_keys(build)
        with pushing_wheels(build) as push:
            if not all(build.cache.reserve(KIND, key) for key in keys.values()):
                try:
                    make_environment(build)
                finally:
                    build.engine.remove(image_name(build.name, "draft"))
            push()
        return [
            CompiledWheel(name, key, cached_wheel(build.cache, key)) for name, key in keys.items()
        ]


def _narrowed(build: Build, packages: Sequence[str], recipe_name: str) -> Build:
    """Return the build without its assets, and with only the sources that the packages need."""
    known = [job.name for job in build.jobs]
    for package in packages:
        if package not in known:
            fix = f"It compiles: {', '.join(sorted(known)) or 'nothing'}."
            raise InputError(f"{recipe_name} compiles no package {package}", fix)
    wanted = _with_build_needs(build, packages or known)
    jobs = [job for job in build.jobs if job.name in wanted]
    return replace(build, jobs=jobs, lock=build.lock.model_copy(update={"assets": ()}))


def _with_build_needs(build: Build, packages: Sequence[str]) -> set[str]:
    return reachable(packages, {job.name: job.source.build_after for job in build.jobs})
