"""Apply the C++ rules to one file, in order."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.port.cpp.additions import add_dependencies, is_included
from envbuild.port.cpp.calls import rewrite_call
from envbuild.port.cpp.includes import add_missing_includes
from envbuild.port.cpp.steps import STEPS
from envbuild.port.rules import CppRule, PortRules
from envbuild.source.cpp.file import CppFile
from envbuild.source.cpp.include_graph import IncludeGraph
from envbuild.source.draft import Draft, Edit, deletion

_NAME = re.compile(r"\w+")
_CALLEE = re.compile(r"(\w+)(?:\s+(?:volatile|__volatile__))?$")
# Code under such a condition has already chosen by version, or is switched off.
_CHOOSES_BY_VERSION = re.compile(r"TORCH_VERSION|VERSION_G[ET]_|__has_include|^# ?if 0$")


class RuleMatch(NamedTuple):
    """This is a place that a rule matched, with the edits that port it."""

    offset: int
    matched: str
    edits: list[Edit]


def port_cpp(draft: Draft, path: Path, graph: IncludeGraph, rules: PortRules) -> None:
    """Edit the draft of a C++ file, and flag what needs a person.

    Each rule sees the result of the rules before it.
    """
    file = graph.file(path)
    for rule in rules.cpp:
        if path.suffix == ".c" and rule.rewrites and not rule.also_c:
            continue
        if not any(clue in file.text for clue in rule.clues):
            continue
        matches = _matches_to_act_on(file, rule, path, graph)
        if rule.cause:
            for match in matches:
                draft.flag(match.offset, rule.finding(match.matched))
        if rule.rewrites and matches:
            offsets = [match.offset for match in matches]
            edits = add_dependencies(file, offsets, rule.needs, rule.helper)
            for match in matches:
                edits += match.edits
            draft.edit(edits)
            file = CppFile(draft.text)
    add_missing_includes(draft, file, path, graph, rules.includes)


def _matches_to_act_on(
    file: CppFile, rule: CppRule, path: Path, graph: IncludeGraph
) -> list[RuleMatch]:
    """Return the rule's matches, except those that it cannot edit or that `#if` already handles."""
    find_matches = _header_matches if rule.header else _code_matches
    matches = []
    for match in find_matches(file, rule, path, graph):
        if rule.rewrites and not match.edits:
            continue
        if not _is_chosen_by_conditional(file, match, rule):
            matches.append(match)
    return matches


def _is_chosen_by_conditional(file: CppFile, match: RuleMatch, rule: CppRule) -> bool:
    """Return whether a conditional already picks between this construct and its successor.

    It does if it tests a version, or either name, as in `#ifndef TORCH_CHECK`.
    """
    successor = rule.to or ""
    if rule.pattern and rule.to:  # it may hold \1, so only the edit has the successor's whole name
        successor = match.edits[0].text
    names = {*_NAME.findall(match.matched)[:1], *_NAME.findall(successor)[:1]}
    for conditional in file.conditions(match.offset):
        for line in conditional:
            if _CHOOSES_BY_VERSION.search(line) or names.intersection(_NAME.findall(line)):
                return True
            if rule.unless and re.search(rule.unless, line):
                return True
    return False


def _header_matches(
    file: CppFile, rule: CppRule, path: Path, graph: IncludeGraph
) -> Iterator[RuleMatch]:
    """Yield the includes of an old header, unless the project has its own copy of that header."""
    # Several old headers may have one successor, which is included once under each condition.
    renamed_under = set()
    for include in file.includes:
        if not rule.expression.fullmatch(include.header) or graph.resolve(path, include.header):
            continue
        start, conditions = include.directive.start, include.directive.conditions
        if rule.to is None:
            edits = []
        elif conditions in renamed_under or is_included(file, rule.to, start, conditions):
            after_closing_quote = include.span[1] + 1
            edits = [deletion(file.text, start, after_closing_quote)]
        else:
            edits = [Edit(*include.span, rule.to)]
            renamed_under.add(conditions)
        yield RuleMatch(start, include.header, edits)


def _code_matches(
    file: CppFile, rule: CppRule, path: Path, graph: IncludeGraph
) -> Iterator[RuleMatch]:
    """Yield the matches of a call or a pattern, unless the project defines that name itself."""
    # PTX, the argument of `asm`, is the one kind of string that is code.
    searches_strings = rule.within and re.fullmatch(rule.within, "asm")
    for match in rule.expression.finditer(file.text if searches_strings else file.mask):
        offset = match.start()
        if rule.within and not _is_argument_of(file, offset, rule.within):
            continue
        if rule.step:
            yield RuleMatch(offset, "", STEPS[rule.step].edits(file, match))
            continue
        name = _NAME.match(match[0])
        if name and graph.supplies(path, name[0], rule.unless_included):
            continue
        if rule.call:
            yield RuleMatch(offset, match[0], rewrite_call(file, match, rule))
        else:
            edits = [] if rule.to is None else [Edit(*match.span(), match.expand(rule.to))]
            yield RuleMatch(offset, " ".join(match[0].split()), edits)


def _is_argument_of(file: CppFile, offset: int, callee_pattern: str) -> bool:
    """Return whether `offset` is directly inside a call of a function whose name matches."""
    opener = file.opener(offset)
    if opener is None or file.mask[opener] != "(":
        return False
    callee = _CALLEE.search(file.code_before(opener))
    return callee is not None and re.fullmatch(callee_pattern, callee[1]) is not None
