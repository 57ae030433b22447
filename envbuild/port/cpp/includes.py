"""Include the headers that old compilers and Thrust brought in by accident."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from envbuild.port.cpp.additions import add_dependencies
from envbuild.port.rules import IncludeRule
from envbuild.source.cpp.file import CppFile
from envbuild.source.cpp.include_graph import IncludeGraph
from envbuild.source.draft import Draft

_IN_A_LONGER_NAME = re.compile(r"(?<=[\w:])")


def add_missing_includes(
    draft: Draft, file: CppFile, path: Path, graph: IncludeGraph, rules: Sequence[IncludeRule]
) -> None:
    """Include each header whose names the file uses, unless something is sure to declare them.

    `file` is the draft's present text, which earlier rules may have edited.
    """
    for rule in rules:
        if rule.clue not in file.text or _is_declared(path, graph, rule):
            continue
        uses = list(_uses(file, rule))
        if not uses or not graph.takes_cpp_headers(path):
            continue
        names = {use[0] for use in uses}
        if any(graph.supplies(path, name) for name in names):
            continue
        if edits := add_dependencies(file, [use.start() for use in uses], [rule.header]):
            draft.edit(edits)
            file = CppFile(draft.text)


def _is_declared(path: Path, graph: IncludeGraph, rule: IncludeRule) -> bool:
    """Return whether the unedited file has a fitting header before its first use, or no use."""
    first_use = next(_uses(graph.file(path), rule), None)
    return first_use is None or graph.has_included(path, first_use.start(), rule.suppliers)


def _uses(file: CppFile, rule: IncludeRule) -> Iterator[re.Match[str]]:
    for use in rule.expression.finditer(file.mask):
        if not _IN_A_LONGER_NAME.match(file.mask, use.start()):
            yield use
