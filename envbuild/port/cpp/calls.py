"""Rewrite a C++ call by a rule such as `THAssert(ok)` to `TORCH_CHECK($ok)`.

Only the text between the arguments is replaced. The arguments that stay are not touched, so they
keep their layout, and calls inside them can be rewritten in the same round.
"""

import re

from envbuild.port.rules import PLACEHOLDER, CppRule
from envbuild.source.cpp.file import CppFile
from envbuild.source.draft import Edit, OffsetRange

_SEMICOLON = re.compile(r"\s*;")
_SPACES = re.compile(r"\s+")
# What a body may follow: `if (...)`, a statement, `else`, `do`, a macro's name or a label.
# A label's colon is one with no `?` before it in the statement, and a cast to void is no `if`.
_BEFORE_BODY = re.compile(
    r"(?:(?<!\(void)\)|[;{}]|\belse|\bdo|#\s*define\s+\w+|(?:^|[;{}])[^;{}?]*(?<!:):)\Z"
)


def rewrite_call(file: CppFile, callee: re.Match[str], rule: CppRule) -> list[Edit]:
    """Return the edits for the call of the function that `callee` matched; none if unsafe."""
    assert rule.to is not None
    start = callee.start()
    opener = file.mask.index("(", callee.end())
    closer = file.closer(opener)
    arguments = _arguments_by_name(file, opener, rule.parameters)
    if closer is None or arguments is None:
        return []

    # "f($a, $b)" has the texts "f(", ", " and ")" around the names "a" and "b".
    pieces = PLACEHOLDER.split(rule.to)
    texts, kept_names = pieces[::2], pieces[1::2]
    if rule.is_bare_if and not _is_own_statement(file, start, closer):
        if not _is_whole_body(file, start, closer):
            return []
        # Otherwise an `else` that follows would lose its `if`.
        texts[0] = "do { " + texts[0]
        texts[-1] += "; } while (0)"

    gaps: list[OffsetRange] = []
    gap_start = start
    for name in kept_names:
        argument_start, argument_end = arguments[name]
        gaps.append((gap_start, argument_start))
        gap_start = argument_end
    gaps.append((gap_start, closer + 1))
    if any("#" in file.mask[slice(*gap)] for gap in gaps):  # a directive would be lost
        return []
    return [_replace_gap(file, gap, text) for gap, text in zip(gaps, texts, strict=True)]


def _arguments_by_name(
    file: CppFile, opener: int, parameters: list[str]
) -> dict[str, OffsetRange] | None:
    """Match a call's arguments to a rule's parameters. Return None if their numbers differ.

    A last parameter such as `rest...` takes all the remaining arguments, and at least one.
    """
    spans = file.arguments(opener)
    if spans is None:
        return None
    if parameters and parameters[-1].endswith("...") and len(spans) >= len(parameters):
        last = len(parameters) - 1
        spans[last:] = [(spans[last][0], spans[-1][1])]
    if len(spans) != len(parameters):
        return None
    return {name.rstrip("."): span for name, span in zip(parameters, spans, strict=True)}


def _is_own_statement(file: CppFile, start: int, closer: int) -> bool:
    """Return whether a call is a whole statement, directly inside a block."""
    return file.starts_statement(start) and bool(_SEMICOLON.match(file.mask, closer + 1))


def _is_whole_body(file: CppFile, start: int, closer: int) -> bool:
    """Return whether a call is the whole body of an `if`, a loop, a label or a macro."""
    directive = file.directive_at(start)
    ends_macro = directive is not None and not file.mask[closer + 1 : directive.end].strip()
    if not (ends_macro or _SEMICOLON.match(file.mask, closer + 1)):
        return False
    return bool(_BEFORE_BODY.search(file.code_before(start)))


def _replace_gap(file: CppFile, gap: OffsetRange, new: str) -> Edit:
    """Put `new` in place of the text between two arguments, keeping comments and a line break."""
    start, end = gap
    if _is_same_code(file.mask[start:end], new):
        return Edit(start, start)
    kept = ""
    for blank in _SPACES.finditer(file.mask, start, end):
        text = file.text[blank.start() : blank.end()]
        has_comment = "/" in text
        breaks_line_at_end = blank.end() == end and text.strip(" ")
        if has_comment or breaks_line_at_end:
            kept += text
    if new.endswith(")"):
        return Edit(start, end, new.removesuffix(")") + kept + ")")
    if kept:
        return Edit(start, end, new.rstrip() + kept)
    return Edit(start, end, new)


def _is_same_code(old: str, new: str) -> bool:
    return _SPACES.sub("", old) == _SPACES.sub("", new)
