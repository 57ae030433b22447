"""Turn a solver's error output into typed fields. No other code reads a solver's wording."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from envbuild.store.uv import Unresolved

# A package's name counts only where the sentence shows it to be one, because ordinary words
# such as `requests` are packages too.
_BLAMED = re.compile(
    r"(?<![\w.-])([\w.-]+)(?:\[\S*\]|\{[^}]*\})?(?: ?[<>=!~]=?\*?[\d*]|`| was not| does not)"
    r"|(?:you require|versions? of|and) ([\w.-]+?)[,.]?(?![\w.-])"
    r"|(?:package|needed by|provides requested) ([\w.-]+?)(?:-\d[\w.+]*-\w+)?(?![\w.-])"
)
_NOT_FOUND = re.compile(r"[ `]([\w.-]+)`? was not found")
_LOOKED_UP = re.compile(r"\b([a-z0-9][a-z0-9-]*)(?:\[\S*\])?(?:\s+was\s+not\s+found|[<>=!~]=?\d)")
_UNLISTED = re.compile(r"no versions of ([a-z0-9][a-z0-9-]*)")
_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+)==([^`]+)`")


class NameAndVersion(NamedTuple):
    """This identifies one release of a package."""

    name: str
    version: str


@dataclass(frozen=True)
class SolverReport:
    """These are the packages that a solver named when it gave up."""

    # All that may take part in the conflict. A few ordinary words can be among them.
    blamed: frozenset[str] = frozenset()
    # Those that no index or channel has at all.
    not_found: frozenset[str] = frozenset()
    # Those that uv certainly looked up on an index.
    looked_up: frozenset[str] = frozenset()
    # Those whose page on the index lists no files, as happens with a login page.
    unlisted: frozenset[str] = frozenset()
    # The sdist at which uv stopped, because it would have had to run its setup.py.
    failed_build: NameAndVersion | None = None


class SolverFailure(Unresolved):
    """A solver found no answer, and `report` says which packages it named."""

    def __init__(self, cause: str, fix: str, report: SolverReport) -> None:
        super().__init__(cause, fix)
        self.report = report


def read_solver_output(output: str) -> SolverReport:
    """Read the error output of uv or of micromamba."""
    blamed: set[str] = set()
    for groups in _BLAMED.findall(output):
        blamed.update(name for name in groups if name)
    failed_build = _FAILED_BUILD.search(output)
    return SolverReport(
        blamed=frozenset(blamed),
        not_found=frozenset(_NOT_FOUND.findall(output)),
        looked_up=frozenset(_LOOKED_UP.findall(output)),
        unlisted=frozenset(_UNLISTED.findall(output)),
        failed_build=NameAndVersion(*failed_build.groups()) if failed_build else None,
    )
