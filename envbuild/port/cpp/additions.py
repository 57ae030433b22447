"""Add the headers and helper functions that ported code needs, under the conditions of its use."""

from collections.abc import Sequence

from envbuild.source.cpp.file import Conditions, CppFile, Directive
from envbuild.source.draft import Edit


def is_included(file: CppFile, header: str, offset: int, conditions: Conditions) -> bool:
    """Return whether `header` is included before `offset` whenever `conditions` hold."""
    for include in file.includes:
        is_earlier = include.header == header and include.directive.start < offset
        if is_earlier and _is_active(include.directive, conditions):
            return True
    return False


def add_dependencies(
    file: CppFile, uses: Sequence[int], headers: Sequence[str], helper: str = ""
) -> list[Edit]:
    """Return the insertion that gives `headers` and `helper` to the code at the offsets `uses`.

    `helper` is C++ code. What the file has already is not added again.
    """
    conditions = _shared_conditions(file, uses)
    lines = []
    for header in headers:
        if not is_included(file, header, min(uses), conditions):
            lines.append(f"#include <{header}>")
    helper_first_line = helper.partition("\n")[0]
    if helper and helper_first_line not in file.text:
        lines += ["", helper.rstrip()]
    if not lines:
        return []

    anchor = _choose_anchor(file, uses, conditions)
    if anchor is None:
        return [Edit(0, 0, _under_conditions(lines, conditions) + "\n")]
    # A build without CUDA must not meet a CUDA header that only guarded code needs.
    block = _under_conditions(lines, conditions[len(anchor.conditions) :])
    return [Edit(anchor.end, anchor.end, "\n" + block)]


def _is_active(directive: Directive, conditions: Conditions) -> bool:
    """Return whether the preprocessor reads `directive` whenever `conditions` hold."""
    return directive.conditions == conditions[: len(directive.conditions)]


def _shared_conditions(file: CppFile, uses: Sequence[int]) -> Conditions:
    """Return the outer conditionals that enclose all the uses."""
    shared = []
    for conditionals in zip(*(file.conditions(use) for use in uses), strict=False):
        if len(set(conditionals)) > 1:
            break
        shared.append(conditionals[0])
    return tuple(shared)


def _under_conditions(lines: list[str], conditions: Conditions) -> str:
    """Join lines of code, inside a copy of these conditionals."""
    block: list[str] = []
    for conditional in conditions:
        block += conditional
    block += lines
    block += ["#endif" for _ in conditions]
    return "\n".join(block)


def _choose_anchor(file: CppFile, uses: Sequence[int], conditions: Conditions) -> Directive | None:
    """Return the directive to insert after, or None for the top of the file.

    It is at file scope and before the first use. An `#include` is best, then the directive that
    shares most conditions with the uses, then the latest.
    """
    # A macro may be defined outside the condition under which it is used. Its headers then belong
    # with the file's other CUDA headers, whatever their condition.
    cuda_includes = set()
    if all(file.directive_at(use) for use in uses):
        cuda_includes = {include.directive for include in file.includes if "cuda" in include.header}

    first_use = min(uses)
    candidates = []
    for directive in file.directives:
        if directive.end >= first_use or file.is_nested(directive):
            continue
        if directive.keyword == "ifndef":  # not between the two lines of an include guard
            continue
        if _is_active(directive, conditions) or directive in cuda_includes:
            candidates.append(directive)

    def preference(directive: Directive) -> tuple[bool, int, int]:
        return directive.keyword == "include", len(directive.conditions), directive.start

    return max(candidates, key=preference, default=None)
