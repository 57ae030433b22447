"""Sort a recipe's packages into conda's, pip's and those built from source."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.core.platform import PLATFORM
from envbuild.knowledge.catalog.entries import Bound, KnownPackage
from envbuild.knowledge.catalog.search import bounds, known_package
from envbuild.knowledge.compat.builds import TorchBuild
from envbuild.knowledge.compat.versions import leading, numbers, overlap, within
from envbuild.lock.provided import conda_name
from envbuild.solve.plan.choice import Choice, release_for, releases_of
from envbuild.solve.plan.model import SourcePlan
from envbuild.solve.plan.sources import plan_source
from envbuild.solve.recipe.dependencies import Dependency, requirement
from envbuild.solve.recipe.loader import Cell
from envbuild.solve.recipe.model import Recipe
from envbuild.solve.recipe.values import joined_clauses

_TARGET = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": PLATFORM.machine,
    "platform_release": "",
    "platform_version": "",
    "extra": "",
    "implementation_name": "cpython",
    "platform_python_implementation": "CPython",
}
_TABLES = Location("the compatibility tables")


def applies(dependency: Dependency, python: str) -> bool:
    full = python if python.count(".") > 1 else f"{python}.0"
    versions = dict.fromkeys(("python_full_version", "implementation_version"), full)
    target = {**_TARGET, **versions, "python_version": leading(python, 2)}
    try:
        return not dependency.marker or Marker(dependency.marker).evaluate(target)
    except (UndefinedComparison, UndefinedEnvironmentName):
        cause = f"the marker of {dependency.name} cannot be evaluated"
        raise InputError(cause, "Correct it, or remove it.", dependency.where) from None


def joined(one: Dependency, other: Dependency) -> Dependency:
    """Both entries of a package as one."""
    specifier = joined_clauses((one.specifier, other.specifier), other.where)
    extras = tuple(sorted({*one.extras, *other.extras}))
    fuller = other if other.changes_source and not one.origin else one
    return replace(fuller, specifier=specifier, extras=extras)


def _need(dependencies: dict[str, Dependency], line: str, where: Location) -> None:
    """Add a package, and what the tables say that it needs."""
    _add(dependencies, requirement(Text.at(line, where)))


def _add(dependencies: dict[str, Dependency], dependency: Dependency) -> None:
    known = known_package(dependency.name)
    if known and dependency.name in known.other_names and not dependency.origin:
        dependency = replace(dependency, name=known.name)
    first = dependency.name not in dependencies
    dependencies[dependency.name] = (
        dependency if first else joined(dependencies[dependency.name], dependency)
    )
    if first and known:
        for line in (*known.requires, *_needs_of_version(known, dependency)):
            _need(dependencies, line, dependency.where)


def _needs_of_version(known: KnownPackage, dependency: Dependency) -> tuple[str, ...]:
    """Where the version alone picks a variant, what that needs has a say in the choice of torch."""
    if known.follows_torch or dependency.origin:
        return ()
    allowed = (one for one in known.variants if overlap(dependency.specifier, one.versions))
    variant = next(allowed, None)
    return (known.name + variant.versions, *variant.requires) if variant else ()


def dependencies_of(recipe: Recipe, python: str) -> dict[str, Dependency]:
    """The recipe's packages on this Python, with those that they need and do not declare."""
    dependencies: dict[str, Dependency] = {}
    entries = (
        dependency
        for each in recipe.dependencies.values()
        for dependency in each
        if applies(dependency, python)
    )
    for dependency in entries:
        if dependency.origin and dependency.name in dependencies:  # it came as another's need
            del dependencies[dependency.name]
        _add(dependencies, dependency)
    for dependency in recipe.implied:
        _add(dependencies, dependency)
    return dependencies


def asking_for(name: str, dependencies: dict[str, Dependency]) -> Iterator[str]:
    """Those of the packages that need this one, by the catalog."""
    for other, dependency in dependencies.items():
        if other != name and (known := known_package(other)):
            needs = (*known.requires, *_needs_of_version(known, dependency))
            if any(Requirement(line).name == name for line in needs):
                yield other


def declared_in(recipe: Recipe, dependencies: dict[str, Dependency]) -> Iterator[str]:
    """The packages that the recipe itself names, under the names that they have in a plan."""
    for name in recipe.dependencies:
        known = known_package(name)
        planned = known.name if known and name in known.other_names else name
        if name in dependencies or planned in dependencies:
            yield name if name in dependencies else planned


def tied_to_torch(dependencies: dict[str, Dependency]) -> dict[str, str]:
    """The specifiers of the packages whose version follows from the torch build."""
    known = (
        (dependency, known_package(name))
        for name, dependency in dependencies.items()
        if not dependency.origin
    )
    return {
        dependency.name: dependency.specifier
        for dependency, row in known
        if row and row.follows_torch and row.name == dependency.name
    }


