"""Port every file of a folder: work out all the changes first, then show or write them."""

import os
import posixpath
import sys
from collections.abc import Mapping
from pathlib import Path

from envbuild.core.report import Finding
from envbuild.core.text import MAX_BYTES, TextFile, read, unique, walk
from envbuild.port.api_breaks.table import Break, releases, shipped_breaks
from envbuild.port.api_breaks.uses import rows_for, without_redefined
from envbuild.port.changes import PortedFile, PortPlan
from envbuild.port.cpp.rewrite import port_cpp
from envbuild.port.python import port_python
from envbuild.port.rules import load_rules, torch_release
from envbuild.port.setup_py.variables import variables_read
from envbuild.source.cpp.file import CppFile
from envbuild.source.cpp.include_graph import IncludeGraph
from envbuild.source.draft import Draft

_CPP = frozenset(
    {
        ".c",
        ".cc",
        ".cpp",
        ".cxx",
        ".c++",
        ".cu",
        ".cuh",
        ".h",
        ".hh",
        ".hpp",
        ".hxx",
        ".inl",
        ".inc",
    }
)


def _included_files(root: Path, code: dict[Path, CppFile]) -> list[TextFile]:
    """Read the other files that the code includes, whatever their suffix, and add them to `code`.

    A definition in `checks.tpp` counts as much as one in `checks.h`.
    """
    by_name: dict[str, list[Path]] = {}
    if root.is_dir() and code:
        for path in unique(walk(root, limit=sys.maxsize)):
            by_name.setdefault(path.name, []).append(path)
    found = []
    waiting = list(code)
    while waiting:
        includer = waiting.pop()
        for include in code[includer].includes:
            candidates = by_name.get(posixpath.basename(include.header), [])
            if not root.is_dir():
                candidates = [Path(os.path.normpath(includer.parent / include.header))]
            for path in candidates:
                if path in code or path.suffix == ".py" or not os.path.isfile(path):
                    continue
                # A name with no suffix, such as <vector>, may also be that of a program or of data.
                if path.stat().st_size > MAX_BYTES or b"\0" in path.read_bytes():
                    continue
                found.append(read(path))
                code[path] = CppFile(found[-1].text)
                waiting.append(path)
    return found


def plan_port(
    root: Path,
    torch: str,
    versions: Mapping[str, str] | None = None,
    *,
    trusts_checkpoints: bool = False,
) -> PortPlan:
    """Work out what moving a folder, or one file, to this torch would change. Nothing is written.

    `versions` are those of Python and other packages, where they are known.
    `trusts_checkpoints` allows the edit that turns off the safe default of `torch.load`.
    """
    folder = root if root.is_dir() else root.parent
    rules = load_rules(folder, torch)
    known = releases(versions or {}) | {"torch": torch_release(torch)}
    breaks = [Break(**rule.model_dump()) for rule in rules.names]
    breaks += shipped_breaks()
    files = [read(path) for path in unique(walk(root, _CPP | {".py"}))]
    code = {file.path: CppFile(file.text) for file in files if file.path.suffix.lower() in _CPP}
    included = _included_files(root, code)
    if root.is_dir():
        files += included
    project = IncludeGraph(code)
    scripts = [file.text for file in files if file.path not in code]
    variables = variables_read(rules.variables, scripts)
    breaks = without_redefined(breaks, scripts)
    ported = []
    for file in files:
        draft = Draft(file.text, file.newline)
        if file.path in code:
            port_cpp(draft, file.path, project, rules)
        else:
            rows = rows_for(file.text, file.path, folder, breaks)
            port_python(
                draft,
                file.path,
                rules,
                variables,
                rows,
                known,
                trusts_checkpoints=trusts_checkpoints,
            )
        ported.append(PortedFile(file.path.relative_to(folder).as_posix(), file, draft))
    return PortPlan(tuple(ported))


def port_in_place(
    folder: Path, torch: str, versions: Mapping[str, str] | None = None
) -> list[Finding]:
    """Port a copy of a source, and return what needs a person, at the lines of the original."""
    port = plan_port(folder, torch, versions)
    port.write()
    return port.findings()
