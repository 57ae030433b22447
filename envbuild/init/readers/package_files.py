"""Read the files that list packages: environment.yml, requirements.txt and the setup files."""

from collections.abc import Iterator, Sequence

from envbuild.core.document import Fields, Items, Text, read_document
from envbuild.core.errors import InputError, Location
from envbuild.init.claims import Claim, OwnName, Trust, reported, with_trust
from envbuild.init.naming import project_name
from envbuild.init.observations import left_out, not_placed
from envbuild.init.readers.conda import conda_claims
from envbuild.init.readers.documents import documents_of
from envbuild.init.readers.files_read import FilesRead
from envbuild.init.readers.requirements import (
    FOR_DEVELOPMENT,
    file_claims,
    line_claims,
    option_claims,
    requirement_claims,
)
from envbuild.init.readers.versions import version_claim
from envbuild.init.repository import Repository
from envbuild.source.packaging.declarations import Declarations
from envbuild.source.packaging.manifests import read_manifest
from envbuild.source.packaging.pyproject import read_pyproject
from envbuild.source.packaging.setup_cfg import read_setup_cfg

_ENVIRONMENT_FILE = r"[\w.-]*(env|conda)[\w.-]*\.ya?ml"
_REQUIREMENTS_FILE = r"[\w.-]*requirements?[\w.-]*\.txt"


def read_environment_files(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read conda's environment files at the root and in `envs`."""
    files_read = FilesRead.by(earlier)
    for name in _files_like(repository, rf"(envs?/)?{_ENVIRONMENT_FILE}"):
        yield from _environment_claims(repository, name, files_read)


def read_requirements_files(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read pip's requirements files at the root and in `requirements`, except for development."""
    files_read = FilesRead.by(earlier)
    for_development = set(repository.matching(FOR_DEVELOPMENT))
    for name in _files_like(repository, rf"{_REQUIREMENTS_FILE}|requirements/[\w.-]+\.txt"):
        if name not in for_development:
            yield from file_claims(repository, name, files_read)


def read_project_metadata(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read the root's pixi.toml, Pipfile, pyproject.toml and setup.cfg."""
    files_read = FilesRead.by(earlier)
    for name in ("pixi.toml", "Pipfile"):
        if name in repository.files:
            yield files_read.add(name)
            yield from manifest_claims(repository, name)
    for name in ("pyproject.toml", "setup.cfg"):
        if name in repository.files and name not in files_read:
            yield from metadata_claims(repository, name, files_read)


def metadata_claims(repository: Repository, name: str, files_read: FilesRead) -> Iterator[Claim]:
    """Yield the claims of a pyproject.toml or a setup.cfg."""
    yield files_read.add(name)
    read = read_pyproject if name.endswith(".toml") else read_setup_cfg
    content = repository.read(name)  # `--from` may name a file outside the repository
    try:
        declared = read(
            name, lambda file: content if file == name else repository.read_if_there(file)
        )
    except InputError as error:
        yield skipped_file_claim(name, error)
        return
    yield from _declared_claims(repository, declared, files_read)
    if name.endswith(".toml"):
        yield from manifest_claims(repository, name)


def manifest_claims(repository: Repository, name: str) -> Iterator[Claim]:
    """Yield the claims of pixi's tables, or of a Pipfile."""
    try:
        manifest = read_manifest(name, repository.read(name))
    except InputError as error:
        yield skipped_file_claim(name, error)
        return
    yield from conda_claims(manifest.conda)
    for line in manifest.pip:
        yield from requirement_claims(repository, line)
    for index in manifest.indexes:
        yield from option_claims(repository, "--extra-index-url", index, FilesRead.by(()))


def read_linked_files(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Read the lists that documents only link to, and report the requirements files left unread."""
    files_read = FilesRead.by(earlier)
    linked: set[str] = set()
    for document in documents_of(repository):
        linked.update(document.links)

    for name in repository.matching(rf"(.*/)?({_ENVIRONMENT_FILE}|{_REQUIREMENTS_FILE})"):
        is_for_pip = name.endswith(".txt")
        if name in linked and name not in files_read:
            read = file_claims if is_for_pip else _environment_claims
            yield from with_trust(read(repository, name, FilesRead.by(())), Trust.LINKED)
        elif is_for_pip and name not in files_read.at(Trust.OPTIONAL):
            cause = "this list: it is for development, or for a part of the project"
            yield reported(left_out(cause, Location(name)))


def conda_file_claims(repository: Repository, name: str, files_read: FilesRead) -> Iterator[Claim]:
    """Yield the claims of a file that conda is given: an environment, or a plain list."""
    if name.endswith((".yml", ".yaml")):
        yield from _environment_claims(repository, name, files_read)
    elif name not in files_read:
        yield files_read.add(name)
        yield from conda_claims(repository.lines(name))


def _files_like(repository: Repository, pattern: str) -> list[str]:
    """List the files that match, but not envbuild's own. The shortest name is the most general."""
    names = [name for name in repository.matching(pattern) if not name.startswith("envbuild.")]
    return sorted(names, key=len)


def skipped_file_claim(name: str, error: InputError) -> Claim:
    """Report a file that cannot be parsed."""
    where = Location(name, error.where.line if error.where else None)
    return reported(not_placed(f"the file was skipped: {error.cause}", where, error.fix))


def _environment_claims(
    repository: Repository, name: str, files_read: FilesRead
) -> Iterator[Claim]:
    """Yield the claims of an environment.yml: its conda packages, and then its `pip` section."""
    if name in files_read:
        return
    yield files_read.add(name)
    try:
        document, _ = read_document(repository.root / name)
    except InputError as error:
        yield skipped_file_claim(name, error)
        return
    dependencies = document.get(Text("dependencies")) if isinstance(document, Fields) else None
    if not isinstance(dependencies, Items):
        return

    def lines_in(items: Items) -> list[Text]:
        texts = [item for item in items if isinstance(item, Text)]
        return [Text.at(text, Location(name, text.where.line)) for text in texts]

    yield from conda_claims(lines_in(dependencies))
    for item in dependencies:
        for_pip = item.get(Text("pip")) if isinstance(item, Fields) else None
        if isinstance(for_pip, Items):
            for line in lines_in(for_pip):
                yield from line_claims(repository, line, files_read)


def _declared_claims(
    repository: Repository, declared: Declarations, files_read: FilesRead
) -> Iterator[Claim]:
    if declared.name:
        yield Claim(project_name(declared.name), OwnName(), declared.name.where)
    if declared.python_requires:
        yield version_claim("python", declared.python_requires)
    for line in (*declared.requires, *declared.tool_requires):
        yield from requirement_claims(repository, line)
    for line in declared.constraints:
        yield from requirement_claims(repository, line, is_constraint=True)
    for option, address in declared.indexes:
        yield from option_claims(repository, option, address, files_read)
