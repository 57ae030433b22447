"""Port every file of a folder: work out all the changes first, then show or write them."""

import os
import posixpath
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from envbuild.core.report import Finding
from envbuild.core.text import MAX_BYTES, TextFile, read
from envbuild.port.api_breaks.fixes import FixPolicy
from envbuild.port.api_breaks.table import releases
from envbuild.port.changes import PortedFile, PortPlan
from envbuild.port.cpp.rewrite import port_cpp
from envbuild.port.python import PythonPorter
from envbuild.port.rules import load_rules, torch_release
from envbuild.source.checkout import Checkout
from envbuild.source.cpp.file import CppFile
from envbuild.source.cpp.include_graph import IncludeGraph
from envbuild.source.draft import Draft

_SOURCE_SUFFIXES = frozenset({".c", ".cc", ".cpp", ".cxx", ".c++", ".cu"})
_HEADER_SUFFIXES = frozenset({".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc"})
_CPP_SUFFIXES = _SOURCE_SUFFIXES | _HEADER_SUFFIXES
_WIDE_ENCODING = Finding(
    code="port-unreadable",
    severity="warning",
    cause="this file is in UTF-16 or UTF-32, which neither Python nor gcc reads",
    fix="Save it as UTF-8 and port again, if the build or the package uses it.",
)


def plan_port(
    project: Path | Checkout,
    torch: str,
    versions: Mapping[str, str] | None = None,
    *,
    trusts_checkpoints: bool = False,
) -> PortPlan:
    """Work out what moving a folder, or one file, to this torch would change. Nothing is written.

    `versions` are those of Python and other packages, where they are known.
    `trusts_checkpoints` allows the edit that turns off the safe default of `torch.load`.
    """
    checkout = project if isinstance(project, Checkout) else Checkout(project)
    is_folder = checkout.root.is_dir()
    top = checkout.root if is_folder else checkout.root.parent
    rules = load_rules(top, torch)
    policy = FixPolicy(
        releases(versions or {}) | {"torch": torch_release(torch)},
        covers_unknown_versions=True,
        takes_risks=trusts_checkpoints,
    )

    files = [read(path) for path in checkout.files(_CPP_SUFFIXES | {".py"})]
    cpp_files = {}
    python_texts = []
    for file in files:
        if file.path.suffix.lower() in _CPP_SUFFIXES:
            cpp_files[file.path] = CppFile(file.text)
        else:
            python_texts.append(file.text)
    included = _add_included_files(checkout, cpp_files)
    if is_folder:  # the headers of a single file are read, but not edited
        files += included
    graph = IncludeGraph(cpp_files)
    python_porter = PythonPorter(top, python_texts, rules, policy)

    ported = []
    for file in files:
        draft = Draft(file.text, file.newline)
        if file.is_wide:
            draft.flag(0, _WIDE_ENCODING)
        elif file.path in cpp_files:
            port_cpp(draft, file.path, graph, rules)
        else:
            python_porter.port(draft, file.path)
        ported.append(PortedFile(file.path.relative_to(top).as_posix(), file, draft))
    return PortPlan(tuple(ported))


def port_in_place(
    folder: Path, torch: str, versions: Mapping[str, str] | None = None
) -> list[Finding]:
    """Port a copy of a source, and return what needs a person, at the lines of the original."""
    # All of a copy gets built, and it has no repository to say which ignored files are tracked.
    plan = plan_port(Checkout(folder, obeys_git=False), torch, versions)
    plan.write()
    return plan.findings()


def _add_included_files(checkout: Checkout, cpp_files: dict[Path, CppFile]) -> list[TextFile]:
    """Add the other files that the C++ includes, whatever their suffix, and return them.

    A definition in `checks.tpp` counts as much as one in `checks.h`.
    """
    is_folder = checkout.root.is_dir()
    paths_by_name: dict[str, list[Path]] = defaultdict(list)
    if is_folder and cpp_files:
        for path in checkout.files(limit=sys.maxsize):  # with no limit, data sets raise no warning
            paths_by_name[path.name].append(path)

    added = []
    waiting = list(cpp_files)
    while waiting:
        includer = waiting.pop()
        for include in cpp_files[includer].includes:
            if is_folder:
                candidates = paths_by_name[posixpath.basename(include.header)]
            else:
                candidates = [Path(os.path.normpath(includer.parent / include.header))]
            for path in candidates:
                if path not in cpp_files and _may_be_header(path):
                    file = read(path)
                    added.append(file)
                    cpp_files[path] = CppFile(file.text)
                    waiting.append(path)
    return added


def _may_be_header(path: Path) -> bool:
    """Return whether a file is text. A name such as <vector> may also be a program's, or data's."""
    if path.suffix == ".py" or not os.path.isfile(path) or path.stat().st_size > MAX_BYTES:
        return False
    return b"\0" not in path.read_bytes()
