"""Which package a module or another manager's name stands for."""

import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.document import read_document
from envbuild.core.report import Record
from envbuild.knowledge.catalog.search import known_package, known_packages
from envbuild.solve.recipe import origins

_GENERIC_FOLDERS = ("torch", "python", "pythonapi", "bindings", "src", "lib", "package")


class Names(Record):
    plain: frozenset[str]
    modules: dict[str, str]
    renamed: dict[str, str]
    on_conda_forge: dict[str, str]
    system_tools: tuple[str, ...]
    large: frozenset[str]
    undeclared: dict[str, tuple[str, ...]]
    asserted_by: dict[str, frozenset[str]]
    published: dict[str, str]
    never_from_git: frozenset[str]
    retired: dict[str, str]
    includes: dict[str, str]
    headers: dict[str, str]
    first_wheels: dict[str, dict[str, str]]
    built_for_torch: tuple[str, ...]
    misnamed: frozenset[str]
    supplied: tuple[str, ...]
    originals: tuple[str, ...]
    public_hosts: tuple[str, ...]
    apt: dict[str, str]
    commands: frozenset[str]
    programs: dict[str, str]


@cache
def names() -> Names:
    return Names.model_validate(read_document(Path(__file__).with_suffix(".yaml"))[0])


def pip_name(name: str) -> str:
    plain = canonicalize_name(name)
    known = known_package(renamed := names().renamed.get(plain, plain))
    return known.name if known else renamed


def project_name(text: str) -> str:
    """A valid name out of any text, such as a folder's."""
    return pip_name(re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-") or "extension")


def name_at(address: str, subdir: str | None = None) -> str:
    """The package in a repository. A folder such as bindings/torch does not name it."""
    address = address.partition("#")[0]
    repository = project_name(origins.name_in(address))
    inner = project_name(subdir.rpartition("/")[2]) if subdir else ""
    if inner and inner not in _GENERIC_FOLDERS:
        return inner
    homes = (one for one in known_packages().values() if one.kind != "shipped" and one.address)
    known = (one.name for one in homes if project_name(origins.name_in(one.address)) == repository)
    return next(known, repository)


def is_supplied(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in names().supplied)


def is_public_host(address: str) -> bool:
    """Return whether only the makers' own releases lie at this address."""
    host = re.match(r"\w+://(?:[^/]*@)?([^/:]*)", address.lower())
    return bool(host and host[1] in names().public_hosts)


def is_system_tool(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in names().system_tools)


def is_built_for_torch(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in names().built_for_torch)


def is_on_index(name: str) -> bool:
    return name in names().plain or name in names().modules.values() or bool(known_package(name))


def providers(module: str) -> list[str]:
    """The packages that are known to hold this module, the usual one first."""
    table = names()
    usual = table.modules.get(module) or canonicalize_name(module)
    known = sorted({row.name for row in known_packages().values() if module in row.modules})
    return [*([usual] if is_on_index(usual) else []), *known]
