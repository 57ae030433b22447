"""Find the git submodules that were never fetched, and where git would fetch them from."""

import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urljoin

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.init.history import git_output
from envbuild.init.repository import Repository
from envbuild.solve.recipe import origins
from envbuild.solve.recipe.origins import Origin
from envbuild.source.packaging.requirements_file import name_beside


@dataclass(frozen=True)
class EmptySubmodule:
    """A submodule whose folder holds nothing."""

    folder: str
    where: Location
    # Its repository at the recorded commit. An unpacked archive records none.
    origin: Origin | None


@lru_cache(maxsize=1)  # several readers ask
def empty_submodules(repository: Repository) -> list[EmptySubmodule]:
    """List the empty submodules of every .gitmodules file."""
    submodules = []
    for file in repository.matching(r"(.*/)?\.gitmodules"):
        for section in _sections(repository, file):
            if "path" not in section:
                continue
            folder = name_beside(file, section["path"])
            if not repository.checkout.entries(folder):
                origin = _recorded_origin(repository, folder, section.get("url"))
                submodules.append(EmptySubmodule(folder, section["path"].where, origin))
    return submodules


def _sections(repository: Repository, file: str) -> list[dict[str, Text]]:
    sections: list[dict[str, Text]] = [{}]
    for line in repository.lines(file):
        if line.startswith("["):
            sections.append({})
        elif setting := re.fullmatch(r"(\w+) *= *(.+)", line):
            sections[-1][setting[1]] = Text.at(setting[2].strip('"'), line.where)
    return sections


def _recorded_origin(repository: Repository, folder: str, url: Text | None) -> Origin | None:
    parent, name = posixpath.split(folder)
    listing = git_output(repository.root / parent, "ls-tree", "HEAD", "--", name)
    commit = re.match(r"160000 commit (\w+)", listing)
    if not (commit and url):
        return None
    if url.startswith(("./", "../")):  # it counts from the repository's own address
        url = Text.at(urljoin(f"{repository.remote}/", url), url.where)
    try:
        origin = origins.repository(url)
    except InputError:
        return None
    is_remote = "://" in origin.address or "@" in origin.address
    return Origin("git", origin.address, rev=commit[1]) if is_remote else None
