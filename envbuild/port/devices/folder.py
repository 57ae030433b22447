"""Scan a folder's scripts and notebooks, one at a time, and fix them if asked."""

import re
from collections.abc import Sequence
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.port.devices.edits import IS_BUILT, edit_for
from envbuild.port.devices.files import (
    SIZE_LIMITS,
    ScannedFile,
    is_notebook,
    read_scanned,
    read_source,
)
from envbuild.port.devices.model import CudaSite, DeviceEdit, Scan, ScanFinding
from envbuild.port.devices.names import resolve
from envbuild.port.devices.neighbours import neighbours
from envbuild.port.devices.project import DeviceFacts
from envbuild.port.devices.rewrite import rewrite
from envbuild.port.devices.rules import CODES, VISIBLE_DEVICES, may_need_cuda
from envbuild.port.devices.sharing import Sharing
from envbuild.port.devices.sites import SiteFinder
from envbuild.port.devices.visibility import Visibility
from envbuild.source.checkout import Checkout
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile, try_parse_python
from envbuild.source.python.notebook import FilePlace

_IGNORE_COMMENT = re.compile(r"#.*envbuild: *ignore")
_NOT_REWRITTEN = "This could not be rewritten safely: choose the device by hand."
_WEAK_TEST_ADVICE = (
    f"`envbuild scan --fix` tests {IS_BUILT} here, because {VISIBLE_DEVICES} may be set later."
    " Without a GPU, use a CPU build of torch."
)


def scan_folder(root: Path, *, fix: bool = False) -> Scan:
    """Find the code that needs CUDA in a folder or a single file. With `fix`, rewrite it."""
    if root.is_file() and root.suffix.lower() not in SIZE_LIMITS:
        cause = "this is neither a .py file nor a notebook"
        raise InputError(cause, "Give one of those, or a folder.", Location(str(root)))
    limit = max(SIZE_LIMITS.values())
    paths = Checkout(root).files(SIZE_LIMITS, limit=limit)
    by_real_path: dict[Path, Path] = {}
    for path in (*paths, *neighbours(root, SIZE_LIMITS, limit=limit)):
        by_real_path.setdefault(path.resolve(), path)
    project = DeviceFacts(list(by_real_path.values()))
    findings: list[ScanFinding] = []
    for path in paths:
        if _may_have_findings(path):
            findings += _scan_file(path, project, fix)
    return Scan(files=len(paths), findings=tuple(findings))


def _may_have_findings(path: Path) -> bool:
    """Return whether a file is worth parsing. One that cannot be read is a finding itself."""
    try:
        text = read_source(path).text
    except InputError:
        return True
    if is_notebook(path):
        text = text.replace("\\n", "\n").replace('\\"', '"')
    return may_need_cuda(text)


def _scan_file(path: Path, project: DeviceFacts, fix: bool) -> list[ScanFinding]:
    """Return one file's findings in the order of their places, after fixing them if asked."""
    try:
        scanned = read_scanned(path)
        remedies = _find_remedies(scanned, project)
    except InputError as error:
        return [_not_scanned(path, f"it {error.cause}", error.fix, FilePlace(1, 0))]
    except SyntaxError as error:
        column = max((error.offset or 1) - 1, 0)
        return [_not_parsed(path, error.msg, FilePlace(error.lineno or 1, column))]
    except RecursionError:
        return [_not_parsed(path, "nested too deeply", FilePlace(1, 0))]

    if fix:
        remedies = _without_broken_edits(scanned.python, remedies)
    edits = [remedy for _, remedy in remedies if isinstance(remedy, DeviceEdit)]
    failure = _write_edits(scanned, edits) if fix and edits else None
    findings = []
    for site, remedy in remedies:
        if failure and isinstance(remedy, DeviceEdit):
            remedy = failure
        findings.append(_finding(scanned, site, remedy, fix))
    broken_cells = scanned.notebook.broken_cells if scanned.notebook else []
    for cell in broken_cells:
        if may_need_cuda(cell.source):
            findings.append(_not_parsed(path, cell.problem, cell.place))
    return sorted(findings, key=lambda finding: (finding.line, finding.column))


