"""Read a repository's own lock: that of another tool, or a freeze under any name."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.core.platform import Platform
from envbuild.init.claims import (
    BuiltLocally,
    Claim,
    InstalledModule,
    LockedVersion,
    PackageSource,
    Standing,
    StatedVersion,
    Wanted,
    about_package,
    reported,
)
from envbuild.init.naming import project_name
from envbuild.init.observations import gap, left_out, not_placed
from envbuild.init.policy import is_supplied
from envbuild.init.readers.conda import pinned_conda_claims
from envbuild.init.readers.files_read import FilesRead
from envbuild.init.readers.package_files import skipped_file_claim
from envbuild.init.readers.requirements import (
    FOR_DEVELOPMENT,
    file_claims,
    index_claims,
    path_claims,
    requirement_claims,
)
from envbuild.init.readers.versions import cuda_claims, version_claim
from envbuild.init.repository import Repository
from envbuild.knowledge.compat.builds import OLDEST_PYTHON
from envbuild.knowledge.compat.markers import marker_environment
from envbuild.knowledge.compat.versions import leading, numbers, overlap
from envbuild.knowledge.names.python import pip_name
from envbuild.solve.plan.choice import USUAL_PYTHON
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.origins import Origin
from envbuild.source.locks.formats import is_freeze, is_lock, read_lock
from envbuild.source.locks.model import HandBuilt, Pins

# The files whose content is looked at, and those that are reported if that is no lock's.
_MAY_BE_LOCK = (
    r"((envs?|environments?|requirements|conda|docker|locks?)/)?"
    r"([\w.-]+\.(txt|lock|freeze)|[\w-]+|pylock[\w.-]*\.toml|[\w.-]*lock[\w.-]*\.ya?ml)"
)
NAMED_AS_LOCK = r"(uv|poetry|pdm|pixi|pipfile)\.lock|pylock\.toml|conda-lock\.ya?ml"
_NAMED_AS_FREEZE = re.compile(r"(?i)freeze|frozen|lock|pinned")
_NEWEST_PYTHON = 20


def read_locks(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read the tools' locks and then the freezes, each with the most general name first."""
    files_read = FilesRead.by(earlier)
    apart = set(repository.matching(f"{FOR_DEVELOPMENT}|envbuild.*"))
    names = sorted(
        (name for name in repository.matching(_MAY_BE_LOCK) if name not in apart), key=len
    )
    named_as_locks = repository.matching(NAMED_AS_LOCK)
    locks = [name for name in names if name in named_as_locks or is_lock(repository.read(name))]
    for name in locks:
        yield files_read.add(name)
        try:
            claims = list(lock_claims(repository, name))
        except InputError as error:
            yield skipped_file_claim(name, error)
        else:
            yield Claim(name, PackageSource(Standing.LOCK), Location(name))
            yield from claims
    for name in names:
        # Authors also pin a requirements file by hand. Its own reader takes that.
        is_ordinary = "requirement" in name.lower() and not _NAMED_AS_FREEZE.search(name)
        if name not in locks and not is_ordinary and is_freeze(repository.read(name)):
            yield Claim(name, PackageSource(Standing.LOCK), Location(name))
            yield from file_claims(repository, name, files_read)


def lock_claims(repository: Repository, name: str) -> Iterator[Claim]:
    """Yield the claims of another tool's lock, for the Python that suits it best."""
    read_for = partial(_read_for_python, name, repository.read(name), repository.platform)
    pins = read_for(USUAL_PYTHON)
    if not pins.conda and (pins.python or pins.wheel_pythons):
        where = pins.python.where if pins.python else Location(name)
        for python in _pythons_to_try(repository, pins.python or ""):
            candidate = read_for(python)
            if all(python in pythons for pythons in candidate.wheel_pythons):
                pins = replace(candidate, python=Text.at(f"=={python}.*", where))
                break
    yield from pin_claims(repository, pins)


