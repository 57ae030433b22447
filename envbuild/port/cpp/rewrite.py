"""Apply the C++ rules to one file, in order."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.port.cpp.additions import is_included, needs
from envbuild.port.cpp.includes import port_includes
from envbuild.port.cpp.steps import STEPS
from envbuild.port.rules import CppRule, PortRules
from envbuild.source.cpp.file import CppFile
from envbuild.source.cpp.include_graph import IncludeGraph
from envbuild.source.draft import Draft, Edit, deletion

_NAME = re.compile(r"\w+")
_CALLEE = re.compile(r"(\w+)(?:\s+(?:volatile|__volatile__))?$")
_PLACEHOLDER = re.compile(r"\$(\w+)")
_SEMICOLON = re.compile(r"\s*;")
# A label's colon is one with no `?` before it in the statement, and a cast to void is no `if`.
_BEFORE_BODY = re.compile(
    r"(?:(?<!\(void)\)|[;{}]|\belse|\bdo|#\s*define\s+\w+|(?:^|[;{}])[^;{}?]*(?<!:):)\Z"
)
# Code under such a condition has already chosen by version.
_CHOOSES = re.compile(r"TORCH_VERSION|VERSION_G[ET]_|__has_include|^# ?if 0$")


class RuleMatch(NamedTuple):
    """A place that a rule matched, and the edits that port it."""

    offset: int
    matched: str
    edits: list[Edit]


def port_cpp(
    draft: Draft, code: CppFile, path: Path, project: IncludeGraph, rules: PortRules
) -> None:
    for rule in rules.cpp:
        if path.suffix == ".c" and rule.rewrites and not rule.also_c:
            continue
        if not any(clue in code.text for clue in rule.clues):
            continue
        sites = [
            site
            for site in _sites(code, rule, path, project)
            if (site.edits or not rule.rewrites) and not _is_chosen(code, site, rule)
        ]
        if not sites:
            continue
        if rule.cause:
            for site in sites:
                draft.flag(site.offset, rule.finding(site.matched))
        if rule.rewrites:
            added = needs(code, [site.offset for site in sites], rule.needs, rule.helper)
            draft.edit([*added, *(edit for site in sites for edit in site.edits)])
            code = CppFile(draft.text)
    port_includes(draft, code, path, project, rules.includes)


def _is_chosen(code: CppFile, site: RuleMatch, rule: CppRule) -> bool:
    """Whether a conditional already picks between this construct and its successor."""
    # A pattern's `to` may hold \1, so only its edit has the successor's whole name.
    successor = site.edits[0].text if rule.pattern and rule.to else rule.to or ""
    names = {*_NAME.findall(site.matched)[:1], *_NAME.findall(successor)[:1]}
    return any(
        _CHOOSES.search(line)
        or (rule.unless and re.search(rule.unless, line))
        or names.intersection(_NAME.findall(line))
        for chain in code.conditions(site.offset)
        for line in chain
    )


def _sites(code: CppFile, rule: CppRule, path: Path, project: IncludeGraph) -> Iterator[RuleMatch]:
    if rule.header:
        yield from _headers(code, rule, path, project)
        return
    # PTX is the one kind of string that is code.
    in_strings = rule.within is not None and re.fullmatch(rule.within, "asm") is not None
    for found in rule.expression.finditer(code.text if in_strings else code.mask):
        offset = found.start()
        if rule.within and not _is_argument(code, offset, rule.within):
            continue
        name = _NAME.match(found[0])
        if rule.step:
            yield RuleMatch(offset, "", STEPS[rule.step].edits(code, found))
        elif name and project.supplies(path, name[0], rule.unless_included):
            continue
        elif rule.call:
            yield RuleMatch(offset, found[0], _call(code, found, rule))
        else:
            edits = [] if rule.to is None else [Edit(*found.span(), found.expand(rule.to))]
            yield RuleMatch(offset, " ".join(found[0].split()), edits)


def _is_argument(code: CppFile, offset: int, callee: str) -> bool:
    opener = code.opener(offset)
    if opener is None or code.mask[opener] != "(":
        return False
    name = _CALLEE.search(code.code_before(opener))
    return name is not None and re.fullmatch(callee, name[1]) is not None


def _headers(
    code: CppFile, rule: CppRule, path: Path, project: IncludeGraph
) -> Iterator[RuleMatch]:
    renamed = set()
    for include in code.includes:
        if not rule.expression.fullmatch(include.header) or project.resolve(path, include.header):
            continue
        start, conditions = include.directive.start, include.directive.conditions
        if rule.to is None:
            edits = []
        elif conditions in renamed or is_included(code, rule.to, start, conditions):
            edits = [deletion(code.text, start, include.span[1] + 1)]
        else:
            edits = [Edit(*include.span, rule.to)]
            renamed.add(conditions)
        yield RuleMatch(start, include.header, edits)


def _call(code: CppFile, found: re.Match[str], rule: CppRule) -> list[Edit]:
    """Rewrite only what lies between the arguments that stay, so that they are not touched."""
    assert rule.to is not None
    opener = code.mask.index("(", found.end())
    spans, closer = code.arguments(opener), code.closer(opener)
    names = rule.parameters
    if spans is None or closer is None:
        return []
    if names and names[-1].endswith("...") and len(spans) >= len(names):
        spans[len(names) - 1 :] = [(spans[len(names) - 1][0], spans[-1][1])]
    if len(spans) != len(names):
        return []
    by_name = {name.rstrip("."): span for name, span in zip(names, spans, strict=True)}
    pieces = _PLACEHOLDER.split(rule.to)
    if rule.is_bare_if and not _has_own_statement(code, found.start(), closer):
        if not _is_body(code, found.start(), closer):
            return []
        # Otherwise an `else` that follows would lose its `if`.
        pieces[0], pieces[-1] = "do { " + pieces[0], pieces[-1] + "; } while (0)"
    cuts = [found.start(), *(cut for name in pieces[1::2] for cut in by_name[name]), closer + 1]
    gaps = list(zip(cuts[::2], cuts[1::2], pieces[::2], strict=True))
    if any("#" in code.mask[start:end] for start, end, _ in gaps):
        return []
    return [_gap(code, *gap) for gap in gaps]


def _has_own_statement(code: CppFile, start: int, closer: int) -> bool:
    return code.starts_statement(start) and bool(_SEMICOLON.match(code.mask, closer + 1))


def _is_body(code: CppFile, start: int, closer: int) -> bool:
    """Return whether a call is the whole body of an `if`, a loop, a label or a macro."""
    directive = code.directive_at(start)
    ends_macro = directive is not None and not code.mask[closer + 1 : directive.end].strip()
    if not (ends_macro or _SEMICOLON.match(code.mask, closer + 1)):
        return False
    return bool(_BEFORE_BODY.search(code.code_before(start)))


def _gap(code: CppFile, start: int, end: int, new: str) -> Edit:
    """Put `new` in place of some punctuation, keeping the comments and line break in it."""
    blanks = [
        (code.text[start + blank.start() : start + blank.end()], start + blank.end() == end)
        for blank in re.finditer(r"\s+", code.mask[start:end])
    ]
    if "".join(code.mask[start:end].split()) == "".join(new.split()):
        return Edit(start, start)
    kept = "".join(text for text, last in blanks if "/" in text or (last and text.strip(" ")))
    if new.endswith(")"):
        return Edit(start, end, new[:-1] + kept + ")")
    return Edit(start, end, new.rstrip() + kept if kept else new)
