"""Add the headers and helper functions that ported code needs, under the conditions of its use."""

from collections.abc import Sequence
from itertools import takewhile

from envbuild.source.cpp.file import Conditions, CppFile, Directive
from envbuild.source.draft import Edit


def is_included(code: CppFile, header: str, offset: int, conditions: Conditions) -> bool:
    return any(
        include.header == header
        and include.directive.start < offset
        and _holds(include.directive, conditions)
        for include in code.includes
    )


def needs(code: CppFile, uses: Sequence[int], headers: Sequence[str], helper: str) -> list[Edit]:
    """The insertion that gives `headers` and `helper` to the code at the offsets `uses`."""
    first = min(uses)
    levels = zip(*(code.conditions(use) for use in uses), strict=False)
    conditions = tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
    anchor = _anchor(code, uses, conditions)
    lines = [
        f"#include <{name}>" for name in headers if not is_included(code, name, first, conditions)
    ]
    if helper and helper.partition("\n")[0] not in code.text:
        lines += ["", helper.rstrip()]
    if not lines:
        return []
    # A build without CUDA must not meet a CUDA header that only guarded code needs.
    unmet = conditions[len(anchor.conditions) if anchor else 0 :]
    block = "\n".join(
        [*(line for chain in unmet for line in chain), *lines, *["#endif"] * len(unmet)]
    )
    return [Edit(anchor.end, anchor.end, f"\n{block}") if anchor else Edit(0, 0, f"{block}\n")]


def _holds(directive: Directive, conditions: Conditions) -> bool:
    return directive.conditions == conditions[: len(directive.conditions)]


def _anchor(code: CppFile, uses: Sequence[int], conditions: Conditions) -> Directive | None:
    """What to insert after: at file scope, before the first use, an #include if possible."""
    first = min(uses)
    # A macro may be defined outside the condition under which it is used.
    only_macros = all(code.directive_at(use) for use in uses)
    cuda = {each.directive for each in code.includes if only_macros and "cuda" in each.header}
    return max(
        (
            directive
            for directive in code.directives
            if directive.end < first
            and code.opener(directive.end) is None
            and (_holds(directive, conditions) or directive in cuda)
            # Not between the two lines of an include guard.
            and directive.keyword != "ifndef"
        ),
        key=lambda each: (each.keyword == "include", len(each.conditions), each.start),
        default=None,
    )
