"""Add, rename or drop one argument of a call."""

import ast
import re

from envbuild.port.api_breaks.table import Break, OnlyCalls
from envbuild.source.draft import Edit, deletion, starts_line
from envbuild.source.python.text import Script, string

_COMMA = re.compile(r"[ \t]*,")
_TRIVIA = re.compile(r"(?:\s|#[^\r\n]*)*")


def call_edits(script: Script, call: ast.Call, row: Break) -> list[Edit]:
    """No edits for a call that cannot be edited safely."""
    assert row.to is not None
    if any(isinstance(outer, ast.JoinedStr) for outer in script.ancestors(call)):
        return []
    if row.lacks:
        return _added(script, call, row.lacks, row.to)
    if row.keyword:
        keyword = next(each for each in call.keywords if each.arg == row.keyword)
        if not row.to:
            return _dropped(script, keyword)
        start = script.span(keyword)[0]
        is_given = any(each.arg == row.to for each in call.keywords)
        return [] if is_given else [Edit(start, start + len(row.keyword), row.to)]
    # The old spelling stays first, since argparse names the attribute after it.
    option = next(each for each in call.args if string(each) == row.name)
    end = script.span(option)[1]
    quote = script.text[end - 1]
    return [Edit(end, end, f", {quote}{row.to}{quote}")]


def fits(script: Script, function: ast.expr, only: OnlyCalls) -> bool:
    """Return whether `function` is called here, and in a way that its successor takes alike."""
    call = script.parents[function]
    if not (isinstance(call, ast.Call) and call.func is function):
        return False
    # With * or **, nobody knows what is passed.
    if {keyword.arg for keyword in call.keywords} & {None, *only.without_keywords}:
        return False
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return False
    if only.most_positional is not None and len(call.args) > only.most_positional:
        return False
    return not only.result_is_tested or _is_only_tested(script, call)


def _is_only_tested(script: Script, value: ast.expr) -> bool:
    """Return whether the code asks of this value only whether it is None, or true."""
    match script.parents[value]:
        case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(None)]):
            return True
        case ast.UnaryOp(ast.Not()) | ast.Call(ast.Name("bool")):
            return True
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test):
            return test is value
        case ast.BoolOp() as either:
            return _is_only_tested(script, either)
        case ast.Assign([ast.Name(name)]) if isinstance(value, ast.Call):
            return all(_is_only_tested(script, read) for read in script.reads(name))
    return False


def _added(script: Script, call: ast.Call, name: str, value: str) -> list[Edit]:
    package, dot, attribute = value.rpartition(".")
    if dot:  # a name of the function's own module, in the script's spelling of that module
        if not isinstance(call.func, ast.Attribute) or script.dotted(call.func.value) != package:
            return []
        value = f"{script.source(call.func.value)}.{attribute}"
    given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    if not given or any(isinstance(each, ast.GeneratorExp) for each in given):
        return []
    end, closer = max(script.span(each)[1] for each in given), script.span(call)[1] - 1
    # The last argument may have parentheses of its own.
    while (trivia := _TRIVIA.match(script.text, end)) and trivia.end() < closer:
        if script.text[trivia.end()] != ")":
            break
        end = trivia.end() + 1
    return [Edit(end, end, f", {name}={value}")]


def _dropped(script: Script, keyword: ast.keyword) -> list[Edit]:
    if any(isinstance(inner, ast.Call | ast.NamedExpr) for inner in ast.walk(keyword)):
        return []  # working the value out may have effects
    start, end = script.span(keyword)
    if comma := _COMMA.match(script.text, end):
        return [deletion(script.text, start, comma.end())]
    if starts_line(script.text, start):
        return [deletion(script.text, start, end)]
    before = script.text[:start].rstrip(" \t").removesuffix(",")
    return [Edit(len(before), end)]
