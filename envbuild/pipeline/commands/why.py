"""`why`: follow what needs a package of the lock, up to the lines of the recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.document import shown, suggest
from envbuild.core.errors import InputError, Location
from envbuild.core.graphs import reachable
from envbuild.knowledge.catalog.search import known_package
from envbuild.lock.changes import package_versions
from envbuild.lock.model import Lock
from envbuild.lock.provided import index_name
from envbuild.pipeline.steps.needs import NeedsReader
from envbuild.solve.plan.locks import lock_path, plan_with_lock
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.planning import load_cell
from envbuild.solve.resolve.sources import parse_requirements
from envbuild.store.cache import open_cache
from envbuild.store.conda_index import spec_name
from envbuild.store.downloads import Downloader

_ALWAYS = ("python", "torch", "numpy", "pip", "setuptools", "wheel")


@dataclass(frozen=True)
class Reasons:
    """These are the reasons for which one package is in a lock."""

    version: str
    # A sentence for each time that the recipe, or envbuild for it, asks for the package.
    asked: list[str]
    # The packages that need it, each with its requirement.
    needed_by: dict[str, str]
    # The versions that envbuild holds it to, such as "numpy<2".
    bounds: Sequence[str] = ()


@dataclass(frozen=True)
class Explanation:
    """The answer of `why`."""

    name: str
    package: str
    # That package, and all that need it directly or through others.
    packages: dict[str, Reasons]
    # The packages whose needs are unknown, so that the answer may lack them.
    unread: list[str]


def explain(argument: str, package: str, *, offline: bool, files: Sequence[Path]) -> Explanation:
    """Say why a package is in a recipe's lock."""
    planned = plan_with_lock(load_cell(argument))
    plan, lock = planned.plan, planned.lock
    if lock is None:
        where = Location(str(lock_path(plan.cell)))
        raise InputError(planned.stale, f"Run `envbuild lock {argument}` first.", where)
    versions = package_versions(lock)
    name = _name_in_lock(package, lock)
    if name not in versions:
        return Explanation(plan.name, name, {name: _debian_reasons(name, lock, plan)}, [])

    with open_cache() as cache:
        reader = NeedsReader(lock, plan, Downloader(cache, offline=offline, folders=files))
        needs = reader.read()
    needed_by: dict[str, dict[str, str]] = {name: {} for name in versions}
    for dependent in sorted(needs):
        for needed, requirement in needs[dependent].items():
            needed_by[needed][dependent] = requirement
    packages, bounds = {}, parse_requirements(plan.constraints)
    for reached in sorted(reachable([name], needed_by)):
        asked = _asked(reached, plan)
        own_bounds = [str(bound) for bound in bounds if bound.name == index_name(reached)]
        packages[reached] = Reasons(versions[reached], asked, needed_by[reached], own_bounds)
    return Explanation(plan.name, name, packages, reader.unread)


def _name_in_lock(package: str, lock: Lock) -> str:
    """Return the lock's name for a package, which the user may spell as pip or as conda does."""
    names = [*package_versions(lock), *(file.name for file in (*lock.apt, *lock.base))]
    if package in names:
        return package
    wanted = index_name(package.lower())
    entry = known_package(wanted)
    for name in names:
        if index_name(name) in (wanted, entry.name if entry else None):
            return name
    fix = "`envbuild add` adds a package."
    if similar := suggest(wanted, names):
        fix = f"Did you mean {similar}?"
    raise InputError(f"the lock has no package {shown(package)}", fix)


def _asked(name: str, plan: Plan) -> list[str]:
    """List who asks for a package other than the lock's packages."""
    recipe, on_index = plan.cell.recipe, index_name(name)
    asked = [
        f"{entry.where} asks for {entry.requirement}"
        for entry in recipe.dependencies.get(on_index, ())
    ]
    if name in recipe.conda:
        asked.append(f"{recipe.conda[name].where} asks for {recipe.conda[name]}")
    planned = {need.name for need in parse_requirements((*plan.pip, *plan.torch_index))}
    planned |= {index_name(spec_name(spec)) for spec in plan.conda}
    planned |= {source.name for source in plan.sources}
    if not asked and on_index in _ALWAYS:
        asked.append("every environment has it")
    elif not asked and on_index in planned:
        asked.append("envbuild adds it for the recipe's libraries or compilers")
    return asked


def _debian_reasons(name: str, lock: Lock, plan: Plan) -> Reasons:
    package = next(file for file in (*lock.apt, *lock.base) if file.name == name)
    recipe = plan.cell.recipe
    if name in (recipe.apt or ()):
        reason = f"{recipe.places.get('apt', plan.file)} asks for it under `apt`"
    elif package in lock.base:
        reason = "it is part of the image's base, which is Debian's"
    elif name in plan.apt:
        reason = "envbuild adds this package of Debian's for the recipe's libraries"
    else:
        reason = f"one of these packages of Debian's needs it: {', '.join(plan.apt)}"
    return Reasons(package.version, [reason], {})
