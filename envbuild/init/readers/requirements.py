"""Make claims of what pip is told to install, in a requirements file or on a command line."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

from envbuild.core.document import Text, shown
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.secrets import redact
from envbuild.init.claims import (
    ITSELF,
    BuildSettings,
    BuiltLocally,
    Claim,
    OnceInstalled,
    PipIndex,
    StatedVersion,
    VersionConstraint,
    Wanted,
    about_package,
    reported,
)
from envbuild.init.naming import name_at, project_name
from envbuild.init.observations import changed, gap, left_out, not_placed
from envbuild.init.policy import is_public_host, is_supplied
from envbuild.init.readers.conda import conda_claims
from envbuild.init.readers.files_read import FilesRead
from envbuild.init.readers.versions import CUDA_PACKAGES, cuda_claims, cuda_package_claim
from envbuild.init.repository import Repository
from envbuild.init.submodules import empty_submodules
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.names.python import is_on_index, pip_name
from envbuild.solve.plan.choice import USUAL_PYTHON
from envbuild.solve.plan.requirements import applies
from envbuild.solve.recipe import origins, values
from envbuild.solve.recipe.dependencies import Dependency, requirement
from envbuild.solve.recipe.origins import Origin
from envbuild.solve.recipe.repository import HASH
from envbuild.source.packaging.pyproject import read_pyproject
from envbuild.source.packaging.requirements_file import (
    CONSTRAINT_OPTIONS,
    INCLUDE_OPTIONS,
    MAX_INCLUDE_DEPTH,
    PipOption,
    name_beside,
    parse_line,
)
from envbuild.source.packaging.setup_cfg import read_setup_cfg
from envbuild.source.packaging.setup_py import read_setup_py

# pip's options for where to look, with the recipe's name for each.
INDEX_OPTIONS = {
    "-i": "index-url",
    "--index-url": "index-url",
    "--extra-index-url": "extra-index-url",
    "-f": "find-links",
    "--find-links": "find-links",
}
FILE_OPTIONS = (*INCLUDE_OPTIONS, *CONSTRAINT_OPTIONS)
# The names of requirements files and extras that are for development.
FOR_DEVELOPMENT = r".*(?<![a-z])(dev|develop|docs?|tests?|lint|optional)(?![a-z]).*"

_PATH = re.compile(r"\.[^:]*|[^:@;<>= ]*(/[^:@;<>= ]*|\.whl|\.tar\.gz|\.zip)")
# How `pip freeze` prints a package that was built from a folder.
_BUILT_FROM_FOLDER = re.compile(r"(?P<name>[\w.-]+) *(?:@ *(?P<folder>file://.*)|== *0\.0\.0$)")
_WHEEL_NAME = re.compile(r"/\w+-(?P<version>\d+(\.\d+)*)-(cp3(?P<minor>\d+)-cp)?[^/]*\.whl")
# The folders in which conda's packages were built.
_CONDA_BUILD = re.compile(r"/work(/dist/\S*)?/?$|conda|croot|feedstock|/ci\w*/|/tmp/build/|:/b/")
_SETUP_FILE_READERS = {
    "pyproject.toml": read_pyproject,
    "setup.cfg": read_setup_cfg,
    "setup.py": read_setup_py,
}


def is_path(word: str) -> bool:
    """Return whether pip takes this word for a folder or a file."""
    return _PATH.fullmatch(word) is not None


def file_claims(
    repository: Repository,
    name: str,
    files_read: FilesRead,
    *,
    as_constraints: bool = False,
    depth: int = 0,
) -> Iterator[Claim]:
    """Yield the claims of a requirements file, and of those that it includes."""
    if name in files_read:
        return
    yield files_read.add(name)
    lines = list(repository.lines(name))
    # This is the output of `conda list --export`, saved under pip's name.
    if any("conda create --name" in line for line in lines[:3]):
        yield from conda_claims(lines)
        return
    for line in lines:
        yield from line_claims(
            repository, line, files_read, as_constraints=as_constraints, depth=depth
        )


def line_claims(
    repository: Repository,
    line: Text,
    files_read: FilesRead,
    *,
    as_constraints: bool = False,
    depth: int = 0,
) -> Iterator[Claim]:
    """Yield the claims of one line of a requirements file."""
    for entry in parse_line(line):
        if isinstance(entry, PipOption):
            yield from option_claims(repository, entry.name, entry.value, files_read, depth)
        else:
            yield from requirement_claims(
                repository, entry.text, hashes=entry.hashes, is_constraint=as_constraints
            )


def option_claims(
    repository: Repository, option: str, value: Text, files_read: FilesRead, depth: int = 0
) -> Iterator[Claim]:
    """Yield the claims of an option that names a file or an index. Others are ignored."""
    if option in INDEX_OPTIONS:
        yield from cuda_claims(value, value.where)
        yield from index_claims(repository, INDEX_OPTIONS[option], value)
    elif option in FILE_OPTIONS:
        places = (name_beside(value.where.file, value), name_beside("", value))
        names = [name for name in places if name in repository.files]
        if not names:
            yield _missing_file_claim(value, files_read)
        elif depth >= MAX_INCLUDE_DEPTH:
            yield _unread_file_claim(value, f"is included more than {MAX_INCLUDE_DEPTH} deep")
        else:
            as_constraints = option in CONSTRAINT_OPTIONS
            yield from file_claims(
                repository, names[0], files_read, as_constraints=as_constraints, depth=depth + 1
            )


def index_claims(repository: Repository, kind: str, address: Text) -> Iterator[Claim]:
    """Claim a place where pip is told to look. A folder is named from the repository's root."""
    if not address:
        return
    place = str(address)
    folder = name_beside(address.where.file, address)
    if "://" not in address and os.path.exists(repository.root / folder):
        place = folder
    yield Claim(place, PipIndex(kind), address.where)


