"""Read a repository into claims.

A reader is a pure function. It gets the repository and the claims made so far, from which it learns
only which files and folders those name. It decides nothing: that is left to `init.merge`.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from envbuild.init.claims import Claim
from envbuild.init.merge.sources import set_aside
from envbuild.init.readers import (
    code,
    downloads,
    install_commands,
    locks,
    package_files,
    prose,
    standings,
    subprojects,
)
from envbuild.init.readers.given import given_claims
from envbuild.init.repository import Repository

Reader: TypeAlias = Callable[[Repository, Sequence[Claim]], Iterable[Claim]]

# From the surest source to the vaguest. Where two claims disagree, the earlier one wins.
LIST_READERS: tuple[Reader, ...] = (
    locks.read_locks,
    package_files.read_environment_files,
    package_files.read_requirements_files,
    package_files.read_project_metadata,
    install_commands.read_commands_of_documents,
    install_commands.read_install_scripts,
    prose.read_stated_versions,
    prose.read_plain_lists,
    standings.read_standings,
    package_files.read_linked_files,
)
CODE_READERS: tuple[Reader, ...] = (
    subprojects.read_empty_submodules,
    subprojects.read_setup_scripts,
    subprojects.read_cmake_modules,
    code.read_imports,
    code.read_started_programs,
    code.read_run_time_compiling,
    downloads.read_downloads,
)


def read_claims(repository: Repository, given: Path | None = None) -> list[Claim]:
    """Run every reader, in order. A `given` source takes the place of the repository's lists."""
    chosen = given_claims(repository, given) if given else None
    claims: list[Claim] = []
    for reader in LIST_READERS:
        claims += reader(repository, tuple(claims))
    if chosen is not None:
        claims = [*chosen, *set_aside(claims)]
    for reader in CODE_READERS:
        claims += reader(repository, tuple(claims))
    return claims
