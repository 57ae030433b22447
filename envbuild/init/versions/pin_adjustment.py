"""Bring a repository's other packages in line with the torch and Python that were chosen."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.core.document import Text
from envbuild.core.platform import Platform
from envbuild.init.merge.addresses import is_wheel
from envbuild.init.needs import Needs
from envbuild.init.observations import changed, gap
from envbuild.init.policy import is_built_for_torch, policy
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.versions import admits, leading, numbers, overlap
from envbuild.solve.plan.arm import why_not_on_arm
from envbuild.solve.plan.choice import Choice
from envbuild.solve.plan.planning import BASE_GLIBC
from envbuild.solve.plan.requirements import active_bounds
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.origins import Origin


class _Adjusted(NamedTuple):
    """A package as the recipe will have it."""

    dependency: Dependency
    # What to report, if it is no longer what the authors ask for.
    departure: str | None = None


def adjust_pins(needs: Needs, choice: Choice, *, torch_moved: bool) -> Needs:
    """Move the pins that cannot work, and drop the builds that are made for another system."""
    dependencies = dict(needs.dependencies)
    observations = list(needs.observations)
    for name, dependency in needs.dependencies.items():
        if why := _why_for_another_system(dependency, choice):
            del dependencies[name]
            fix = "Add a build of it that suits the recipe."
            observations.append(gap(name, f"{name} was left out: {why}", dependency.where, fix))
            continue
        dependencies[name], departure = _adjust(dependency, needs, choice, torch_moved=torch_moved)
        if departure:
            observations.append(changed(departure, dependency.where))

    for bound in active_bounds(choice.build.torch, BASE_GLIBC, dependencies):
        limit = Requirement(bound.bound)
        asked = dependencies.get(limit.name)
        if asked and not overlap(asked.specifier, str(limit.specifier)):
            dependencies[limit.name] = replace(asked, specifier=str(limit.specifier))
            cause = f"moved {asked.requirement} to {bound.bound}: {bound.why}"
            observations.append(changed(cause, asked.where))
    return replace(needs, dependencies=dependencies, observations=tuple(observations))


def versions_of(choice: Choice) -> dict[str, str]:
    """Return the versions that were chosen for the packages that follow torch."""
    compiled = {name: release.version for name, release in choice.releases.items()}
    return {**choice.ready, **compiled}


def first_wheel_if_too_old(dependency: Dependency, python: str) -> str | None:
    """Return the first release with a wheel for this Python, if the specifier allows only older.

    A Python that is newer than the table needs at least what the table's newest needs.
    """
    first_wheels = policy().first_wheels.get(dependency.name)
    if not first_wheels:
        return None
    newest_python = max(first_wheels, key=numbers)
    first = first_wheels.get(min(python, newest_python, key=numbers))
    if first is None or overlap(dependency.specifier, f">={first}"):
        return None
    return first


def _why_for_another_system(dependency: Dependency, choice: Choice) -> str | None:
    """Say why a wheel, or a name such as cupy-cuda11x, does not suit the chosen versions."""
    platform = choice.build.platform
    if platform is Platform.AARCH64 and (reason := why_not_on_arm(dependency)):
        return f"it has no build for ARM, as {reason}"
    if dependency.origin:
        file = unquote(dependency.origin.public_address).rpartition("/")[2]
        if is_wheel(dependency.origin) and not _wheel_fits(file, choice.python, platform):
            return f"{file} is not for Python {choice.python} on Linux {platform.label}"
        return None
    cuda_in_name = re.search(r"-cu(?:da)?(1\d)[\dx]?$", dependency.name)
    if cuda_in_name and cuda_in_name[1] != leading(choice.build.cuda or "", 1):
        return f"it is for CUDA {cuda_in_name[1]}"
    return None


def _wheel_fits(file: str, python: str, platform: Platform) -> bool:
    """Return whether a wheel is for this Python and for Linux, with any version of glibc."""
    try:
        *_, tags = parse_wheel_filename(file)
    except InvalidWheelFilename:
        return False
    platforms = [f"linux_{platform.machine}"]
    for tag in tags:
        if re.search(rf"(?<!musl)linux.*{platform.machine}", tag.platform):
            platforms.append(tag.platform)
    version, abi = numbers(python), f"cp{python.replace('.', '')}"
    supported = [
        *cpython_tags(version, [abi, f"{abi}m"], platforms),
        *compatible_tags(version, abi, platforms),
    ]
    return not tags.isdisjoint(supported)


def _adjust(
    dependency: Dependency, needs: Needs, choice: Choice, *, torch_moved: bool
) -> _Adjusted:
    if dependency.origin is None:
        versions = versions_of(choice)
        if dependency.name in versions:
            return _pin_for_torch(dependency, versions[dependency.name], needs.dependencies)
        if variant := choice.variants.get(dependency.name):
            if overlap(dependency.specifier, variant.versions):
                return _Adjusted(dependency)
            departure = f"moved {dependency.requirement} to the release that fits this torch"
            return _Adjusted(replace(dependency, specifier=""), departure)
    return _loosen_impossible_pin(dependency, choice.python, torch_moved=torch_moved)


def _pin_for_torch(
    dependency: Dependency, version: str, others: Mapping[str, Dependency]
) -> _Adjusted:
    """Pin a package to the version that fits torch, unless another pin would refuse that."""
    pinned = replace(dependency, specifier=f"=={version}")
    if admits(dependency.specifier, version):
        return _Adjusted(pinned)
    refusing = _pin_that_checks_version_of(dependency.name, others)
    if refusing and re.fullmatch(r"==[\w.]+", dependency.specifier):
        old_version = Text.at(dependency.specifier.removeprefix("=="), dependency.where)
        ported = replace(dependency, specifier="", origin=Origin("sdist", old_version), port=True)
        departure = (
            f"kept {dependency.requirement}, as {refusing} may refuse a later one; "
            "it is ported, and untested with this torch"
        )
        return _Adjusted(ported, departure)
    return _Adjusted(pinned, f"moved {dependency.requirement} to {version}, which fits this torch")


def _pin_that_checks_version_of(name: str, dependencies: Mapping[str, Dependency]) -> str | None:
    """Return a pinned package that refuses most versions of another, as mmdet does of mmcv."""
    known = known_package(name)
    for checker in sorted(known.asserted_by) if known else ():
        if checker in dependencies and dependencies[checker].specifier.startswith("=="):
            return checker
    return None


def _loosen_impossible_pin(dependency: Dependency, python: str, *, torch_moved: bool) -> _Adjusted:
    pin = re.fullmatch(r"==([^,]+?)(\.\*)?", dependency.specifier)
    if not overlap(dependency.specifier, ""):
        specifier, why = "", "no version meets those bounds"
    elif first := first_wheel_if_too_old(dependency, python):
        specifier, why = (
            f">={first}",
            f"no earlier release has a wheel that works on Python {python}",
        )
    elif pin and torch_moved and is_built_for_torch(dependency.name):
        specifier, why = f">={pin[1]}", "that release was built for another torch"
    else:
        return _Adjusted(dependency)
    moved = replace(dependency, specifier=specifier)
    return _Adjusted(moved, f"moved {dependency.requirement} to {moved.requirement}: {why}")
