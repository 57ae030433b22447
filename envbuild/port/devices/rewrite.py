"""Apply edits with libcst, which keeps every comment, blank and line end."""

from collections.abc import Collection, Sequence

import libcst as cst
from libcst import matchers
from libcst.metadata import MetadataWrapper, PositionProvider

from envbuild.port.devices.model import COPY_FUNCTION as COPY
from envbuild.port.devices.model import DeviceEdit
from envbuild.source.python.file import SourceRange
from envbuild.source.python.notebook import STAND_IN

_TIGHT_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
_COMMA = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
_COPY_FUNCTION = f'''\
def {COPY}(value):
    """Do without a GPU what .cuda() does: copy a tensor, and keep a module."""
    import torch
    return value.clone() if torch.is_tensor(value) else value
'''


def rewrite(text: str, edits: Collection[DeviceEdit]) -> tuple[str, set[DeviceEdit]]:
    """The new text, and the edits that went into it."""
    # libcst drops a last line end that is a lone CR.
    padding = "\n" if text.endswith("\r") else ""
    try:
        module = cst.parse_module(text + padding)
        if module.code != text + padding:
            return text, set()
        rewriter = _Rewriter(edits)
        code = MetadataWrapper(module, unsafe_skip_copy=True).visit(rewriter).code
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError):
        return text, set()
    return code.removesuffix(padding), rewriter.applied


class _Rewriter(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, edits: Collection[DeviceEdit]) -> None:
        super().__init__()
        self._edits = {edit.span: edit for edit in edits}
        self.applied: set[DeviceEdit] = set()

    def _span(self, node: cst.CSTNode) -> SourceRange:
        place = self.get_metadata(PositionProvider, node)
        return SourceRange(place.start.line, place.start.column, place.end.line, place.end.column)

    def on_leave(self, original_node, updated_node):  # type: ignore[no-untyped-def]
        if isinstance(original_node, cst.BaseExpression):
            edit = self._edits.get(self._span(original_node))
            if edit and edit not in self.applied:
                self.applied.add(edit)
                return _edited(updated_node, edit)
        return super().on_leave(original_node, updated_node)

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.BaseStatement:
        """A call that has its line to itself reads better under an `if` than in an expression."""
        match original_node.body, updated_node.body:
            case [cst.Expr(value=call)], [cst.Expr(value=cst.IfExp() as either) as statement]:
                edit = self._edits.get(self._span(call))
                if edit and edit.form == "statement":
                    body = [
                        statement.with_changes(value=either.body.with_changes(**_outer(either)))
                    ]
                    line = updated_node.with_changes(body=body, leading_lines=())
                    block = cst.IndentedBlock([line])
                    return cst.If(either.test, block, leading_lines=updated_node.leading_lines)
        return updated_node

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        body = list(updated_node.body)
        copies = [edit for edit in self.applied if edit.form == "or_copy"]
        imports = [edit for edit in self.applied if edit.needs_import]
        added: list[tuple[int, cst.SimpleStatementLine | cst.BaseCompoundStatement]] = []
        if imports:
            at = _place_for_import(self._before(original_node, imports))
            added.append((at, cst.parse_statement("import torch")))
        if copies:
            before = self._before(original_node, copies)
            is_copy = matchers.FunctionDef(matchers.Name(COPY))
            if not any(matchers.matches(statement, is_copy) for statement in before):
                added.append((_place_for_import(before), _copy_function()))
        for earlier, (at, statement) in enumerate(sorted(added, key=lambda pair: pair[0])):
            body.insert(at + earlier, statement)
        return updated_node.with_changes(body=body)

    def _before(self, module: cst.Module, edits: Sequence[DeviceEdit]) -> list[cst.BaseStatement]:
        """Return the statements that end before the first of these edits."""
        line = min(edit.span[0] for edit in edits)
        return [statement for statement in module.body if self._span(statement)[2] < line]


def _copy_function() -> cst.FunctionDef:
    function = cst.ensure_type(cst.parse_statement(_COPY_FUNCTION), cst.FunctionDef)
    blank = [cst.EmptyLine(indent=False)]
    return function.with_changes(leading_lines=blank, body=function.body.with_changes(footer=blank))


