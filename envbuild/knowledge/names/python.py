"""Find the package on pip's index that a module, or another name for a package, stands for."""

from collections.abc import Mapping

from packaging.utils import canonicalize_name

from envbuild.knowledge.catalog.search import known_package, known_packages
from envbuild.knowledge.names.table import name_table


def pip_name(name: str) -> str:
    """Return the name that a package has on pip's index, such as scikit-learn for sklearn."""
    canonical = canonicalize_name(name)
    renamed = name_table().renamed.get(canonical, canonical)
    entry = known_package(renamed)
    return entry.name if entry else renamed


def conda_forge_name(name: str) -> str:
    """Return conda-forge's name for a package of any conda channel."""
    return name_table().on_conda_forge.get(name, name)


def is_on_index(name: str) -> bool:
    """Return whether envbuild knows the package that has this canonical name."""
    table = name_table()
    return name in table.plain or name in table.modules.values() or bool(known_package(name))


def providers(module: str) -> list[str]:
    """Return the packages that are known to hold a top module, with the usual one first."""
    usual = name_table().modules.get(module) or canonicalize_name(module)
    in_catalog = {entry.name for entry in known_packages().values() if module in entry.modules}
    if is_on_index(usual):
        return [usual, *sorted(in_catalog)]
    return sorted(in_catalog)


def undeclared_requirements(module: str) -> list[str]:
    """Return the packages that a top module imports, though its package does not require them."""
    entries = known_packages().values()
    return sorted({entry.name for entry in entries if module in entry.imported_by})


def packages_sharing_a_module() -> Mapping[str, tuple[str, ...]]:
    """Return the modules that several packages install, each with those, the fullest first."""
    return name_table().same_module


def retired_modules() -> Mapping[str, str]:
    """Return the modules that their package has dropped, each with advice for its users."""
    return name_table().retired


def published_package(repository: str) -> str | None:
    """Return the package on pip's index that is released from a repository, given as OWNER/NAME."""
    return name_table().published.get(repository.lower())


def wrapped_programs() -> Mapping[str, str]:
    """Return the packages that only drive a program, each with Debian's package of the program."""
    return name_table().programs
