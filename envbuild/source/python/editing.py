"""Work out edits to a Python file's text, so that nothing else in it moves.

The functions here only return edits. `envbuild.source.draft` applies them.
"""

import re
import sys
from collections.abc import Collection, Iterator

from envbuild.source.draft import Edit, OffsetRange, deletion, separator, starts_line
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# Spaces, line ends, backslashes and comments.
TRIVIA = r"(?:\s|\\|#[^\r\n]*+)*+"
_NEXT_COMMA = re.compile(rf"{TRIVIA}(,)")
_NEXT_CLOSER = re.compile(rf"{TRIVIA}\)")
_ENDS_LINE = re.compile(r"[ \t]*(?:#|[\r\n]|\Z)")


def is_parenthesised(file: PythonFile, item: syntax.expr) -> bool:
    """Return whether an item of a list or tuple has parentheses of its own."""
    closer = _NEXT_CLOSER.match(file.text, file.span(item)[1])
    parent = file.parents[item]
    if closer is None or not isinstance(parent, syntax.expr):
        return False
    return closer.end() < file.span(parent)[1]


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
