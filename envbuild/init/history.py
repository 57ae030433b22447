"""The paper's date: from its git history, or else from the torch that it names."""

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

# A late fix to a few files does not make the rest any younger.
_SHARE = 0.9
_LISTS = r"[\w.-]*(requirements?[\w.-]*\.txt|env[\w.-]*\.ya?ml)|pyproject\.toml"


@dataclass(frozen=True)
class Day:
    date: str
    why: str
    is_from_history: bool


class _Days(Record):
    torch: dict[str, str]


@cache
def _torch_days() -> dict[str, str]:
    return _Days.model_validate(read_document(Path(__file__).with_name("days.yaml"))[0]).torch


def git_says(folder: Path, *arguments: str) -> str:
    """Nothing if the folder has no history. Nothing that the folder's settings name is run."""
    if not shutil.which("git"):
        return ""
    variables = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    settings = ("-c", "log.showSignature=false", "-c", "core.quotePath=false")
    result = run_program(
        ["git", "-C", folder, *settings, *arguments],
        env=variables | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""},
    )
    return "" if result.returncode else result.stdout


def day_in_history(repository: Repository) -> Day | None:
    log = git_says(
        repository.root,
        "log",
        "--format=/%as",
        "--name-only",
        "--no-renames",
        "--relative",
        "--",
        ".",
    )
    changed: dict[str, str] = {}
    day = ""
    for line in log.splitlines():
        if re.fullmatch(r"/\d{4}-\d\d-\d\d", line):
            day = line[1:]
        elif line in repository.files:
            changed[line] = max(day, changed.get(line, ""))
    code = sorted(day for file, day in changed.items() if file.endswith(".py"))
    if not code:
        return None
    settled = code[int(len(code) * _SHARE)]
    lists = ((changed.get(file, ""), file) for file in repository.matching(_LISTS))
    day, file = max(lists, default=("", ""))
    if day > settled:
        return Day(day, f"the last change to {file}", is_from_history=True)
    return Day(settled, "nine tenths of the code is this old", is_from_history=True)


def day_of_torch(specifier: str) -> Day | None:
    """The last day on which the newest torch that the specifier allows was the newest."""
    for minor, day in _torch_days().items():
        if not overlap(specifier, f">={minor}"):
            return Day(day, f"no history; on this day torch {minor} came out", False)
    return None


def first_torch_after(day: Day) -> str | None:
    return next((minor for minor, date in _torch_days().items() if date > day.date), None)
