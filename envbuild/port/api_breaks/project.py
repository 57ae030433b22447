"""What newer releases of Python and its libraries break in a project: find, avoid, report, mend.

`versions` maps names on pip's index, and "python", to the versions that are or will be installed.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from envbuild.core.errors import InputError
from envbuild.core.events import warn
from envbuild.core.report import Finding, Severity
from envbuild.core.text import TextFile, read, unique, walk
from envbuild.port.api_breaks.fixes import cause_of, fix_of, port_breaks
from envbuild.port.api_breaks.names import mend
from envbuild.port.api_breaks.table import Break, releases, shipped_breaks
from envbuild.port.api_breaks.uses import find_sites, rows_for, without_redefined
from envbuild.port.changes import PortedFile, PortPlan
from envbuild.port.python import apply_edits
from envbuild.source.draft import Draft
from envbuild.source.python.text import Script


@dataclass(frozen=True)
class BreakingUse:
    """One place that a release breaks, and that no try or version test guards."""

    # Relative to the folder, with forward slashes.
    file: str
    line: int
    name: str
    row: Break
    # Whether plan_fixes can mend it.
    is_fixable: bool

    @property
    def package(self) -> str:
        return self.row.package

    @property
    def since(self) -> str:
        return self.row.since

    @property
    def severity(self) -> Severity:
        """An error fails whenever the line runs; a warning only with some files or launchers."""
        return self.row.severity

    @property
    def bound(self) -> str:
        """The requirement that avoids it, such as numpy<1.24."""
        return f"{self.package}<{self.since}"

    def finding(self) -> Finding:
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


def _python_files(folder: Path) -> Iterator[TextFile]:
    for path in unique(walk(folder, {".py"})):
        try:
            yield read(path)
        except InputError as error:
            warn(f"{path} was skipped: it {error.cause}")


def find_uses(folder: Path) -> list[BreakingUse]:
    """Every use in the folder's Python files. A file that does not parse has none."""
    top = folder if folder.is_dir() else folder.parent
    uses, files = [], list(_python_files(folder))
    breaks = without_redefined(shipped_breaks(), (file.text for file in files))
    for file in files:
        path, text = file.path, file.text
        if not (rows := rows_for(text, path, top, breaks)):
            continue
        try:
            script = Script(text)
        except SyntaxError:
            continue
        sites = find_sites(script, rows)
        _, mended = mend(script, [site for site in sites if not site.row.risk], shipped_breaks())
        name = path.relative_to(top).as_posix()
        uses += [
            BreakingUse(name, each.node.lineno, each.name, each.row, each in mended)
            for each in sites
        ]
    return list(dict.fromkeys(uses))


def upper_bounds(uses: Iterable[BreakingUse]) -> dict[str, BreakingUse]:
    """For each package, the use that the oldest release breaks. Its `bound` avoids them all."""
    bounds: dict[str, BreakingUse] = {}
    for use in sorted(uses, key=lambda use: Version(use.since)):
        bounds.setdefault(use.package, use)
    return bounds


def findings(uses: Iterable[BreakingUse], versions: Mapping[str, str]) -> list[Finding]:
    """The uses that these versions break. A package that is not among them breaks nothing."""
    known = releases(versions)
    return [use.finding() for use in uses if use.row.applies(known)]


def plan_fixes(
    folder: Path, versions: Mapping[str, str], only: Collection[str] | None = None
) -> PortPlan:
    """Work out the edits for what these versions break, and no others. Nothing is written.

    `only` names the files that may be edited, relative to the folder.
    The result has `changed`, `diff()` and `write()`, and `findings()` for what is left to do.
    """
    top = folder if folder.is_dir() else folder.parent
    known = releases(versions)
    ported, files = [], list(_python_files(folder))
    breaks = without_redefined(shipped_breaks(), (file.text for file in files))
    for file in files:
        name = file.path.relative_to(top).as_posix()
        if only is not None and name not in only:
            continue
        rows = rows_for(file.text, file.path, top, breaks)
        if not any(row.applies(known) for row in rows):
            continue
        try:
            script = Script(file.text)
        except SyntaxError:
            continue
        draft = Draft(file.text, file.newline)
        apply_edits(draft, port_breaks(draft, script, rows, known, eager=False))
        ported.append(PortedFile(name, file, draft))
    return PortPlan(tuple(ported))