def requirement_claims(
    repository: Repository,
    line: Text,
    build: BuildSettings | None = None,
    *,
    hashes: Sequence[str] = (),
    is_constraint: bool = False,
    any_version: bool = False,
) -> Iterator[Claim]:
    """Yield the claims of one requirement, path or address.

    With `any_version`, its version is ignored, because the line may be for another system.
    """
    where = line.where
    if frozen := _BUILT_FROM_FOLDER.match(line):
        yield from _frozen_claims(pip_name(frozen["name"]), frozen["folder"] or "", where)
        return
    digests = _checked_digests(hashes, where)
    if is_path(line):
        yield from path_claims(repository, line, build, digests=digests)
        return
    try:
        dependency = requirement(values.word(line))
        # This also checks the marker.
        applies_usually = applies(dependency, USUAL_PYTHON, repository.platform)
    except InputError as error:
        # A message cuts a long line short, after which its credentials are not recognised.
        masked = f"{shown(redact(line))} is not a requirement"
        yield reported(not_placed(error.cause if redact(line) == line else masked, where))
        return

    dependency = _as_meant(dependency, line, any_version=any_version)
    name, origin = dependency.name, dependency.origin
    if name == "python":
        if applies_usually:
            yield Claim(name, StatedVersion(dependency.specifier), where)
    elif name in CUDA_PACKAGES:
        if applies_usually:
            yield cuda_package_claim(name, dependency.specifier, where)
    # torch is always installed, and only a package of the recipe can be held to its hashes.
    elif is_constraint and name != "torch" and not digests:
        yield about_package(VersionConstraint(dependency))
    elif origin and origin.kind == "path":
        if applies_usually:
            yield from path_claims(
                repository, Text.at(origin.address, where), build, digests=digests
            )
    else:
        yield about_package(Wanted(dependency, digests, build))


def path_claims(
    repository: Repository,
    written: Text,
    build: BuildSettings | None = None,
    *,
    digests: tuple[str, ...] = (),
) -> Iterator[Claim]:
    """Yield the claims of a project or a wheel in the repository, as in `./ops[train]`."""
    path, _, extras = written.partition("[")
    where = written.where
    from_root = name_beside("", path)
    for place in (from_root, name_beside(where.file, path)):
        if repository.is_installable(place):
            for extra in re.findall(r"[\w.-]+", extras):
                yield from _extra_claims(repository, place, extra, where)
            name = ITSELF if place == "." else _name_of_project(repository, place)
            dependency = Dependency(name, where, origin=Origin("path", Text.at(place, where)))
            yield about_package(Wanted(dependency, digests, build))
            return
    for submodule in empty_submodules(repository):
        if submodule.origin and f"{from_root}/".startswith(f"{submodule.folder}/"):
            subdir = from_root[len(submodule.folder) + 1 :] or None
            origin = replace(submodule.origin, subdir=subdir)
            dependency = Dependency(name_at(origin.address, subdir), where, origin=origin)
            yield about_package(Wanted(dependency, build=build))
            return
    if from_root != ".":  # the repository itself runs from where it is
        cause = f"{shown(written)} is no project in the folder"
        fix = "If it is a submodule, run `git submodule update --init`, then init --force."
        yield reported(gap(project_name(origins.name_in(from_root)), cause, where, fix))


