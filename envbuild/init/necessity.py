"""Which packages of a recipe the project can do without. The import graph decides that.

The recipe's comment "(optional)" shows the answer to people. The repair loop asks again here.
"""

from collections.abc import Collection, Mapping

from envbuild.init.naming import provider_among
from envbuild.init.repository import Repository
from envbuild.init.subprojects import is_unused, subproject_in
from envbuild.init.usage import Need
from envbuild.knowledge.catalog.search import known_package
from envbuild.solve.recipe.dependencies import Dependency

# Other packages import these without requiring them.
_ALWAYS_REQUIRED = ("numpy", "setuptools")


def goes_under_packages(dependency: Dependency) -> bool:
    """Return whether a package has a source or follows torch. The others go under `pip`."""
    known = known_package(dependency.name)
    return dependency.origin is not None or (known is not None and known.follows_torch)


def optional_packages(
    repository: Repository, dependencies: Mapping[str, Dependency], conda: Collection[str]
) -> set[str]:
    """Return the names of the packages that may be left out if they stand in the way.

    Under `pip` and `conda`, those are all that no main script is sure to import. Under `packages`,
    they are only the repository's own extensions that no script mentions.
    """
    names = [*dependencies, *conda]
    optional = set(names).difference(_ALWAYS_REQUIRED)
    for module, use in repository.usage.modules.items():
        if use.need == Need.ALWAYS:
            optional.discard(provider_among(module, names))
    for name, dependency in dependencies.items():
        if _is_unused_extension(repository, dependency):
            optional.add(name)
        elif goes_under_packages(dependency):
            optional.discard(name)
    return optional


def reached_packages(repository: Repository, names: Collection[str]) -> set[str]:
    """Return the packages that a main script may import, if only in a function or a branch."""
    reached = set()
    for module, use in repository.usage.modules.items():
        provider = provider_among(module, names) if use.need >= Need.SOMETIMES else None
        if provider:
            reached.add(provider)
    return reached


def _is_unused_extension(repository: Repository, dependency: Dependency) -> bool:
    if dependency.origin is None or dependency.origin.kind != "path":
        return False
    project = subproject_in(repository, dependency.origin.address)
    return project is not None and is_unused(repository, project)