def _find_remedies(
    scanned: ScannedFile, project: DeviceFacts
) -> list[tuple[CudaSite, DeviceEdit | str]]:
    """Return each site that is not marked to be ignored, with its edit or with advice."""
    file = scanned.python
    is_set_elsewhere = project.sets_visible_devices_outside(scanned.path)
    visibility = Visibility(file, is_set_elsewhere=is_set_elsewhere)
    sharing = Sharing(file, lambda: project.changes_in_place)
    remedies = []
    for site in (*SiteFinder(file).sites(), *visibility.sites()):
        line, _ = _where_to_point(file, site.node)
        if not _IGNORE_COMMENT.search(file.lines[line - 1]):
            remedies.append((site, edit_for(site, scanned, visibility, sharing, project)))
    return remedies


def _without_broken_edits(
    file: PythonFile, remedies: list[tuple[CudaSite, DeviceEdit | str]]
) -> list[tuple[CudaSite, DeviceEdit | str]]:
    """Put advice in place of each edit whose result is no Python, so that the others are made."""
    edits = [remedy for _, remedy in remedies if isinstance(remedy, DeviceEdit)]
    if not edits or try_parse_python(rewrite(file, edits)):
        return remedies
    broken = [edit for edit in edits if not try_parse_python(rewrite(file, [edit]))]
    return [(site, _NOT_REWRITTEN if remedy in broken else remedy) for site, remedy in remedies]


def _where_to_point(file: PythonFile, node: syntax.expr | syntax.stmt) -> tuple[int, int]:
    """Return a finding's line and column: for a method, its dot, not the start of a long chain."""
    match node:
        case syntax.Call(syntax.Attribute(attr=name) as method) if not resolve(file, method):
            method_range = file.source_range(method)
            return method_range.end_line, max(method_range.end_column - len(name) - 1, 0)
    node_range = file.source_range(node)
    return node_range.line, node_range.column


def _write_edits(scanned: ScannedFile, edits: Sequence[DeviceEdit]) -> str | None:
    """Rewrite a file. If that fails, leave it as it is, and return advice for a person."""
    code = rewrite(scanned.python, edits)
    try:
        PythonFile(code)
        scanned.write(code)
    except SyntaxError:
        return _NOT_REWRITTEN
    except OSError as error:
        return f"The file cannot be written: {error.strerror}."
    return None


def _finding(
    scanned: ScannedFile, site: CudaSite, remedy: DeviceEdit | str, fix: bool
) -> ScanFinding:
    """Describe a site, with its advice or its edit. With `fix`, that edit has been written."""
    if isinstance(remedy, str):
        fixable, advice = False, remedy
    else:
        fixable, advice = True, _WEAK_TEST_ADVICE if remedy.has_weak_test else ""
    line, column = _where_to_point(scanned.python, site.node)
    place = scanned.notebook.place(line, column) if scanned.notebook else FilePlace(line, column)
    return ScanFinding(
        code=site.code,
        severity=CODES[site.code].severity,
        cause=site.cause,
        fix=advice,
        file=str(scanned.path),
        line=place.line,
        column=place.column + 1,
        notebook=place.in_notebook,
        fixable=fixable,
        fixed=fixable and fix,
    )


def _not_parsed(path: Path, problem: str, place: FilePlace) -> ScanFinding:
    cause = f"this Python cannot parse it ({problem})"
    return _not_scanned(path, cause, "Mend it and scan again, or check it by hand.", place)


def _not_scanned(path: Path, cause: str, fix: str, place: FilePlace) -> ScanFinding:
    return ScanFinding(
        code="not-scanned",
        severity=CODES["not-scanned"].severity,
        cause=f"not scanned: {cause}",
        fix=fix,
        file=str(path),
        line=place.line,
        column=place.column + 1,
        notebook=place.in_notebook,
    )
