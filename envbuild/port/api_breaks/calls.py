"""Add, rename or drop one argument of a call, and tell whether a call suits a successor."""

import re

from envbuild.port.api_breaks.table import Break, OnlyCalls
from envbuild.port.api_breaks.uses import unpacks_arguments
from envbuild.source.draft import Edit, deletion, starts_line
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

_COMMA = re.compile(r"[ \t]*,")
_CLOSING_PARENTHESIS = re.compile(r"(?:\s|#[^\r\n]*+)*+\)")


def call_edits(file: PythonFile, call: syntax.Call, row: Break) -> list[Edit]:
    """Return the edits that fix a call, or none if it cannot be edited safely."""
    assert row.to is not None
    # Before Python 3.12, positions inside an f-string may be wrong.
    if any(isinstance(outer, syntax.JoinedStr) for outer in file.ancestors(call)):
        return []
    if row.lacks:
        return _add_keyword(file, call, row.lacks, row.to)
    if not row.keyword:
        return _add_option_spelling(file, call, row.name, row.to)
    keywords = {keyword.arg: keyword for keyword in call.keywords}
    if not row.to:
        return _drop_keyword(file, keywords[row.keyword])
    if row.to in keywords:
        return []
    start, _ = file.span(keywords[row.keyword])
    return [Edit(start, start + len(row.keyword), row.to)]


def _add_option_spelling(file: PythonFile, call: syntax.Call, old: str, new: str) -> list[Edit]:
    """Add a spelling to `add_argument`. The old one stays first: argparse names the value by it."""
    spellings = [syntax.string(argument) for argument in call.args]
    _, end = file.span(call.args[spellings.index(old)])
    quote = file.text[end - 1]
    return [Edit(end, end, f", {quote}{new}{quote}")]


def _add_keyword(file: PythonFile, call: syntax.Call, name: str, value: str) -> list[Edit]:
    """Pass `name=value` last. A value such as `yaml.FullLoader` is of the function's own module."""
    module, _, attribute = value.rpartition(".")
    if module:
        function = call.func
        if not isinstance(function, syntax.Attribute):
            return []
        if file.qualified_name(function.value) != module:
            return []
        value = f"{file.source(function.value)}.{attribute}"  # as the file spells the module
    arguments: list[syntax.expr | syntax.keyword] = [*call.args, *call.keywords]
    if not arguments or any(isinstance(argument, syntax.GeneratorExp) for argument in arguments):
        return []
    end = max(file.span(argument)[1] for argument in arguments)
    # The last argument may have parentheses of its own.
    call_closer = file.span(call)[1] - 1
    while parenthesis := _CLOSING_PARENTHESIS.match(file.text, end, call_closer):
        end = parenthesis.end()
    return [Edit(end, end, f", {name}={value}")]


def _drop_keyword(file: PythonFile, keyword: syntax.keyword) -> list[Edit]:
    """Remove an argument and its comma, unless working out its value may have effects."""
    if any(isinstance(inner, syntax.Call | syntax.NamedExpr) for inner in syntax.walk(keyword)):
        return []
    start, end = file.span(keyword)
    if comma := _COMMA.match(file.text, end):
        return [deletion(file.text, start, comma.end())]
    if starts_line(file.text, start):
        return [deletion(file.text, start, end)]
    before = file.text[:start].rstrip(" \t").removesuffix(",")
    return [Edit(len(before), end)]


def call_of(file: PythonFile, function: syntax.expr) -> syntax.Call | None:
    """Return the call in which this expression is what is called, if there is one."""
    parent = file.parents[function]
    if isinstance(parent, syntax.Call) and parent.func is function:
        return parent
    return None


def is_suitable_call(file: PythonFile, function: syntax.expr, allowed: OnlyCalls) -> bool:
    """Return whether `function` is called here, and in a way that its successor takes alike."""
    call = call_of(file, function)
    if call is None or unpacks_arguments(call):
        return False
    if any(keyword.arg in allowed.without_keywords for keyword in call.keywords):
        return False
    if allowed.most_positional is not None and len(call.args) > allowed.most_positional:
        return False
    return not allowed.result_is_tested or _is_only_tested(file, call)


def _is_only_tested(file: PythonFile, value: syntax.expr) -> bool:
    """Return whether the code asks of this value only whether it is None, or true."""
    match file.parents[value]:
        case syntax.Compare(
            ops=[syntax.Is() | syntax.IsNot()], comparators=[syntax.Constant(None)]
        ):
            return True
        case syntax.UnaryOp(syntax.Not()) | syntax.Call(syntax.Name("bool")):
            return True
        case syntax.If(test) | syntax.IfExp(test) | syntax.While(test) | syntax.Assert(test):
            return test is value
        case syntax.BoolOp() as operation:
            return _is_only_tested(file, operation)
        case syntax.Assign([syntax.Name(name)]) if isinstance(value, syntax.Call):
            return all(_is_only_tested(file, read) for read in file.reads(name))
    return False
