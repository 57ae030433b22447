"""Decide whether a package that is given by an address should rather be named by its version.

A package that envbuild knows can then be fitted to torch. An address that may lead to the authors'
own copy always stays.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from urllib.parse import unquote

from envbuild.core.document import Text
from envbuild.core.secrets import mask_credentials, without_login
from envbuild.init.observations import Observation, changed, not_placed
from envbuild.init.policy import is_public_host
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.names.python import published_package
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.origins import Origin

_WHEEL_FILE = re.compile(
    r"/[\w.]+-(?P<version>\d[\w.]*)(?:\+(?P<local>\w+))?-(?:cp3(?P<minor>\d+))?[^/]*\.whl"
)
_PYTHON_TAG = re.compile(r"-cp3(\d+)-cp3\w+-\w*linux[^/]*\.whl$")
_MOVING_REVISIONS = ("", "stable", "main", "master")


@dataclass(frozen=True)
class ChosenSource:
    """A package as the recipe should have it, and what that choice showed."""

    dependency: Dependency
    observations: tuple[Observation, ...] = ()
    # The Python that its wheel was built for, such as "3.8".
    python: str | None = None


def is_wheel(origin: Origin) -> bool:
    """Return whether an address or a path names a wheel."""
    return origin.public_address.endswith(".whl")


def choose_source(dependency: Dependency) -> ChosenSource:
    """Return the package from the index or the catalog where that is the same thing."""
    origin = dependency.origin
    if origin is None:
        return ChosenSource(dependency)
    if published := _published_release(dependency, origin):
        return published

    chosen = ChosenSource(dependency)
    known = known_package(dependency.name)
    if dependency.name == "torch" or (known and known.kind != "index"):
        chosen = _known_release(dependency, origin, known or KnownPackage(name=dependency.name))
    if chosen.dependency.origin is None:
        return chosen
    tag = _PYTHON_TAG.search(origin.public_address)
    python = f"3.{tag[1]}" if tag else None
    return replace(_from_its_address(dependency, origin), python=python)


def _published_release(dependency: Dependency, origin: Origin) -> ChosenSource | None:
    """Replace the head of a repository by its package on pip's index, whose releases have dates."""
    repository = "/".join(origin.public_address.lower().split("/")[-2:])
    name = published_package(repository)
    if name is None:
        return None
    known = known_package(name)
    if origin.rev and not (known and known.never_from_git):
        return None
    cause = f"{name} comes from pip's index, in place of {repository}"
    return ChosenSource(Dependency(name, dependency.where), (changed(cause, dependency.where),))


def _known_release(dependency: Dependency, origin: Origin, known: KnownPackage) -> ChosenSource:
    """Drop the address of a catalog's package, if it is that of the makers' own copy."""
    name, where = dependency.name, dependency.where
    address = unquote(origin.public_address).lower()
    by_name = replace(dependency, origin=None)

    if known.kind == "shipped" and _lies_in(address, known.originals):
        why = "its link is dead" if known.is_gone(address) else "it builds for any GPU"
        cause = f"{name} is envbuild's own copy, because {why}"
        return ChosenSource(by_name, (changed(cause, where),))

    if wheel := _WHEEL_FILE.search(address):
        python = f"3.{wheel['minor']}" if wheel["minor"] else None
        pinned = replace(by_name, specifier=f"=={wheel['version']}+{wheel['local'] or ''}")
        if is_public_host(address) or _lies_in(address, [known.address]):
            return ChosenSource(pinned, python=python)
        if known.kind == "torch" or name == "torch":  # a recipe cannot take it from elsewhere
            cause = f"took the usual {name} for {address.rpartition('/')[2]}"
            return ChosenSource(pinned, (changed(cause, where),), python)
        return ChosenSource(dependency)

    host_and_path = address.partition("://")[2]
    if host_and_path and known.address.lower().removesuffix(".git").endswith(host_and_path):
        rev = (origin.rev or "").lower()
        if rev in _MOVING_REVISIONS:
            cause = f"{name} is pinned to a release that fits torch"
            return ChosenSource(by_name, (changed(cause, where),))
        for release in known.releases:
            if rev in (release.commit, (release.rev or "").lower()):
                return ChosenSource(replace(by_name, specifier=f"=={release.version}"))
    return ChosenSource(dependency)


def _from_its_address(dependency: Dependency, origin: Origin) -> ChosenSource:
    """Keep the address, without its credentials, and have the source ported before it is built."""
    observations = []
    # GitHub no longer serves git://.
    address = re.sub(r"^git://(?=github\.com)", "https://", origin.address)
    # Over ssh, a lone name before the host is the account, and no secret.
    if mask_credentials(address) != address and not re.match(r"ssh://[\w.-]+@", address):
        address = without_login(address).partition("?")[0]
        cause = f"the credentials in the address of {dependency.name} were left out"
        observations.append(not_placed(cause, dependency.where, "Give them to git or to ~/.netrc."))
    origin = replace(origin, address=Text.at(address, dependency.where))
    dependency = replace(dependency, origin=origin, port=not is_wheel(origin))
    return ChosenSource(dependency, tuple(observations))


def _lies_in(address: str, repositories: Iterable[str]) -> bool:
    """Return whether the address is one of these repositories, or a file of one."""
    for repository in repositories:
        home = _host_and_path(repository).removesuffix(".git")
        if home and f"{_host_and_path(address)}/".startswith(f"{home}/"):
            return True
    return False


def _host_and_path(url: str) -> str:
    return re.sub(r"^([\w+]+://)?(git@|www\.)?", "", url.lower()).replace(":", "/")
