"""Work out edits to a Python file's text, so that nothing else in it moves.

The functions here only return edits. `envbuild.source.draft` applies them.
"""

import re
import sys
from collections.abc import Collection, Iterator

from envbuild.source.draft import Edit, OffsetRange, deletion, separator, space_before, starts_line
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# Spaces, line ends, backslashes and comments.
_TRIVIA = r"(?:\s|\\|#[^\r\n]*+)*+"
_NEXT_COMMA = re.compile(rf"{_TRIVIA}(,)")
_NEXT_CLOSER = re.compile(rf"{_TRIVIA}\)")
_ENDS_LINE = re.compile(r"[ \t]*(?:#|[\r\n]|\Z)")
_ENDS_LOGICAL_LINE = re.compile(rf"[ \t]*;?{_ENDS_LINE.pattern}")
_CONTINUED_STATEMENT = re.compile(r"(?!\s*#).*[;:]\s*\\|\s*\\")
_COMMENT_OR_BACKSLASH = re.compile(r"#[^\r\n]*[\r\n]|\\")
# After a call's function: its `(`, the ends of lines, and the first argument's indentation.
_FIRST_ARGUMENT_ON_OWN_LINE = re.compile(r"[\s)]*\((?:[ \t]*(?:#[^\r\n]*+)?[\r\n])++([ \t]*)")


def is_parenthesised(file: PythonFile, node: syntax.expr) -> bool:
    """Return whether an expression is alone between two parentheses."""
    start, end = file.span(node)
    if not _NEXT_CLOSER.match(file.text, end):
        return False
    # A `#` is sure to start a comment only between nodes, so look back no further than the last.
    parent = file.parents[node]
    boundary = file.span(file.enclosing_statement(node))[0]
    if isinstance(parent, syntax.Placed):
        boundary = file.span(parent)[0]
    for sibling in syntax.iter_child_nodes(parent):
        if isinstance(sibling, syntax.Placed) and file.span(sibling)[1] <= start:
            boundary = max(boundary, file.span(sibling)[1])
    return _COMMENT_OR_BACKSLASH.sub("", file.text[boundary:start]).rstrip().endswith("(")


def end_with_parentheses(file: PythonFile, node: syntax.Placed, limit: int) -> int:
    """Return where a node ends, with the closing parentheses that follow it before `limit`."""
    _, end = file.span(node)
    while closer := _NEXT_CLOSER.match(file.text, end, limit):
        end = closer.end()
    return min(end, limit)


def starts_logical_line(file: PythonFile, statement: syntax.stmt) -> bool:
    """Return whether a statement follows neither a `;` nor the `:` of a one-line block."""
    start = statement_start(file, statement)
    if not starts_line(file.text, start):
        return False
    line_above = file.lines[statement.lineno - 2] if statement.lineno > 1 else ""
    return not _CONTINUED_STATEMENT.fullmatch(line_above)


def has_own_lines(file: PythonFile, statement: syntax.stmt) -> bool:
    """Return whether a statement shares its lines with no other."""
    is_last_on_line = _ENDS_LOGICAL_LINE.match(file.text, file.span(statement)[1])
    return bool(is_last_on_line) and starts_logical_line(file, statement)


def has_multiline_string(statement: syntax.stmt) -> bool:
    """Return whether a statement has a string that a change of its indentation might alter."""
    return any(
        isinstance(node, syntax.Constant | syntax.JoinedStr) and node.lineno != node.end_lineno
        for node in syntax.walk(statement)
    )


def indentation_of(file: PythonFile, statement: syntax.stmt) -> str:
    """Return the spaces and tabs before a statement."""
    start = statement_start(file, statement)
    return file.text[space_before(file.text, start) : start]


def indentation_step(file: PythonFile) -> str:
    """Return the indentation of the file's first indented block, or four spaces if it has none."""
    for node in file.nodes:
        if isinstance(node, syntax.stmt) and node.col_offset and starts_logical_line(file, node):
            return indentation_of(file, node)
    return "    "


def statement_start(file: PythonFile, statement: syntax.stmt) -> int:
    """Return the offset at which a statement starts, with its decorators."""
    decorators = getattr(statement, "decorator_list", None)
    if decorators:
        return file.text.rindex("@", 0, file.span(decorators[0])[0])
    return file.span(statement)[0]


def replace(file: PythonFile, node: syntax.Placed, *replacements: str) -> Edit:
    """Replace a node with an expression, or with one or more statements."""
    start, end = file.span(node)
    return Edit(start, end, separator(file.text, start, "; ").join(replacements))


def append_argument(file: PythonFile, call: syntax.Call, argument: str) -> Edit:
    """Add a last argument to a call that has some. If the `)` starts a line, it gets a line too."""
    text = file.text
    closing_parenthesis = file.span(call)[1] - 1
    arguments: list[syntax.Placed] = [*call.args, *call.keywords]
    last_end = end_with_parentheses(file, max(arguments, key=file.span), closing_parenthesis)
    comma = _NEXT_COMMA.match(text, last_end, closing_parenthesis)
    before_closer = text[comma.end() if comma else last_end : closing_parenthesis]
    if comma:
        argument += ","
    if not starts_line(text, closing_parenthesis):
        return Edit(last_end, closing_parenthesis, f", {argument}{before_closer}")

    # A comment stays with the argument that it follows.
    line_ends = before_closer.rstrip(" \t")
    closer_indentation = indentation = before_closer[len(line_ends) :]
    if first := _FIRST_ARGUMENT_ON_OWN_LINE.match(text, file.span(call.func)[1]):
        indentation = first[1]
    new_text = f",{line_ends}{indentation}{argument}{file.newline}{closer_indentation}"
    return Edit(last_end, closing_parenthesis, new_text)


