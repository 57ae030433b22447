"""How `init` treats certain packages, hosts and programs. The lists are in policy.yaml."""

import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from envbuild.core.document import read_document
from envbuild.core.report import Record


class InitPolicy(Record):
    """The contents of policy.yaml, which explains each field."""

    misnamed: frozenset[str]
    large: frozenset[str]
    first_wheels: dict[str, dict[str, str]]
    built_for_torch: tuple[str, ...]
    supplied: tuple[str, ...]
    public_hosts: tuple[str, ...]
    system_tools: tuple[str, ...]
    commands: frozenset[str]
    run_variables: frozenset[str]
    image_variables: tuple[str, ...]


@cache
def policy() -> InitPolicy:
    """Read policy.yaml."""
    return InitPolicy.model_validate(read_document(Path(__file__).with_suffix(".yaml"))[0])


def is_supplied(package: str) -> bool:
    """Return whether a package comes with Python, torch or the toolchain."""
    return any(fnmatchcase(package, pattern) for pattern in policy().supplied)


def is_built_for_torch(package: str) -> bool:
    """Return whether each release of a package works only with certain releases of torch."""
    return any(fnmatchcase(package, pattern) for pattern in policy().built_for_torch)


def is_system_tool(debian_package: str) -> bool:
    """Return whether a Debian package is only for compiling, or for the author's own comfort."""
    return any(fnmatchcase(debian_package, pattern) for pattern in policy().system_tools)


def is_only_for_building(variable: str) -> bool:
    """Return whether a Dockerfile's variable serves only to build or to lay out its own image."""
    return any(fnmatchcase(variable.upper(), pattern) for pattern in policy().image_variables)


def is_public_host(address: str) -> bool:
    """Return whether only the makers' own releases lie at this address."""
    host = re.match(r"\w+://(?:[^/]*@)?([^/:]*)", address.lower())
    return host is not None and host[1] in policy().public_hosts