def active_bounds(torch: str, glibc: str, dependencies: dict[str, Dependency]) -> Iterator[Bound]:
    for bound in (bound for bound in bounds() if within(torch, bound.torch)):
        if bound.package is None:
            yield bound
        elif dependency := dependencies.get(bound.package):
            known = known_package(dependency.name)
            held_back = known and numbers(known.glibc or "") > numbers(glibc)
            if (
                held_back
                or not bound.fixed_in
                or not overlap(dependency.specifier, f">={bound.fixed_in}")
            ):
                yield bound


@dataclass
class Contents:
    conda: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    torch_index: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    sources: list[SourcePlan] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)

    def add_ready(self, name: str, version: str | None, choice: Choice) -> None:
        """torch, or a package made for its build, from where that build is."""
        build = choice.build
        if build.source == "conda-forge":
            self.conda.append(conda_spec(name, version, build))
        elif build.source == "pytorch" and build.has_own_build_of(name):
            self.torch_index.append(f"{name}=={version}+{build.local}" if version else name)
        else:
            self.pip.append(f"{name}=={version}" if version else name)


def conda_spec(name: str, version: str | None, build: TorchBuild) -> str:
    """Name conda-forge's build of torch, or of a package that is made for it."""
    variant = f"cuda{build.local[2:]}*" if build.cuda else "cpu*"
    spec = f"{conda_name(name)} {version}.*" if version else conda_name(name)
    return f"{spec} {variant}" if name == "torch" else spec


def _beside_torch(known: KnownPackage, choice: Choice) -> Iterator[str]:
    return (name for name in known.optional if choice.build.offer(name, "", choice.python))


def _bounds_of_release(known: KnownPackage, version: str) -> list[str]:
    """List the limits that a release needs, which its ready-made build may not declare either."""
    releases = releases_of(known, f"=={version}") if version else []
    required = releases[0].requires if releases else ()
    return [line for line in required if Requirement(line).specifier]


def sort_out(cell: Cell, dependencies: dict[str, Dependency], choice: Choice) -> Contents:
    contents, recipe, build = Contents(), cell.recipe, choice.build
    contents.add_ready("torch", build.torch, choice)
    rest = {"numpy": Dependency("numpy", _TABLES)}
    # What conda's packages bring with them stays conda's: no package may be installed twice.
    brought = {"numpy"} if build.source == "conda-forge" else set()
    for name, dependency in sorted(dependencies.items()):
        known = known_package(name)
        for extra in _beside_torch(known, choice) if known else ():
            if extra not in dependencies:
                contents.add_ready(extra, build.offer(extra, "", choice.python), choice)
        if name in recipe.conda and name not in recipe.dependencies:  # only another's need
            rest[name] = joined(dependency, rest[name]) if name in rest else dependency
        elif name in choice.ready and not dependency.changes_source:
            contents.add_ready(name, choice.ready[name], choice)
            if known and build.source == "conda-forge":
                brought.update(Requirement(line).name for line in known.requires)
                contents.constraints += _bounds_of_release(known, choice.ready[name])
        elif known and known.kind == "torch":
            contents.add_ready(name, None, choice)
            contents.constraints += [dependency.requirement] if dependency.specifier else []
        elif (variant := choice.variants.get(name)) and not dependency.changes_source:
            wheel = replace(dependency, name=variant.pip or name)
            rest[wheel.name] = joined(wheel, replace(wheel, specifier=variant.versions))
            for line in variant.requires:
                _need(rest, line, dependency.where)
        elif dependency.origin or dependency.changes_source or name in choice.releases:
            releases = known.releases if known else ()
            release = choice.releases.get(name)
            if known and releases and not release:
                release = release_for(known, dependency.specifier, build, choice.python)
            contents.sources.append(plan_source(cell, dependency, known, release, build.cuda))
            # Another source than the tables' may be of any release.
            for one in releases if dependency.origin or not release else [release]:
                for line in one.requires:
                    _need(rest, line, dependency.where)
        elif name != "torch":
            rest[name] = joined(dependency, rest[name]) if name in rest else dependency
    taken = {*rest, *(source.name for source in contents.sources)}
    for known in filter(None, map(known_package, sorted(taken))):
        contents.conda += known.conda
        contents.excluded += {known.name, *known.builds} - taken
        contents.overrides += () if known.from_source else known.overrides
    for name, dependency in rest.items():
        if name in recipe.conda or name in brought:
            contents.conda += [] if name in recipe.conda else [name]
            contents.constraints += [name + dependency.specifier] if dependency.specifier else []
        elif name not in dependencies or not dependencies[name].origin:
            contents.pip.append(dependency.requirement)
    return contents