def _place_for_import(statements: Sequence[cst.BaseStatement]) -> int:
    """After the last import: code above it may set variables that torch reads as it loads."""
    imports = matchers.SimpleStatementLine(
        [matchers.Import() | matchers.ImportFrom(), matchers.ZeroOrMore()]
    )
    heading = matchers.SimpleString() | matchers.Name(matchers.MatchRegex(STAND_IN.pattern))
    headings = matchers.SimpleStatementLine([matchers.Expr(heading)])
    after = [at + 1 for at, each in enumerate(statements) if matchers.matches(each, imports)]
    others = (at for at, each in enumerate(statements) if not matchers.matches(each, headings))
    return after[-1] if after else next(others, len(statements))


def _outer(node: cst.BaseExpression) -> dict[str, object]:
    return {"lpar": node.lpar, "rpar": node.rpar}


def _edited(node: cst.BaseExpression, edit: DeviceEdit) -> cst.BaseExpression:
    cpu = cst.SimpleString(f"{edit.quote}cpu{edit.quote}")
    test = cst.parse_expression(edit.test)
    match edit.form, node:
        case "test", _:
            return test.with_changes(**_outer(node))
        case "map_location", cst.Call():
            value = cst.IfExp(test, cst.Name("None"), cpu)
            return _appended(node, cst.Arg(value, cst.Name("map_location"), _TIGHT_EQUAL))
        case "to", cst.Call():
            return _moved(node, test, cpu, edit.quote)
        case "or_receiver", cst.Call(func=cst.Attribute(value=receiver)):
            otherwise = receiver.deep_clone()
        case "or_copy", cst.Call(func=cst.Attribute(value=receiver)):
            otherwise = cst.Call(cst.Name(COPY), [cst.Arg(receiver.deep_clone())])
        case _:
            otherwise = cst.parse_expression(edit.cpu)
    either = cst.IfExp(test, node.with_changes(lpar=(), rpar=()), otherwise)
    if edit.needs_parentheses and not node.lpar:
        return either.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return either.with_changes(**_outer(node))


def _moved(call: cst.Call, test: cst.BaseExpression, cpu: cst.SimpleString, quote: str) -> cst.Call:
    arguments = list(call.args)
    for at, argument in enumerate(arguments):
        if argument.keyword is None or argument.keyword.value == "device":
            device = argument.value
            if isinstance(device, cst.Integer):
                device = cst.SimpleString(f"{quote}cuda:{device.evaluated_value}{quote}")
            arguments[at] = argument.with_changes(value=cst.IfExp(test, device, cpu))
            break
    else:
        arguments.insert(0, cst.Arg(cst.IfExp(test, cst.SimpleString(f"{quote}cuda{quote}"), cpu)))
    return call.with_changes(func=call.func.with_changes(attr=cst.Name("to")), args=arguments)


def _appended(call: cst.Call, new: cst.Arg) -> cst.Call:
    """In a call with one argument a line, the new one gets a line too."""
    *others, last = call.args
    has_comma = isinstance(last.comma, cst.Comma)
    closing = (
        last.comma.whitespace_after
        if isinstance(last.comma, cst.Comma)
        else last.whitespace_after_arg
    )
    opening = call.whitespace_before_args
    between = _COMMA
    if isinstance(closing, cst.ParenthesizedWhitespace):
        # A comment stays with the argument that it follows.
        indent = opening if isinstance(opening, cst.ParenthesizedWhitespace) else closing
        between = cst.Comma(whitespace_after=closing.with_changes(last_line=indent.last_line))
        closing = cst.ParenthesizedWhitespace(indent=closing.indent, last_line=closing.last_line)
    last = last.with_changes(comma=between, whitespace_after_arg=cst.SimpleWhitespace(""))
    if has_comma:
        new = new.with_changes(comma=cst.Comma(whitespace_after=closing))
    else:
        new = new.with_changes(whitespace_after_arg=closing)
    return call.with_changes(args=[*others, last, new])