def _name_of_project(repository: Repository, place: str) -> str:
    """Name a project as its pyproject.toml does, so that the index is not asked for that name."""
    with suppress(InputError):
        if name := read_pyproject(f"{place}/pyproject.toml", repository.read_if_there).name:
            return project_name(name)
    return project_name(origins.name_in(place))


def _missing_file_claim(written: Text, files_read: FilesRead) -> Claim:
    """Report a file that is not there, unless it is a misspelling of one that has been read."""
    meant = get_close_matches(written, files_read.names(), 1, cutoff=0.95)
    if meant:
        cause = f"took {meant[0]} for {written}, which is not there"
        return reported(changed(cause, written.where))
    return _unread_file_claim(written, "is not in the folder")


def _unread_file_claim(written: Text, why: str) -> Claim:
    public = redact(written)
    name = project_name(public) if re.search(r"[A-Za-z0-9]", public) else "list"
    fix = "Add the packages that it lists under `pip`."
    return reported(gap(name, f"{shown(public)} {why}", written.where, fix))


def _checked_digests(hashes: Sequence[str], where: Location) -> tuple[str, ...]:
    """Return the hashes in lower case. A damaged one is an error, since it protects nothing."""
    for digest in hashes:
        if not re.fullmatch(HASH, digest.lower()):
            cause = f"{shown(redact(digest))} is not a hash, so the package cannot be checked"
            raise EnvbuildError(cause, "Write it like --hash=sha256:8abb...", where)
    return tuple(digest.lower() for digest in hashes)


def _as_meant(dependency: Dependency, line: str, *, any_version: bool) -> Dependency:
    """Drop a version that does not count, and name a bare git address after its package."""
    origin = dependency.origin
    is_makers_build = origin is None or (origin.kind == "url" and is_public_host(origin.address))
    if any_version and is_makers_build:
        return replace(dependency, specifier="", origin=None)
    has_name = "egg=" in line or re.match(r"[\w.-]+(\[[^]]*\])? *@ *git\+", line)
    if origin and origin.kind == "git" and origins.is_address(line) and not has_name:
        return replace(dependency, name=name_at(origin.address, origin.subdir))
    return dependency


def _frozen_claims(name: str, folder: str, where: Location) -> Iterator[Claim]:
    """Tell what conda built from what the author built: `pip freeze` names a folder for both."""
    wheel = _WHEEL_NAME.search(folder)
    specifier = f"=={wheel['version']}" if wheel else ""
    if wheel and wheel["minor"]:
        yield Claim("python", StatedVersion(f"==3.{wheel['minor']}.*"), where)
    known = known_package(name)
    is_ready_made = not known.from_source if known else is_on_index(name)
    if is_ready_made or _CONDA_BUILD.search(folder):
        yield about_package(OnceInstalled(Dependency(name, where, specifier)))
    elif not is_supplied(name):
        yield Claim(name, BuiltLocally(specifier), where)


def _extra_claims(
    repository: Repository, folder: str, extra: str, where: Location
) -> Iterator[Claim]:
    """Yield the claims of what one extra of a project requires."""
    if re.fullmatch(FOR_DEVELOPMENT, extra):
        yield reported(left_out(f"the extra [{extra}]: it is for development", where))
        return
    lines = _requirements_of_extra(repository, folder, extra)
    if lines is None:
        cause, fix = f"the extra [{extra}] cannot be read", "Add its packages under `pip`."
        yield reported(gap(project_name(f"extra-{extra}"), cause, where, fix))
        return
    for line in lines:
        # One that names a folder could be this very project again.
        if not is_path(line) and "@ ." not in line:
            yield from requirement_claims(repository, Text.at(line, where))


def _requirements_of_extra(repository: Repository, folder: str, extra: str) -> Sequence[str] | None:
    """Return the extra's requirements, or None if no file of the project spells them out."""
    for file, read in _SETUP_FILE_READERS.items():
        with suppress(InputError):
            declared = read(posixpath.normpath(f"{folder}/{file}"), repository.read_if_there)
            if extra in declared.extras:
                return declared.extras[extra]
    return None
