"""Remove the compiler flags of a build script that torch would choose better."""

import re
from collections.abc import Iterable, Iterator, Sequence

from envbuild.core.report import Finding
from envbuild.port.rules import FlagRule
from envbuild.port.setup_py.flow import LIST, TEXT, only_reaches_torch
from envbuild.source.draft import Draft, Edit
from envbuild.source.python import editing, syntax
from envbuild.source.python.file import PythonFile
from envbuild.source.python.syntax import string

_LEFT_OVER = Finding(
    code="port-flag",
    severity="warning",
    cause="this flag overrides torch's own choice, and cannot be removed safely",
    fix="Remove it if it reaches torch's builder, or bring it up to date if not.",
)
_PASSED_ON = re.compile(r"^(?:-Xcompiler|--compiler-options)[= ]")


def port_flags(draft: Draft, script: PythonFile, rules: Sequence[FlagRule]) -> list[Edit]:
    removals = [rule for rule in rules if not rule.cause]
    edits, removed = _removal(script, removals)
    if groups := set(_groups_that_stay(script, removed, rules)):
        edits, removed = _removal(script, [rule for rule in removals if rule.group not in groups])
    for node in script.nodes:
        if isinstance(node, syntax.Constant) and node not in removed:
            _report(draft, script, node, rules)
    return edits


def _groups_that_stay(
    script: PythonFile, removed: set[syntax.expr], rules: Sequence[FlagRule]
) -> Iterator[str]:
    """The groups of flags in which one flag reaches torch's builder and cannot be removed."""
    for node in script.nodes:
        if (
            not isinstance(node, syntax.Constant)
            or node in removed
            or not _may_be_flag(script, node)
        ):
            continue
        for rule in rules:
            is_reported = rule.cause and re.search(rule.flag, string(node) or "")
            if rule.group and is_reported and only_reaches_torch(script, node, TEXT, ()):
                yield rule.group


def _removal(
    script: PythonFile, removals: Sequence[FlagRule]
) -> tuple[list[Edit], set[syntax.expr]]:
    """The edits, and the strings that they take flags from."""
    edits: list[Edit] = []
    removed: set[syntax.expr] = set()
    statements = []
    for node in script.nodes:
        if isinstance(node, syntax.List | syntax.Tuple) and not _is_searched(script, node):
            items = set(_unwanted(node.elts, removals))
            if any(editing.is_parenthesised(script, item) for item in items):
                continue
            if items and not only_reaches_torch(script, node, LIST, _texts(items)):
                continue
            if statement := _only_adds(script, node, len(items) == len(node.elts) > 0):
                statements.append(statement)
            elif items:
                edits += editing.without_items(script, node, items)
            removed |= items
        elif isinstance(node, syntax.Attribute) and (edit := _split(script, node, removals)):
            edits.append(edit)
            removed.add(node.value)
        for _, block in syntax.iter_fields(node):
            if isinstance(block, list):
                appended = {flag: each for each in block if (flag := _appended(each))}
                for flag in _unwanted(list(appended), removals):
                    if only_reaches_torch(script, flag, TEXT, _texts([flag])):
                        statements.append(appended[flag])
                        removed.add(flag)
    return [*edits, *editing.without_statements(script, statements)], removed


def _texts(items: Iterable[syntax.expr]) -> set[str]:
    return {string(item) or "" for item in items}


def _unwanted(items: Sequence[syntax.expr], rules: Sequence[FlagRule]) -> Iterator[syntax.expr]:
    for index in _positions([string(item) or "" for item in items], rules):
        yield items[index]


def _positions(flags: Sequence[str], rules: Sequence[FlagRule]) -> Iterator[int]:
    for index, flag in enumerate(flags):
        for rule in rules:
            if not re.fullmatch(rule.flag, _PASSED_ON.sub("", flag.strip())):
                continue
            if index and rule.after and re.fullmatch(rule.after, flags[index - 1]):
                yield from (index - 1, index)
            elif flag.lstrip().startswith(("-", "/")):  # a bare value means nothing by itself
                yield index


def _is_searched(script: PythonFile, node: syntax.expr) -> bool:
    """Whether a list holds candidates to look for, rather than flags to pass."""
    return isinstance(script.parents[node], syntax.Compare | syntax.For | syntax.comprehension)


def _appended(statement: object) -> syntax.expr | None:
    match statement:
        case syntax.Expr(syntax.Call(syntax.Attribute(attr="append"), [flag])):
            return flag
    return None


def _only_adds(script: PythonFile, node: syntax.expr, emptied: bool) -> syntax.stmt | None:
    """The statement `flags += node` or `flags.extend(node)`, if nothing is left of `node`."""
    parent = script.parents[node]
    if isinstance(parent, syntax.Call) and getattr(parent.func, "attr", "") == "extend":
        parent = script.parents[parent]
    return parent if emptied and isinstance(parent, syntax.AugAssign | syntax.Expr) else None


def _split(script: PythonFile, method: syntax.Attribute, rules: Sequence[FlagRule]) -> Edit | None:
    """Flags written as one string: "-O3 -std=c++11".split()."""
    node, text = method.value, string(method.value)
    if method.attr != "split" or text is None or script.source(node)[1:-1] != text:
        return None
    call, flags = script.parents[method], text.split()
    gone = set(_positions(flags, rules))
    if not isinstance(call, syntax.Call) or [*map(string, call.args)] not in ([], [" "]):
        return None
    if not only_reaches_torch(script, call, LIST, {flags[index] for index in gone}):
        return None
    kept = " ".join(flag for index, flag in enumerate(flags) if index not in gone)
    start, end = script.span(node)
    return Edit(start + 1, end - 1, kept) if gone and kept else None


def _may_be_flag(script: PythonFile, node: syntax.Constant) -> bool:
    """Whether it is text, and neither a docstring nor something that is searched for."""
    parent = script.parents[node]
    if string(node) is None or isinstance(parent, syntax.Expr | syntax.Compare):
        return False
    return not isinstance(script.parents[parent], syntax.Compare)


def _report(
    draft: Draft, script: PythonFile, node: syntax.Constant, rules: Sequence[FlagRule]
) -> None:
    if not _may_be_flag(script, node):
        return
    text, parent = string(node) or "", script.parents[node]
    offset = script.span(parent if isinstance(parent, syntax.JoinedStr) else node)[0]
    for rule in rules:
        if rule.cause and (found := re.search(rule.flag, text)):
            draft.flag(offset, rule.finding(found[0]))
            return
    if any(True for _ in _positions(text.split(), [rule for rule in rules if not rule.cause])):
        draft.flag(offset, _LEFT_OVER)
