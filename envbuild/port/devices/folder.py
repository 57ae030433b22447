"""Scan a folder's scripts and notebooks, one at a time, and fix them if asked."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.text import TextFile, unique, walk
from envbuild.port.devices.edits import BUILT, edit_for
from envbuild.port.devices.files import LIMITS, ScannedFile, is_notebook, read_module, read_source
from envbuild.port.devices.model import CudaSite, DeviceEdit, Scan, ScanFinding
from envbuild.port.devices.neighbours import neighbours
from envbuild.port.devices.project import DeviceFacts
from envbuild.port.devices.rules import CODES, VISIBLE_DEVICES, may_need_cuda
from envbuild.port.devices.sites import SiteFinder
from envbuild.port.devices.visibility import Visibility
from envbuild.source.python.notebook import Notebook, Place
from envbuild.source.python.tree import parse

_IGNORE = re.compile(r"#.*envbuild: *ignore")
_WEAK = (
    f"`envbuild scan --fix` tests {BUILT} here, because {VISIBLE_DEVICES} may be set later."
    " Without a GPU, use a CPU build of torch."
)


def scan_folder(root: Path, *, fix: bool = False) -> Scan:
    if root.is_file() and root.suffix.lower() not in LIMITS:
        cause = "this is neither a .py file nor a notebook"
        raise InputError(cause, "Give one of those, or a folder.", Location(str(root)))
    limit = max(LIMITS.values())
    paths = unique(walk(root, LIMITS, limit=limit))
    scanned = {path.resolve() for path in paths}
    others = [
        path
        for path in unique(neighbours(root, LIMITS, limit=limit))
        if path.resolve() not in scanned
    ]
    project = DeviceFacts([*paths, *others])
    suspects = filter(_needs_closer_look, paths)
    findings = (finding for path in suspects for finding in _scan_file(path, project, fix))
    return Scan(files=len(paths), findings=tuple(findings))


def _needs_closer_look(path: Path) -> bool:
    try:
        text = read_source(path).text
    except InputError:
        return True
    return may_need_cuda(
        text.replace("\\n", "\n").replace('\\"', '"') if is_notebook(path) else text
    )


def _scan_file(path: Path, project: DeviceFacts, fix: bool) -> list[ScanFinding]:
    try:
        module = read_module(path)
        judged = list(_judge(module, project))
    except InputError as error:
        return [_not_scanned(path, f"it {error.cause}", error.fix)]
    except SyntaxError as error:
        return [_unparsed(path, error, error.lineno or 1, max((error.offset or 1) - 1, 0))]
    except RecursionError:
        return [_unparsed(path, SyntaxError("nested too deeply"), 1, 0)]
    file, notebook, tree = module.file, module.notebook, module.tree
    edits = [edit for _, edit in judged if isinstance(edit, DeviceEdit)]
    applied, obstacle = _apply(file, notebook, edits) if fix and edits else (set(), "")
    findings = [
        _unparsed(path, error, *place)
        for source, error, place in (notebook.broken if notebook else ())
        if may_need_cuda(source)
    ]
    for site, edit in judged:
        line, column = tree.start_of(site.node)
        line, column, place = notebook.place(line, column) if notebook else (line, column, None)
        fixable = isinstance(edit, DeviceEdit) and (not fix or edit in applied)
        findings.append(
            ScanFinding(
                code=site.code,
                severity=CODES[site.code][0],
                cause=site.cause,
                fix=_advice(edit) if fixable or isinstance(edit, str) else obstacle,
                file=str(path),
                line=line,
                column=column + 1,
                notebook=place,
                fixable=fixable,
                fixed=edit in applied,
            )
        )
    return sorted(findings, key=lambda finding: (finding.line, finding.column))


def _advice(edit: DeviceEdit | str) -> str:
    if isinstance(edit, str):
        return edit
    return _WEAK if edit.test.endswith(BUILT.partition(".")[2]) else ""


def _judge(
    module: ScannedFile, project: DeviceFacts
) -> Iterator[tuple[CudaSite, DeviceEdit | str]]:
    tree = module.tree
    visibility = Visibility(tree, set_elsewhere=project.sets_visible_devices_outside(module.path))
    for site in (*SiteFinder(tree).sites(), *visibility.sites()):
        if not _IGNORE.search(tree.lines[tree.start_of(site.node)[0] - 1]):
            yield site, edit_for(site, module, visibility, project)


def _apply(
    file: TextFile, notebook: Notebook | None, edits: Sequence[DeviceEdit]
) -> tuple[set[DeviceEdit], str]:
    """The edits that were written, and what to say of the others."""
    from envbuild.port.devices.rewrite import rewrite  # libcst is slow to import

    obstacle = "This could not be rewritten safely: choose the device by hand."
    code, applied = rewrite(notebook.code if notebook else file.text, edits)
    try:
        parse(code)
        if applied:
            file.write(notebook.with_code(code) if notebook else code)
    except SyntaxError:
        return set(), obstacle
    except OSError as error:
        return set(), f"The file cannot be written: {error.strerror}."
    return applied, obstacle


def _unparsed(
    path: Path, error: SyntaxError, line: int, column: int, place: Place | None = None
) -> ScanFinding:
    cause = f"this Python cannot parse it ({error.msg})"
    finding = _not_scanned(path, cause, "Mend it and scan again, or check it by hand.")
    return finding.model_copy(update={"line": line, "column": column + 1, "notebook": place})


def _not_scanned(path: Path, cause: str, fix: str) -> ScanFinding:
    return ScanFinding(
        code="not-scanned",
        severity=CODES["not-scanned"][0],
        cause=f"not scanned: {cause}",
        fix=fix,
        file=str(path),
        line=1,
    )
