"""Turn a file's device edits into its new text. Every other comment, blank and line end stays."""

import re
from collections.abc import Collection
from itertools import takewhile

from envbuild.port.devices.model import COPY_FUNCTION, DeviceEdit
from envbuild.source.draft import LINE_END, Edit, OffsetRange, edited
from envbuild.source.python import editing, syntax
from envbuild.source.python.file import PythonFile
from envbuild.source.python.notebook import STAND_IN

_COPY_DEFINITION = f'''
def {COPY_FUNCTION}(value):
\t"""Do without a GPU what .cuda() does: copy a tensor, and keep a module."""
\timport torch
\treturn value.clone() if torch.is_tensor(value) else value

'''
_LINE_END_AND_INDENTATION = re.compile(r"(\r\n|\r|\n)([ \t]*)")


def rewrite(file: PythonFile, edits: Collection[DeviceEdit]) -> str:
    """Return the file's text with these edits, and with the import and function that they need."""

    def innermost_first(edit: DeviceEdit) -> tuple[int, int]:
        start, end = file.span(edit.node)
        return end, -start

    # One edit may lie inside another, as in `torch.load(f).cuda()`, and the outer one may copy
    # it. So each takes in the finished edits within its node, and replaces them.
    finished: list[Edit] = []
    for edit in sorted(edits, key=innermost_first):
        start, _ = file.span(edit.node)
        inner = []
        while finished and finished[-1].start >= start:
            inner.append(finished.pop())
        finished.append(_text_edit(file, edit, inner))
    return edited(file.text, [*_new_top_statements(file, edits), *finished])


def _text_edit(file: PythonFile, edit: DeviceEdit, inner: list[Edit]) -> Edit:
    """Return the text edit for one device edit, which includes the `inner` ones."""
    node = edit.node
    span = file.span(node)
    if edit.form == "test":
        return Edit(*span, edit.test)
    if edit.form in ("to", "map_location"):
        assert isinstance(node, syntax.Call)
        change_call = _cuda_becomes_to if edit.form == "to" else _add_map_location
        return Edit(*span, edited(file.text, [*inner, *change_call(file, node, edit)], span))
    statement = file.enclosing_statement(node)
    if edit.form == "statement" and editing.has_own_lines(file, statement):
        return _put_under_if(file, statement, edit.test)

    on_cpu = edit.cpu
    if edit.form in ("or_receiver", "or_copy"):
        receiver = edited(file.text, inner, _receiver_span(file, node))
        on_cpu = f"{COPY_FUNCTION}({receiver})" if edit.form == "or_copy" else receiver
    either = f"{edited(file.text, inner, span)} if {edit.test} else {on_cpu}"
    if edit.needs_parentheses and not editing.is_parenthesised(file, node):
        either = f"({either})"
    return Edit(*span, either)


def _receiver_span(file: PythonFile, call: syntax.expr) -> OffsetRange:
    """Return the span of the x in `x.cuda()`, with any parentheses of its own."""
    assert isinstance(call, syntax.Call) and isinstance(call.func, syntax.Attribute)
    start, method_end = file.span(call.func)
    return start, editing.end_with_parentheses(file, call.func.value, method_end)


def _put_under_if(file: PythonFile, statement: syntax.stmt, test: str) -> Edit:
    """Put a statement under `if test:`, which reads better than a conditional expression."""
    start, end = file.span(statement)
    step = editing.indentation_step(file)
    source = file.source(statement)
    if not editing.has_multiline_string(statement):
        source = _LINE_END_AND_INDENTATION.sub(rf"\1{step}\2", source)
    indentation = editing.indentation_of(file, statement)
    return Edit(start, end, f"if {test}:{file.newline}{indentation}{step}{source}")


def _cuda_becomes_to(file: PythonFile, call: syntax.Call, edit: DeviceEdit) -> list[Edit]:
    """Turn `.cuda(...)` into `.to(...)`, with a device that depends on the test."""
    quote = edit.quote
    or_cpu = f" if {edit.test} else {quote}cpu{quote}"
    _, method_end = file.span(call.func)
    rename = Edit(method_end - len("cuda"), method_end, "to")
    device = syntax.argument(call, 0, "device")
    if isinstance(device, syntax.Constant) and isinstance(device.value, int):
        return [rename, Edit(*file.span(device), f"{quote}cuda:{device.value}{quote}{or_cpu}")]
    if device is not None:
        _, device_end = file.span(device)
        return [rename, Edit(device_end, device_end, or_cpu)]
    new_argument = f"{quote}cuda{quote}{or_cpu}"
    if call.keywords:
        first_keyword, _ = file.span(call.keywords[0])
        return [rename, Edit(first_keyword, first_keyword, f"{new_argument}, ")]
    closing_parenthesis = file.span(call)[1] - 1
    return [rename, Edit(closing_parenthesis, closing_parenthesis, new_argument)]


def _add_map_location(file: PythonFile, call: syntax.Call, edit: DeviceEdit) -> list[Edit]:
    argument = f"map_location=None if {edit.test} else {edit.quote}cpu{edit.quote}"
    return [editing.append_argument(file, call, argument)]


def _new_top_statements(file: PythonFile, edits: Collection[DeviceEdit]) -> list[Edit]:
    """Add `import torch` and the function that copies, each above the first edit that needs it."""
    additions = []
    if importing := [edit for edit in edits if edit.needs_import]:
        offset = _place_for_addition(file, _lines_above(file, importing))
        additions.append(Edit(offset, offset, f"import torch{file.newline}"))
    if copying := [edit for edit in edits if edit.form == "or_copy"]:
        lines = _lines_above(file, copying)
        if not any(getattr(line[0], "name", "") == COPY_FUNCTION for line in lines):
            offset = _place_for_addition(file, lines)
            definition = _COPY_DEFINITION.replace("\t", editing.indentation_step(file))
            additions.append(Edit(offset, offset, definition.replace("\n", file.newline)))
    return additions


def _lines_above(file: PythonFile, edits: list[DeviceEdit]) -> list[list[syntax.stmt]]:
    """Return the top-level statements above the first of these edits, grouped by their line."""
    first_line = min(edit.node.lineno for edit in edits)
    lines: list[list[syntax.stmt]] = []
    for statement in file.tree.body:
        if lines and not editing.starts_logical_line(file, statement):
            lines[-1].append(statement)
        else:
            lines.append([statement])
    return [line for line in lines if file.source_range(line[-1]).end_line < first_line]


def _place_for_addition(file: PythonFile, lines: list[list[syntax.stmt]]) -> int:
    """Return the offset after the last import among these lines, or else after their heading.

    The last import, because the code above it may set variables that torch reads as it loads.
    """
    imports = [line for line in lines if isinstance(line[0], syntax.AnyImport)]
    preceding = imports or list(takewhile(_is_heading, lines))
    if not preceding:
        return editing.statement_start(file, file.tree.body[0])
    _, end = file.span(preceding[-1][-1])
    line_end = LINE_END.search(file.text, end)
    assert line_end, "the line of an edit follows"
    return line_end.end()


def _is_heading(line: list[syntax.stmt]) -> bool:
    """Return whether a line must stay on top: a docstring, or a notebook's magic."""
    match line:
        case [syntax.Expr(syntax.Constant(str()))]:
            return True
        case [syntax.Expr(syntax.Name(name))]:
            return bool(STAND_IN.fullmatch(name))
    return False
