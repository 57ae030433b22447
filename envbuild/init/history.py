"""Find the paper's date: from its git history, or else from the torch that it names."""

import os
import re
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envbuild.core.document import read_document
from envbuild.core.processes import run_program
from envbuild.core.report import Record
from envbuild.init.repository import Repository
from envbuild.knowledge.compat.versions import overlap

# The date is that by which this share of the Python files had their last change, because a late
# fix to a few files does not make the rest any younger.
_SETTLED_SHARE = 0.9
_PACKAGE_LISTS = r"[\w.-]*(requirements?[\w.-]*\.txt|env[\w.-]*\.ya?ml)|pyproject\.toml"


@dataclass(frozen=True)
class PaperDate:
    """The day whose releases the recipe prefers, as YYYY-MM-DD."""

    date: str
    # The comment beside `as_of`.
    why: str
    is_from_history: bool


class _ReleaseDates(Record):
    torch: dict[str, str]


@cache
def _torch_release_dates() -> dict[str, str]:
    """Map each minor version of torch to the day on which it came out, oldest first."""
    document, _ = read_document(Path(__file__).with_name("days.yaml"))
    return _ReleaseDates.model_validate(document).torch


def git_output(folder: Path, *arguments: str) -> str:
    """Run git in a folder and return its output, or "" if there is no git or no history.

    git is kept from running any program that the folder's own settings name, and from fetching.
    """
    if not shutil.which("git"):
        return ""
    variables = dict(os.environ, GIT_NO_LAZY_FETCH="1", GIT_ALLOW_PROTOCOL="")
    for name in ("GIT_DIR", "GIT_WORK_TREE"):
        variables.pop(name, None)
    settings = ("-c", "log.showSignature=false", "-c", "core.quotePath=false")
    result = run_program(["git", "-C", folder, *settings, *arguments], env=variables)
    return "" if result.returncode else result.stdout


def date_in_history(repository: Repository) -> PaperDate | None:
    """Return the day on which the code settled, or that of a later change to its requirements."""
    last_changes = _last_changes(repository)
    code_dates = sorted(date for file, date in last_changes.items() if file.endswith(".py"))
    if not code_dates:
        return None
    settled = code_dates[int(len(code_dates) * _SETTLED_SHARE)]
    lists = [(last_changes.get(file, ""), file) for file in repository.matching(_PACKAGE_LISTS)]
    date, file = max(lists, default=("", ""))
    if date > settled:
        return PaperDate(date, f"the last change to {file}", is_from_history=True)
    return PaperDate(settled, "nine tenths of the code is this old", is_from_history=True)


def _last_changes(repository: Repository) -> dict[str, str]:
    """Map each file to the date of its last commit."""
    # No file's name starts with a slash, so that marks the dates.
    options = ("--format=/%as", "--name-only", "--no-renames", "--relative")
    last_changes: dict[str, str] = {}
    date = ""
    for line in git_output(repository.root, "log", *options, "--", ".").splitlines():
        if re.fullmatch(r"/\d{4}-\d\d-\d\d", line):
            date = line[1:]
        elif line in repository.files:
            last_changes[line] = max(date, last_changes.get(line, ""))
    return last_changes


def date_of_torch(specifier: str) -> PaperDate | None:
    """Return the day on which the first torch came out that is too new for the specifier."""
    for minor, date in _torch_release_dates().items():
        if not overlap(specifier, f">={minor}"):
            why = f"no history; on this day torch {minor} came out"
            return PaperDate(date, why, is_from_history=False)
    return None


def first_torch_after(day: PaperDate) -> str | None:
    """Return the first minor version of torch that the authors cannot have had."""
    for minor, date in _torch_release_dates().items():
        if date > day.date:
            return minor
    return None
