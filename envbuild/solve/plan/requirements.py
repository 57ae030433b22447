"""Find all the packages that a recipe needs: its own, and those that the catalog adds."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.core.platform import Platform
from envbuild.knowledge.catalog.entries import Bound, KnownPackage
from envbuild.knowledge.catalog.search import bounds, known_package
from envbuild.knowledge.compat.markers import marker_environment
from envbuild.knowledge.compat.versions import numbers, overlap, within
from envbuild.solve.recipe.dependencies import Dependency, requirement
from envbuild.solve.recipe.model import Recipe
from envbuild.solve.recipe.values import joined_clauses


def applies(dependency: Dependency, python: str, platform: Platform) -> bool:
    """Return whether the dependency's marker holds for this Python and platform."""
    if not dependency.marker:
        return True
    try:
        return Marker(dependency.marker).evaluate(marker_environment(python, platform))
    except (UndefinedComparison, UndefinedEnvironmentName):
        cause = f"the marker of {dependency.name} cannot be evaluated"
        raise InputError(cause, "Correct it, or remove it.", dependency.where) from None


def joined(first: Dependency, second: Dependency) -> Dependency:
    """Merge two entries for one package into one that has the bounds and extras of both."""
    specifier = joined_clauses((first.specifier, second.specifier), second.where)
    extras = tuple(sorted({*first.extras, *second.extras}))
    with_settings = second if second.changes_source and not first.origin else first
    return replace(with_settings, specifier=specifier, extras=extras)


def add_requirement(dependencies: dict[str, Dependency], line: str, where: Location) -> None:
    """Add a requirement from the catalog with its own needs, on behalf of the line at `where`."""
    _add(dependencies, requirement(Text.at(line, where)))


def _add(dependencies: dict[str, Dependency], dependency: Dependency) -> None:
    """Add a package, and what the catalog says that it needs."""
    known = known_package(dependency.name)
    if known and dependency.name in known.other_names and not dependency.origin:
        dependency = replace(dependency, name=known.name)
    earlier = dependencies.get(dependency.name)
    dependencies[dependency.name] = joined(earlier, dependency) if earlier else dependency
    if known and not earlier:
        for line in _needs_of(known, dependency):
            add_requirement(dependencies, line, dependency.where)


def _needs_of(known: KnownPackage, dependency: Dependency) -> tuple[str, ...]:
    """Return the requirements that the catalog gives a package before torch is chosen.

    Where the version alone picks a variant, that variant's needs have a say in the choice too.
    """
    if not (known.follows_torch or dependency.origin):
        for variant in known.variants:
            if overlap(dependency.specifier, variant.versions):
                return (*known.requires, known.name + variant.versions, *variant.requires)
    return known.requires


def dependencies_of(recipe: Recipe, python: str) -> dict[str, Dependency]:
    """Return the recipe's packages for this Python, and those that they need and do not declare."""
    dependencies: dict[str, Dependency] = {}
    for entries in recipe.dependencies.values():
        for dependency in entries:
            if not applies(dependency, python, recipe.runs_on):
                continue
            if dependency.origin:  # it replaces an entry that came as another package's need
                dependencies.pop(dependency.name, None)
            _add(dependencies, dependency)
    for dependency in recipe.implied:
        _add(dependencies, dependency)
    return dependencies


def packages_needing(name: str, dependencies: dict[str, Dependency]) -> Iterator[str]:
    """Yield the packages that need this one, according to the catalog."""
    for dependent, dependency in dependencies.items():
        known = known_package(dependent)
        if not known or dependent == name:
            continue
        if any(Requirement(line).name == name for line in _needs_of(known, dependency)):
            yield dependent


def declared_in(recipe: Recipe, dependencies: dict[str, Dependency]) -> Iterator[str]:
    """Yield the packages that the recipe itself lists, under the names that they have in a plan."""
    for name in recipe.dependencies:
        known = known_package(name)
        if name in dependencies:
            yield name
        elif known and name in known.other_names and known.name in dependencies:
            yield known.name


def tied_to_torch(dependencies: dict[str, Dependency]) -> dict[str, str]:
    """Return the specifiers of the packages whose version follows from the build of torch."""
    specifiers = {}
    for name, dependency in dependencies.items():
        known = known_package(name)
        if known and known.follows_torch and known.name == name and not dependency.origin:
            specifiers[name] = dependency.specifier
    return specifiers


def active_bounds(torch: str, glibc: str, dependencies: dict[str, Dependency]) -> Iterator[Bound]:
    """Yield the catalog's bounds that hold for this torch and these packages."""
    for bound in bounds():
        if not within(torch, bound.torch):
            continue
        if bound.package is None:
            yield bound
            continue
        dependency = dependencies.get(bound.package)
        if dependency and not _allows_fixed_release(dependency, bound, glibc):
            yield bound


def _allows_fixed_release(dependency: Dependency, bound: Bound, glibc: str) -> bool:
    """Return whether the package can be had in a release that no longer needs the bound."""
    known = known_package(dependency.name)
    if known and known.glibc and numbers(known.glibc) > numbers(glibc):
        return False  # only its old releases run on this glibc
    return bool(bound.fixed_in) and overlap(dependency.specifier, f">={bound.fixed_in}")
