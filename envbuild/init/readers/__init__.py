"""Read a repository into claims.

A reader is a pure function. It gets the repository and the claims made so far, from which it learns
only which files and folders those name. It decides nothing: that is left to `init.merge`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from envbuild.init.claims import Claim
from envbuild.init.readers import (
    code,
    downloads,
    install_commands,
    package_files,
    prose,
    standings,
    subprojects,
)
from envbuild.init.repository import Repository

Reader: TypeAlias = Callable[[Repository, Sequence[Claim]], Iterable[Claim]]

# From the surest source to the vaguest. Where two claims disagree, the earlier one wins.
READERS: tuple[Reader, ...] = (
    package_files.read_environment_files,
    package_files.read_requirements_files,
    package_files.read_project_metadata,
    package_files.report_lock_files,
    install_commands.read_commands_of_documents,
    install_commands.read_install_scripts,
    prose.read_stated_versions,
    prose.read_plain_lists,
    standings.read_standings,
    package_files.read_linked_files,
    subprojects.read_empty_submodules,
    subprojects.read_setup_scripts,
    subprojects.read_cmake_modules,
    code.read_imports,
    code.read_started_programs,
    code.read_run_time_compiling,
    downloads.read_downloads,
)


def read_claims(repository: Repository) -> list[Claim]:
    """Run every reader, in order."""
    claims: list[Claim] = []
    for reader in READERS:
        claims += reader(repository, tuple(claims))
    return claims
