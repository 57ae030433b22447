"""Sort a recipe's packages into conda's, pip's and those that are built from source."""

from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement

from envbuild.core.errors import Location
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.releases import Variant
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import TorchBuild
from envbuild.lock.provided import conda_name
from envbuild.solve.plan.choice import Choice, release_for, releases_of
from envbuild.solve.plan.model import SourcePlan
from envbuild.solve.plan.requirements import add_requirement, joined
from envbuild.solve.plan.sources import plan_source
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.loader import Cell


@dataclass
class SortedPackages:
    """These lists go into the fields of `Plan` that have the same names."""

    conda: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    torch_index: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    sources: list[SourcePlan] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)


def sort_packages(
    cell: Cell, dependencies: dict[str, Dependency], choice: Choice
) -> SortedPackages:
    """Decide where torch, numpy and each of `dependencies` come from."""
    return _PackageSorter(cell, dependencies, choice).sort()


def conda_spec(name: str, version: str | None, build: TorchBuild) -> str:
    """Return the match spec for conda-forge's torch, or for a package that is made for it."""
    spec = f"{conda_name(name)} {version}.*" if version else conda_name(name)
    if name != "torch":
        return spec
    return f"{spec} cuda{build.local.removeprefix('cu')}*" if build.cuda else f"{spec} cpu*"


def _bounds_of_release(known: KnownPackage, version: str) -> list[str]:
    """List the bounds that a release needs, which its ready-made build may not declare either."""
    releases = releases_of(known, f"=={version}") if version else []
    required = releases[0].requires if releases else ()
    return [line for line in required if Requirement(line).specifier]


class _PackageSorter:
    """This places the packages that are tied to torch first, and then all the ordinary ones."""

    def __init__(self, cell: Cell, dependencies: dict[str, Dependency], choice: Choice) -> None:
        self._cell = cell
        self._dependencies = dependencies
        self._choice = choice
        self._sorted = SortedPackages()
        # The packages that are neither made for this torch nor built from source.
        self._ordinary = {"numpy": Dependency("numpy", Location("the compatibility tables"))}
        # What conda's packages bring with them stays conda's, so that nothing is installed twice.
        self._brought_by_conda = {"numpy"} if choice.build.source == "conda-forge" else set()

    def sort(self) -> SortedPackages:
        """Place every package, and return the lists."""
        self._add_from_torch_source("torch", self._choice.build.torch)
        for name, dependency in sorted(self._dependencies.items()):
            known = known_package(name)
            if known:
                self._add_optional_companions(known)
            self._place(dependency, known)
        self._apply_catalog_entries()
        for dependency in self._ordinary.values():
            self._place_ordinary(dependency)
        return self._sorted

    def _place(self, dependency: Dependency, known: KnownPackage | None) -> None:
        """Take a package ready made, build it from source, or set it aside as an ordinary one."""
        name, recipe, choice = dependency.name, self._cell.recipe, self._choice
        if name in recipe.conda and name not in recipe.dependencies:
            self._add_ordinary(dependency)  # another package needs it, and conda provides it
        elif name in choice.ready and not dependency.changes_source:
            self._add_from_torch_source(name, choice.ready[name])
            if known and choice.build.source == "conda-forge":
                self._brought_by_conda.update(Requirement(line).name for line in known.requires)
                self._sorted.constraints += _bounds_of_release(known, choice.ready[name])
        elif known and known.kind == "torch":
            self._add_from_torch_source(name, None)
            if dependency.specifier:
                self._sorted.constraints.append(dependency.requirement)
        elif name in choice.variants and not dependency.changes_source:
            self._add_variant(dependency, choice.variants[name])
        elif dependency.origin or dependency.changes_source or name in choice.releases:
            self._add_source(dependency, known)
        elif name != "torch":
            self._add_ordinary(dependency)

    def _add_from_torch_source(self, name: str, version: str | None) -> None:
        """Take torch, or a package that is made for its build, from where that build is."""
        build = self._choice.build
        if build.source == "conda-forge":
            self._sorted.conda.append(conda_spec(name, version, build))
        elif build.source == "pytorch" and build.has_own_build_of(name):
            self._sorted.torch_index.append(f"{name}=={version}+{build.local}" if version else name)
        else:
            self._sorted.pip.append(f"{name}=={version}" if version else name)

    def _add_optional_companions(self, known: KnownPackage) -> None:
        """Add the packages that a library can use, where they come ready made for this torch."""
        for name in known.optional:
            version = self._choice.build.offer(name, "", self._choice.python)
            if version and name not in self._dependencies:
                self._add_from_torch_source(name, version)

    def _add_ordinary(self, dependency: Dependency) -> None:
        earlier = self._ordinary.get(dependency.name)
        self._ordinary[dependency.name] = joined(dependency, earlier) if earlier else dependency

    def _add_variant(self, dependency: Dependency, variant: Variant) -> None:
        """Take the wheel that suits this build, which may have a name of its own on the index."""
        wheel = replace(dependency, name=variant.pip or dependency.name)
        self._ordinary[wheel.name] = joined(wheel, replace(wheel, specifier=variant.versions))
        for line in variant.requires:
            add_requirement(self._ordinary, line, dependency.where)

    def _add_source(self, dependency: Dependency, known: KnownPackage | None) -> None:
        """Plan a build from source, and add what the catalog says that the release needs."""
        build, python = self._choice.build, self._choice.python
        release = self._choice.releases.get(dependency.name)
        if known and known.releases and not release:
            release = release_for(known, dependency.specifier, build, python)
        source = plan_source(self._cell, dependency, known, release, build.cuda)
        self._sorted.sources.append(source)
        # The user's own source may be of any release, so it gets the needs of them all.
        possible_releases = known.releases if known else ()
        if release and not dependency.origin:
            possible_releases = (release,)
        for possible in possible_releases:
            for line in possible.requires:
                add_requirement(self._ordinary, line, dependency.where)

    def _apply_catalog_entries(self) -> None:
        """Add each package's conda packages and overrides, and exclude its other builds."""
        taken = {*self._ordinary, *(source.name for source in self._sorted.sources)}
        for name in sorted(taken):
            if known := known_package(name):
                self._sorted.conda += known.conda
                self._sorted.excluded += {known.name, *known.builds} - taken
                if not known.from_source:
                    self._sorted.overrides += known.overrides

    def _place_ordinary(self, dependency: Dependency) -> None:
        """Leave a package to conda if conda installs it anyway, and otherwise to pip."""
        name, listed_under_conda = dependency.name, dependency.name in self._cell.recipe.conda
        if listed_under_conda or name in self._brought_by_conda:
            if not listed_under_conda:
                self._sorted.conda.append(name)
            if dependency.specifier:
                self._sorted.constraints.append(name + dependency.specifier)
        elif name not in self._dependencies or not self._dependencies[name].origin:
            self._sorted.pip.append(dependency.requirement)
