"""Remove the compiler flags of a build script that torch would choose better.

Only plain lists are edited: see `_is_plain`. Any other outdated flag is reported. When envbuild
compiles a ported package, its compiler wrapper replaces the standard and the architectures that
are left.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from envbuild.core.report import Finding
from envbuild.port.rules import FlagRule
from envbuild.source.draft import Draft, Edit
from envbuild.source.python import editing, syntax
from envbuild.source.python.file import PythonFile
from envbuild.source.python.torch_names import CPP_EXTENSION

_LEFT_OVER = Finding(
    code="port-flag",
    severity="warning",
    cause="this flag overrides torch's own choice, and cannot be removed safely",
    fix="Remove it if it reaches torch's builder, or bring it up to date if not.",
)
_PASSED_TO_HOST_COMPILER = re.compile(r"^(?:-Xcompiler|--compiler-options)[= ]")
_BUILD_OPTIONS = frozenset(
    {
        "extra_compile_args",
        "extra_cflags",
        "extra_cuda_cflags",
        "extra_include_paths",
        "include_dirs",
    }
)
_CPP_STANDARDS = (11, 14, 17, 20, 23)


def port_flags(draft: Draft, file: PythonFile, rules: Sequence[FlagRule]) -> list[Edit]:
    """Return the edits that remove outdated flags, and flag those that stay."""
    removal_rules = [rule for rule in rules if not rule.cause]
    removal = _plan_removal(file, removal_rules)
    # torch adds no architecture at all while one is given, so either all of a group go or none.
    kept_groups = set()
    for literal in _remaining_strings(file, removal):
        for rule in rules:
            if rule.group and rule.cause and re.search(rule.flag, syntax.string(literal) or ""):
                kept_groups.add(rule.group)
    if kept_groups:
        free_rules = [rule for rule in removal_rules if rule.group not in kept_groups]
        removal = _plan_removal(file, free_rules)

    for literal in _remaining_strings(file, removal):
        if finding := _finding_for(syntax.string(literal) or "", rules):
            parent = file.parents[literal]
            offset, _ = file.span(parent if isinstance(parent, syntax.JoinedStr) else literal)
            draft.flag(offset, finding)
    return [*removal.edits, *editing.without_statements(file, removal.statements)]


def oldest_cpp_standard(rules: Sequence[FlagRule]) -> int:
    """Return the oldest C++ standard that the rules leave alone, such as 17 for torch 2.1."""
    removal_rules = [rule for rule in rules if not rule.cause]
    for standard in _CPP_STANDARDS:
        if not _outdated_indexes([f"-std=c++{standard}"], removal_rules):
            return standard
    return 17  # a project's own rule removes them all


def _outdated_indexes(flags: Sequence[str], rules: Sequence[FlagRule]) -> set[int]:
    """Return the indexes of the flags to remove, with the options whose values they are."""
    indexes: set[int] = set()
    for index, flag in enumerate(flags):
        for rule in rules:
            if not re.fullmatch(rule.flag, _PASSED_TO_HOST_COMPILER.sub("", flag.strip())):
                continue
            if index and rule.after and re.fullmatch(rule.after, flags[index - 1]):
                indexes.update((index - 1, index))
            elif flag.lstrip().startswith(("-", "/")):  # a bare value means nothing by itself
                indexes.add(index)
    return indexes


def _outdated_items(items: Sequence[syntax.expr], rules: Sequence[FlagRule]) -> list[syntax.expr]:
    flags = [syntax.string(item) or "" for item in items]
    return [items[index] for index in sorted(_outdated_indexes(flags, rules))]


@dataclass
class _FlagRemoval:
    """This collects the edits and the whole statements by which flags leave a script."""

    edits: list[Edit] = field(default_factory=list)
    statements: list[syntax.stmt] = field(default_factory=list)
    # The string literals that go, or that lose some of their flags.
    literals: set[syntax.expr] = field(default_factory=set)


def _plan_removal(file: PythonFile, rules: Sequence[FlagRule]) -> _FlagRemoval:
    removal = _FlagRemoval()
    for node in file.nodes:
        if isinstance(node, syntax.List | syntax.Tuple):
            _remove_items(file, node, rules, removal)
        elif isinstance(node, syntax.Call):
            _remove_from_split_string(file, node, rules, removal)
        for _, block in syntax.iter_fields(node):
            if isinstance(block, list):
                _remove_appends(file, block, rules, removal)
    return removal


def _remove_items(
    file: PythonFile,
    node: syntax.List | syntax.Tuple,
    rules: Sequence[FlagRule],
    removal: _FlagRemoval,
) -> None:
    """Remove flags from a list, and the whole of a `+=` or `extend` that is left with none."""
    items = _outdated_items(node.elts, rules)
    if not items or any(editing.is_parenthesised(file, item) for item in items):
        return
    if not _is_plain(file, node, [syntax.string(item) or "" for item in items]):
        return
    removal.literals.update(items)
    statement = file.parents[node]
    if isinstance(statement, syntax.Call) and syntax.last_name(statement.func) == "extend":
        statement = file.parents[statement]
    if len(items) == len(node.elts) and isinstance(statement, syntax.AugAssign | syntax.Expr):
        removal.statements.append(statement)
    else:
        removal.edits += editing.without_items(file, node, items)


def _remove_appends(
    file: PythonFile, block: list[object], rules: Sequence[FlagRule], removal: _FlagRemoval
) -> None:
    """Remove `flags.append(...)`. The appends of a block count as one list, for `-gencode X`."""
    statements: dict[syntax.expr, syntax.stmt] = {}
    for statement in block:
        match statement:
            case syntax.Expr(syntax.Call(syntax.Attribute(attr="append"), [item])):
                statements[item] = statement
    for item in _outdated_items(list(statements), rules):
        if _is_plain(file, item, [syntax.string(item) or ""]):
            removal.statements.append(statements[item])
            removal.literals.add(item)


def _remove_from_split_string(
    file: PythonFile, call: syntax.Call, rules: Sequence[FlagRule], removal: _FlagRemoval
) -> None:
    """Remove flags from a list that is written as `"-O3 -std=c++11".split()`."""
    if not (isinstance(call.func, syntax.Attribute) and call.func.attr == "split"):
        return
    literal = call.func.value
    text = syntax.string(literal)
    separators = [syntax.string(argument) for argument in call.args]
    if text is None or file.source(literal)[1:-1] != text or separators not in ([], [" "]):
        return
    flags = text.split()
    outdated = _outdated_indexes(flags, rules)
    kept = [flag for index, flag in enumerate(flags) if index not in outdated]
    if outdated and kept and _is_plain(file, call, [flags[index] for index in outdated]):
        start, end = file.span(literal)
        removal.edits.append(Edit(start + 1, end - 1, " ".join(kept)))
        removal.literals.add(literal)


def _is_plain(file: PythonFile, value: syntax.expr, flags: Collection[str]) -> bool:
    """Return whether a list is only kept in variables, added to, and given to torch's builder.

    Only then does torch supply its own choice for the `flags` that go. A script that runs a
    compiler itself, or counts on an item's position, needs the list as it is.
    """
    waiting = [value]
    variables = set()
    while waiting:
        holder = _outermost_holder(file, waiting.pop())
        variable = _receiving_variable(file, holder)
        if variable is None:
            if not (_is_added_to(file, holder) or _is_build_option(file, holder, flags)):
                return False
        elif variable not in variables:
            variables.add(variable)
            waiting += file.reads(variable)
    return True


def _outermost_holder(file: PythonFile, node: syntax.expr) -> syntax.expr:
    """Return the largest expression that only passes a list on, as `{"nvcc": node + more}` does."""
    while True:
        match parent := file.parents[node]:
            case syntax.BinOp(op=syntax.Add()) | syntax.Dict() | syntax.IfExp():
                node = parent
            case syntax.Subscript(_, key) if syntax.string(key) is not None:
                node = parent
            case _:
                return node


def _receiving_variable(file: PythonFile, value: syntax.expr) -> str | None:
    """Return the variable that a value is assigned or added to, as in `args["nvcc"] += value`."""
    match file.parents[value]:
        case syntax.Assign([target]) | syntax.AugAssign(target) | syntax.AnnAssign(target):
            pass
        case syntax.Call(syntax.Attribute(target, "append" | "extend")):
            pass
        case _:
            return None
    while isinstance(target, syntax.Subscript):
        target = target.value
    return target.id if isinstance(target, syntax.Name) else None


def _is_added_to(file: PythonFile, holder: syntax.expr) -> bool:
    parent = file.parents[holder]
    return isinstance(parent, syntax.Attribute) and parent.attr in ("append", "extend")


def _is_build_option(file: PythonFile, value: syntax.expr, flags: Collection[str]) -> bool:
    """Return whether a value is an argument such as `extra_compile_args` of torch's builder."""
    keyword = file.parents[value]
    if not (isinstance(keyword, syntax.keyword) and keyword.arg in _BUILD_OPTIONS):
        return False
    call = file.parents[keyword]
    builder = file.qualified_name(call.func) if isinstance(call, syntax.Call) else ""
    if builder == f"{CPP_EXTENSION}.CppExtension":  # it adds no CUDA headers of its own
        return not any("/include" in flag for flag in flags)
    # A variable may hold one of torch's builders, and torch's command compiles any extension.
    return not builder or builder.startswith(CPP_EXTENSION) or "BuildExtension" in file.text


def _remaining_strings(file: PythonFile, removal: _FlagRemoval) -> list[syntax.Constant]:
    """Return the strings that may still be flags: not docstrings, nor what is searched for."""
    literals = []
    for node in file.nodes:
        if not isinstance(node, syntax.Constant) or syntax.string(node) is None:
            continue
        parent = file.parents[node]
        if node in removal.literals or isinstance(parent, syntax.Expr | syntax.Compare):
            continue
        if not isinstance(file.parents[parent], syntax.Compare):
            literals.append(node)
    return literals


def _finding_for(text: str, rules: Sequence[FlagRule]) -> Finding | None:
    """Return the finding for a string that stays in the script, if it holds an outdated flag."""
    for rule in rules:
        if rule.cause and (match := re.search(rule.flag, text)):
            return rule.finding(match[0])
    if _outdated_indexes(text.split(), [rule for rule in rules if not rule.cause]):
        return _LEFT_OVER
    return None
