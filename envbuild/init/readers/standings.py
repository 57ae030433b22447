"""Read how the README speaks of each file that lists packages."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from envbuild.core.errors import Location
from envbuild.init.claims import Claim, FileRead, PackageSource, Standing, Trust
from envbuild.init.readers.documents import Topic, documents_of
from envbuild.init.repository import Repository

# The files from which tools make their locks.
_MANIFESTS = ("pyproject.toml", "pixi.toml", "Pipfile")


def read_standings(repository: Repository, earlier: Sequence[Claim]) -> Iterator[Claim]:
    """Claim a standing for each document, and for each file that was read as a main source."""
    documents = documents_of(repository)
    in_use, retired = [], []
    for document in documents:
        yield Claim(document.name, PackageSource(Standing.INSTRUCTED), Location(document.name))
        in_use += [line.text for line in document.lines if line.topic is not Topic.SIDE]
        retired.append(document.commented_out)
    words_in_use, retired_words = _file_names_in(in_use), _file_names_in(retired)

    locks = {claim.subject for claim in earlier if isinstance(claim.value, PackageSource)}
    files: dict[str, None] = {}
    for claim in earlier:
        if claim.trust is Trust.MAIN and not claim.location.file.endswith(".py"):
            is_file_read = isinstance(claim.value, FileRead)
            files.setdefault(claim.subject if is_file_read else claim.location.file)
    for document in documents:
        files.pop(document.name, None)

    for file in files:
        basename = posixpath.basename(file)
        if basename in words_in_use:
            standing = Standing.INSTRUCTED
        elif basename in retired_words:
            standing = Standing.RETIRED
        elif file in locks:
            standing = Standing.LOCK
        elif locks and file in _MANIFESTS:
            standing = Standing.MANIFEST
        else:
            standing = Standing.PRESENT
        yield Claim(file, PackageSource(standing), Location(file))


def _file_names_in(texts: Sequence[str]) -> set[str]:
    return {word.rstrip(".") for word in re.findall(r"[\w.-]+", "\n".join(texts))}
