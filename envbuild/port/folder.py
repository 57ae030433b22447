"""Port every file of a folder: work out all the changes first, then show or write them."""

from collections.abc import Mapping
from pathlib import Path

from envbuild.core.report import Finding
from envbuild.core.text import read, unique, walk
from envbuild.port.break_rows import Break, releases, shipped_breaks
from envbuild.port.changes import Port, PortedFile
from envbuild.port.cpp import port_cpp
from envbuild.port.cpp_project import Project
from envbuild.port.cpp_text import Code
from envbuild.port.draft import Draft
from envbuild.port.python import port_python
from envbuild.port.python_uses import rows_for
from envbuild.port.python_variables import variables_read
from envbuild.port.rules import load_rules, torch_release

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


def plan_port(
    root: Path, torch: str, versions: Mapping[str, str] | None = None, *, is_shown: bool = True
) -> Port:
    """What moving a folder, or one file, to this torch would change. Nothing is written.

    `versions` are those of Python and other packages, where they are known. Unless the diff
    `is_shown` to a person, a row whose edit has a risk is left out.
    """
    folder = root if root.is_dir() else root.parent
    rules = load_rules(folder, torch)
    known = releases(versions or {}) | {"torch": torch_release(torch)}
    breaks = [Break(**rule.model_dump()) for rule in rules.names]
    breaks += [row for row in shipped_breaks() if is_shown or not row.risk]
    files = [read(path) for path in unique(walk(root, _CPP | {".py"}))]
    code = {file.path: Code(file.text) for file in files if file.path.suffix.lower() in _CPP}
    project = Project(code)
    scripts = [file.text for file in files if file.path not in code]
    variables = variables_read(rules.variables, scripts)
    ported = []
    for file in files:
        draft = Draft(file.text, file.newline)
        if file.path in code:
            port_cpp(draft, code[file.path], file.path, project, rules)
        else:
            rows = rows_for(file.text, file.path, folder, breaks)
            port_python(draft, file.path, rules, variables, rows, known)
        ported.append(PortedFile(file.path.relative_to(folder).as_posix(), file, draft))
    return Port(tuple(ported))


def port_in_place(folder: Path, torch: str) -> list[Finding]:
    """Port a copy of a source. Gives what needs a person, at the lines of the original."""
    port = plan_port(folder, torch, is_shown=False)
    port.write()
    return port.findings()