def _read_for_python(name: str, content: str, platform: Platform, python: str) -> Pins:
    def holds(marker: str) -> bool:
        return not marker or Marker(marker).evaluate(
            marker_environment(python, platform), "lock_file"
        )

    return read_lock(name, content, holds)


def _pythons_to_try(repository: Repository, specifier: str) -> list[str]:
    """List the Pythons that a lock allows: that of .python-version, then the nearest to usual."""
    preferred = leading((repository.read_if_there(".python-version") or "").strip(), 2)
    usual = numbers(USUAL_PYTHON)[1]
    minors = sorted(range(OLDEST_PYTHON, _NEWEST_PYTHON), key=lambda minor: abs(minor - usual))
    pythons = sorted((f"3.{minor}" for minor in minors), key=lambda python: python != preferred)
    try:
        return [python for python in pythons if overlap(specifier, f"=={python}.*")]
    except InvalidSpecifier:
        return pythons


def pin_claims(repository: Repository, pins: Pins) -> Iterator[Claim]:
    """Yield the claims of a lock or an environment. pip's come before conda's."""
    if pins.python:
        yield version_claim("python", pins.python)
    if pins.cuda:
        yield Claim("cuda", StatedVersion(pins.cuda), pins.cuda.where)
    for index in dict.fromkeys(pins.indexes):
        yield from cuda_claims(index, index.where)
        yield from index_claims(repository, "extra-index-url", index)
    for line in pins.requirements:
        if not is_supplied(pip_name(re.split(r"[ =]", line)[0])):
            yield from requirement_claims(repository, line)
    for package in pins.hand_built:
        yield from _hand_built_claims(repository, package)
    for line in pins.from_conda:
        for claim in requirement_claims(repository, line):
            if isinstance(claim.value, Wanted):
                yield replace(claim, value=LockedVersion(claim.value.dependency))
    yield from pinned_conda_claims(pins.conda, pins.requested_conda())
    if pins.conda:
        cause = "the conda packages of this list that nothing imports or asks for by name"
        yield reported(left_out(cause, Location(pins.conda[0].where.file)))
    for module, owner in pins.modules.items():
        yield Claim(module, InstalledModule(project_name(owner)), owner.where)
    for where in pins.unexplained:
        yield _unexplained_claim(where)


def _hand_built_claims(repository: Repository, package: HandBuilt) -> Iterator[Claim]:
    """Claim a package's source if that is still there, and else leave the search to the merge."""
    name, where = project_name(package.name), package.where
    source, root = Path(os.path.realpath(package.source)), repository.root.resolve()
    is_project = any(os.path.isfile(source / file) for file in ("setup.py", "pyproject.toml"))
    version = leading(package.version, 4)
    dependency = Dependency(name, where, f"=={version}" if version.strip("0.") else "")
    if name in ("torch", "torchvision", "torchaudio"):  # a recipe cannot build these
        yield about_package(Wanted(dependency))
    elif not (package.source and (is_project or os.path.isfile(source))):
        if not is_supplied(name):
            yield Claim(name, BuiltLocally(dependency.specifier), where)
    elif source.is_relative_to(root):
        yield from path_claims(repository, Text.at(f"./{source.relative_to(root)}", where))
    else:
        origin = Origin("path", Text.at(str(source), where))
        yield about_package(Wanted(Dependency(name, where, origin=origin)))


def _unexplained_claim(where: Location) -> Claim:
    file = Path(where.file)
    if file.name == "pyvenv.cfg":
        cause = "this venv also sees the packages of the Python that made it, which were not read"
        return reported(not_placed(cause, where, "Add those that matter under `pip`."))
    module = file.name.partition(".")[0]
    cause = f"{module} is compiled, and no installer recorded where it came from"
    fix = "Name its source under `packages`, by `git` or `path`."
    return reported(gap(project_name(module), cause, where, fix, module=module))