def import_statement(statement: syntax.AnyImport, aliases: list[syntax.alias]) -> list[str]:
    """Return the statement that imports only these of its names, or no statement for no names."""
    if not aliases:
        return []
    names = ", ".join(syntax.unparse(alias) for alias in aliases)
    if isinstance(statement, syntax.ImportFrom):
        return [f"from {'.' * statement.level}{statement.module or ''} import {names}"]
    return [f"import {names}"]


def would_hide(file: PythonFile, module: str, place: syntax.AST) -> bool:
    """Return whether importing `module` at `place` would make a global name a local one."""
    function = file.enclosing_function(place)
    if function is None:
        return False
    name = module.partition(".")[0]
    for binding in file.imports.get(name, ()):
        if file.enclosing_function(binding.statement) is function:
            return False
    return any(function in file.ancestors(read) for read in file.reads(name))


def also_import(file: PythonFile, module: str, chain: syntax.expr) -> list[Edit] | None:
    """Import `module` wherever the first name of `chain` is imported. Return None if unsafe."""
    root, _ = syntax.split_attributes(chain)
    assert isinstance(root, syntax.Name)
    neighbours: list[syntax.stmt] = [binding.statement for binding in file.imports[root.id]]
    first = file.top_statement(min(neighbours, key=file.span))
    # The code can run no sooner than its own statement, or than the import that it needs.
    last_line = max(first.lineno, file.top_statement(root).lineno)
    for statement in file.tree.body:
        is_in_time = statement.lineno <= last_line and file.span(statement) < file.span(root)
        if is_in_time and _imports_plainly(statement, module):
            return []

    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    is_in_function = any(file.enclosing_function(neighbour) for neighbour in neighbours)
    if first in neighbours or (is_standard and is_in_function):
        neighbours = [first]
    elif any(would_hide(file, module, neighbour) for neighbour in neighbours):
        return None
    edits = []
    for neighbour in neighbours:
        start = statement_start(file, neighbour)
        edits.append(Edit(start, start, f"import {module}" + separator(file.text, start, "; ")))
    return edits


def _imports_plainly(statement: syntax.stmt, module: str) -> bool:
    """Return whether a statement imports `module` under its own name."""
    if not isinstance(statement, syntax.Import):
        return False
    return any(alias.name == module and not alias.asname for alias in statement.names)


def without_statements(file: PythonFile, statements: Collection[syntax.stmt]) -> Iterator[Edit]:
    """Remove statements. One that shares its line, or would leave a block empty, becomes `pass`."""
    for statement in statements:
        start, end = file.span(statement)
        block = _block_of(file, statement)
        empties_block = statement is block[0] and all(sibling in statements for sibling in block)
        has_own_line = starts_line(file.text, start) and _ENDS_LINE.match(file.text, end)
        if has_own_line and not empties_block:
            yield deletion(file.text, start, end)
        else:
            yield Edit(start, end, "pass")


def _block_of(file: PythonFile, statement: syntax.stmt) -> list[syntax.stmt]:
    """Return the list of statements that holds this one."""
    for _, field in syntax.iter_fields(file.parents[statement]):
        if isinstance(field, list) and statement in field:
            return field
    raise AssertionError("every statement is in a block")


def without_items(
    file: PythonFile, node: syntax.List | syntax.Tuple, items: Collection[syntax.expr]
) -> list[Edit]:
    """Remove items of a list or tuple, with their commas. Comments stay."""
    spans = _spans_with_commas(file, [item for item in node.elts if item in items])
    edits = [deletion(file.text, start, end) for start, end in spans]
    kept = [item for item in node.elts if item not in items]
    if not kept:
        return edits

    kept_end = file.span(kept[-1])[1]
    comma = _NEXT_COMMA.match(file.text, kept_end)
    needs_comma = isinstance(node, syntax.Tuple) and len(kept) == 1
    if comma is None:
        if needs_comma:
            edits.append(Edit(kept_end, kept_end, ","))
        return edits
    # `[a, b]` without b is `[a]`: if there was no trailing comma, leave none.
    last_start, last_end = spans[-1]
    follows_directly = file.text[comma.end() : last_start] in ("", " ")
    if follows_directly and file.text[last_end - 1] != ",":
        edits[-1] = Edit(comma.end(1) if needs_comma else comma.start(1), last_end)
    return edits


def _spans_with_commas(file: PythonFile, items: list[syntax.expr]) -> list[OffsetRange]:
    """Return the spans of items and of their commas, joined where only spaces lie between."""
    pieces: list[OffsetRange] = []
    for item in items:
        start, end = file.span(item)
        pieces.append((start, end))
        if comma := _NEXT_COMMA.match(file.text, end):
            pieces.append(comma.span(1))
    spans: list[OffsetRange] = []
    for start, end in pieces:
        if spans and not file.text[spans[-1][1] : start].strip(" \t"):
            spans[-1] = (spans[-1][0], end)
        else:
            spans.append((start, end))
    return spans
