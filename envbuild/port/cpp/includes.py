"""Include the headers that old compilers and Thrust brought in by accident."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from envbuild.port.cpp.additions import needs
from envbuild.port.rules import IncludeRule
from envbuild.source.cpp.file import CppFile
from envbuild.source.cpp.include_graph import IncludeGraph
from envbuild.source.draft import Draft

_IN_A_LONGER_NAME = re.compile(r"(?<=[\w:])")


def port_includes(
    draft: Draft, code: CppFile, path: Path, project: IncludeGraph, rules: Sequence[IncludeRule]
) -> None:
    original = project.file(path)
    for rule in rules:
        if rule.clue not in code.text:
            continue
        first = next(_uses(original, rule), None)
        if first is None or project.has_included(path, first.start(), rule.suppliers):
            continue
        uses = list(_uses(code, rule))
        if not uses or not project.takes_cpp_headers(path):
            continue
        if any(project.supplies(path, name) for name in {use[0] for use in uses}):
            continue
        if edits := needs(code, [use.start() for use in uses], [rule.header], ""):
            draft.edit(edits)
            code = CppFile(draft.text)


def _uses(code: CppFile, rule: IncludeRule) -> Iterator[re.Match[str]]:
    found = rule.expression.finditer(code.mask)
    return (use for use in found if not _IN_A_LONGER_NAME.match(code.mask, use.start()))
