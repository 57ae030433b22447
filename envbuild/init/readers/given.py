"""Read the file or the environment that `init --from` names."""

import re
from collections.abc import Iterator
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.init.claims import Claim, LockedVersion, OnceInstalled, StatedVersion, Wanted
from envbuild.init.observations import Observation
from envbuild.init.readers.files_read import FilesRead
from envbuild.init.readers.install_commands import script_claims
from envbuild.init.readers.locks import NAMED_AS_LOCK, lock_claims, pin_claims
from envbuild.init.readers.package_files import (
    conda_file_claims,
    manifest_claims,
    metadata_claims,
)
from envbuild.init.readers.requirements import file_claims
from envbuild.init.readers.shell_state import ShellState
from envbuild.init.repository import Repository
from envbuild.source.locks.formats import is_lock
from envbuild.source.locks.installed import read_environment

_FIX = "Give a lock, a freeze, a list of packages, or a conda environment's or a venv's folder."


def given_claims(repository: Repository, path: Path) -> list[Claim]:
    """Return the claims of the one source that the user chose. An unusable one is an error."""
    path = path.expanduser().resolve()
    root = repository.root.resolve()
    name = str(path.relative_to(root) if path.is_relative_to(root) else path)
    try:
        if path.is_dir():
            return list(pin_claims(repository, read_environment(path)))
        if not path.is_file():
            raise InputError("no such file or folder", _FIX, Location(str(path)))
        claims = list(_file_claims(repository, name))
    except OSError as error:
        where = Location(str(error.filename or path))
        raise InputError(f"cannot read it: {error.strerror}", "Check the path.", where) from None

    problems = [claim.value.finding for claim in claims if isinstance(claim.value, Observation)]
    about_packages = Wanted | OnceInstalled | LockedVersion | StatedVersion
    if not any(isinstance(claim.value, about_packages) for claim in claims):
        why = f": {problems[0].cause}" if problems else ""
        raise InputError(f"no package was found in this file{why}", _FIX, Location(str(path)))
    return claims


def _file_claims(repository: Repository, name: str) -> Iterator[Claim]:
    files_read = FilesRead.by(())
    basename = Path(name).name
    if re.fullmatch(NAMED_AS_LOCK, basename.lower()) or is_lock(repository.read(name)):
        yield files_read.add(name)
        yield from lock_claims(repository, name)
    elif basename in ("pyproject.toml", "setup.cfg"):
        yield from metadata_claims(repository, name, files_read)
    elif basename == "Pipfile" or basename.endswith(".toml"):
        yield files_read.add(name)
        yield from manifest_claims(repository, name)
    elif basename.endswith((".yml", ".yaml")):
        yield from conda_file_claims(repository, name, files_read)
    elif "dockerfile" in basename.lower() or basename.endswith(".sh"):
        yield from script_claims(name, ShellState(repository), files_read)
    elif not basename.endswith((".py", ".md", ".rst", ".json")):
        yield from file_claims(repository, name, files_read)
