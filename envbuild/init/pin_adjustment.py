"""Bring a repository's other packages in line with the torch and Python that were chosen."""

import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.core.document import Text
from envbuild.core.platform import PLATFORM
from envbuild.init.clues import Clues, is_wheel
from envbuild.init.names import is_built_for_torch, names
from envbuild.knowledge.compat.versions import admits, leading, numbers, overlap
from envbuild.solve.plan.choice import Choice
from envbuild.solve.plan.contents import active_bounds
from envbuild.solve.plan.planning import BASE_GLIBC
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.origins import Origin


def lacks_wheel(dependency: Dependency, python: str) -> str | None:
    """The first release with a wheel for this Python, if all that is asked for is older."""
    firsts = names().first_wheels.get(dependency.name, {})
    first = firsts.get(python) or next(reversed(firsts.values()), None)
    known = python in firsts or all(numbers(python) > numbers(one) for one in firsts)
    return first if first and known and not overlap(dependency.specifier, f">={first}") else None


def newest_python(dependencies: Iterable[Dependency], among: Iterable[str]) -> str | None:
    """The newest of these for which every pin has a wheel, as far as the table knows."""
    listed = list(dependencies)
    able = (one for one in among if not any(lacks_wheel(dependency, one) for dependency in listed))
    return max(able, key=numbers, default=None)


def _installs(wheel: str, python: str) -> bool:
    try:
        tags = parse_wheel_filename(wheel)[3]
    except InvalidWheelFilename:
        return False
    platforms = [
        one.platform
        for one in tags
        if re.search(rf"(?<!musl)linux.*{PLATFORM.machine}", one.platform)
    ]
    version, abi = numbers(python), f"cp{python.replace('.', '')}"
    fitting = (
        *cpython_tags(version, [abi, f"{abi}m"], [*platforms, f"linux_{PLATFORM.machine}"]),
        *compatible_tags(version, abi, [*platforms, f"linux_{PLATFORM.machine}"]),
    )
    return not tags.isdisjoint(fitting)


def _unfit(dependency: Dependency, choice: Choice) -> str | None:
    """Why a file or a name that is made for one system does not suit this one."""
    if dependency.origin and is_wheel(dependency.origin):
        file = unquote(dependency.origin.public_address).rpartition("/")[2]
        if not _installs(file, choice.python):
            return f"{file} is not for Python {choice.python} on Linux x86-64"
    made_for = re.search(r"-cu(?:da)?(1\d)[\dx]?$", dependency.name)
    if made_for and not dependency.origin and made_for[1] != leading(choice.build.cuda or "", 1):
        return f"it is for CUDA {made_for[1]}"
    return None


def _moved(dependency: Dependency, choice: Choice, *, torch: bool) -> tuple[str, str] | None:
    """A specifier to take the place of the repository's, and why."""
    if not overlap(dependency.specifier, ""):
        return "", "no version meets those bounds"
    if first := lacks_wheel(dependency, choice.python):
        return f">={first}", f"no earlier release has a wheel that works on Python {choice.python}"
    pin = re.fullmatch(r"==([^,]+?)(\.\*)?", dependency.specifier)
    if pin and torch and is_built_for_torch(dependency.name):
        return f">={pin[1]}", "that release was built for another torch"
    return None


def _asserted_by(clues: Clues, dependency: Dependency, fitting: str) -> str | None:
    """A pinned package that would refuse the release that fits torch."""
    is_exact = re.fullmatch(r"==[\w.]+", dependency.specifier) and not dependency.origin
    if not is_exact or admits(dependency.specifier, fitting):
        return None
    users = names().asserted_by.get(dependency.name, frozenset()).intersection(clues.dependencies)
    pinned = (name for name in sorted(users) if clues.specifier(name).startswith("=="))
    return next(pinned, None)


def versions_of(choice: Choice) -> dict[str, str]:
    return {**choice.ready, **{name: one.version for name, one in choice.releases.items()}}


def refit(clues: Clues, choice: Choice, *, torch_moved: bool) -> None:
    versions = versions_of(choice)
    for name, dependency in list(clues.dependencies.items()):
        if why := _unfit(dependency, choice):
            fix = "Add a build of it that suits the recipe."
            clues.gap(name, f"{name} was left out: {why}", dependency.where, fix)
            del clues.dependencies[name]
        elif name in versions and (asserting := _asserted_by(clues, dependency, versions[name])):
            version = Text.at(dependency.specifier.removeprefix("=="), dependency.where)
            cause = f"kept {dependency.requirement}, as {asserting} may refuse a later one"
            clues.changed(f"{cause}; it is ported, and untested with this torch", dependency.where)
            origin = Origin("sdist", version)
            clues.dependencies[name] = replace(dependency, specifier="", origin=origin, port=True)
        elif name in versions and not dependency.origin:
            if not admits(dependency.specifier, versions[name]):
                cause = f"moved {dependency.requirement} to {versions[name]}, which fits this torch"
                clues.changed(cause, dependency.where)
            clues.dependencies[name] = replace(dependency, specifier=f"=={versions[name]}")
        elif (variant := choice.variants.get(name)) and not dependency.origin:
            if not overlap(dependency.specifier, variant.versions):
                cause = f"moved {dependency.requirement} to the release that fits this torch"
                clues.changed(cause, dependency.where)
                clues.dependencies[name] = replace(dependency, specifier="")
        elif move := _moved(dependency, choice, torch=torch_moved):
            clues.dependencies[name] = moved = replace(dependency, specifier=move[0])
            clues.changed(
                f"moved {dependency.requirement} to {moved.requirement}: {move[1]}",
                dependency.where,
            )
    for bound in active_bounds(choice.build.torch, BASE_GLIBC, clues.dependencies):
        limit = Requirement(bound.bound)
        asked = clues.dependencies.get(limit.name)
        if asked and not overlap(asked.specifier, str(limit.specifier)):
            clues.changed(f"moved {asked.requirement} to {bound.bound}: {bound.why}", asked.where)
            clues.dependencies[limit.name] = replace(asked, specifier=str(limit.specifier))
