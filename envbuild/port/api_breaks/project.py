"""Find, report and fix what newer releases of Python and its libraries break in a project.

`versions` maps names on pip's index, and "python", to the versions that are or will be installed.
Only the files' texts are held together. Each tree is let go once its file has been dealt with.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import InputError
from envbuild.core.events import warn
from envbuild.core.report import Finding, Severity
from envbuild.core.text import TextFile, read
from envbuild.port.api_breaks.fixes import FixPolicy, cause_of, fix_of, port_breaks
from envbuild.port.api_breaks.successors import write_successors
from envbuild.port.api_breaks.table import Break, releases, shipped_breaks
from envbuild.port.api_breaks.uses import candidate_rows, find_sites, without_redefined
from envbuild.port.changes import PortedFile, PortPlan
from envbuild.port.python import apply_edits
from envbuild.source.checkout import Checkout
from envbuild.source.draft import Draft
from envbuild.source.python.file import try_parse_python


@dataclass(frozen=True)
class BreakingUse:
    """This is one place that a release breaks, and that no `try` or version test guards."""

    # Relative to the folder, with forward slashes.
    file: str
    line: int
    name: str
    row: Break
    # Whether `plan_fixes` can fix it.
    is_fixable: bool

    @property
    def package(self) -> str:
        return self.row.package

    @property
    def since(self) -> str:
        return self.row.since

    @property
    def severity(self) -> Severity:
        """Return "error" if the line always fails, and "warning" if only with some inputs."""
        return self.row.severity

    def finding(self) -> Finding:
        """Describe the use, and how to fix it."""
        offer = " `envbuild port DIR --write` makes this edit." if self.is_fixable else ""
        return Finding(
            code="version-break",
            severity=self.severity,
            cause=cause_of(self.row, self.name),
            fix=fix_of(self.row) + offer,
            file=self.file,
            line=self.line,
            package=self.package,
        )


class _Suspect(NamedTuple):
    """This is a file that has the words of some rows of the table, and is not yet parsed."""

    name: str
    file: TextFile
    rows: list[Break]


def _suspects(project: Path | Checkout) -> Iterator[_Suspect]:
    """Yield the project's Python files that may use something that a release breaks."""
    checkout = project if isinstance(project, Checkout) else Checkout(project)
    top = checkout.root if checkout.root.is_dir() else checkout.root.parent
    files = []
    for path in checkout.files({".py"}):
        try:
            files.append(read(path))
        except InputError as error:
            warn(f"{path} was skipped: it {error.cause}")
    breaks = without_redefined(shipped_breaks(), (file.text for file in files))
    for file in files:
        rows = candidate_rows(file.text, file.path, top, breaks)
        if rows and file.is_wide:
            warn(f"{file.path} was skipped: it is in UTF-16 or UTF-32, which Python does not read")
        elif rows:
            yield _Suspect(file.path.relative_to(top).as_posix(), file, rows)


def find_uses(project: Path | Checkout) -> list[BreakingUse]:
    """Return every use that any release breaks. A file that does not parse has none."""
    uses = []
    for name, file, rows in _suspects(project):
        parsed = try_parse_python(file.text)
        if parsed is None:
            continue
        sites = find_sites(parsed, rows)
        without_risk = [site for site in sites if not site.row.risk]
        fixable = write_successors(parsed, without_risk, shipped_breaks()).fixed
        for site in sites:
            uses.append(BreakingUse(name, site.node.lineno, site.name, site.row, site in fixable))
    return list(dict.fromkeys(uses))


def findings(uses: Iterable[BreakingUse], versions: Mapping[str, str]) -> list[Finding]:
    """Report the uses that these versions break. A package that is not among them breaks none."""
    known = releases(versions)
    return [use.finding() for use in uses if use.row.applies(known)]


def plan_fixes(
    project: Path | Checkout, versions: Mapping[str, str], only: Collection[str] | None = None
) -> PortPlan:
    """Work out the edits for what these versions break, and no others. Nothing is written.

    `only` names the files that may be edited, relative to the folder.
    """
    policy = FixPolicy(releases(versions))
    ported = []
    for name, file, rows in _suspects(project):
        if only is not None and name not in only:
            continue
        if not any(row.applies(policy.versions) for row in rows):
            continue
        parsed = try_parse_python(file.text)
        if parsed is None:
            continue
        draft = Draft(file.text, file.newline)
        apply_edits(draft, port_breaks(draft, parsed, rows, policy))
        ported.append(PortedFile(name, file, draft))
    return PortPlan(tuple(ported))
