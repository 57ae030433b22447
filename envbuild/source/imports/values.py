"""Work out the string that an expression stands for, as far as that is possible without running it.

The strings of interest are folders that are put on `sys.path`, and names of modules.
"""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Sequence

# Stands for the part of a string that is known only at run time.
UNKNOWN = "*"

_MAX_DEPTH = 30
_PLACEHOLDER = re.compile(r"%s|\{\w*\}")
# Functions and methods whose result names the same file as their input.
_SAME_PATH = {"abspath", "realpath", "normpath", "resolve", "absolute", "as_posix", "str", "fspath"}
_OS_CONSTANTS = {"pardir": "..", "curdir": ".", "sep": "/"}
# The field that holds a literal's value. Python 3.7 has one class of node for each type.
_LITERAL_FIELDS = {"Constant": "value", "NameConstant": "value", "Str": "s", "Num": "n"}


def last_name(node: ast.AST | None) -> str:
    """Return `join` for both `join` and `os.path.join`, and "" for what is no name."""
    if isinstance(node, ast.Name):
        return node.id
    return getattr(node, "attr", "")


def dotted(node: ast.AST | None) -> str:
    """Return a name such as `os.path.join` as it is written, and "" for what is no name."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def literal(node: ast.AST | None) -> object:
    """Return the value of a literal, and None for any other node."""
    kind = type(node).__name__
    if kind == "Index":  # wraps a subscript before Python 3.9
        return literal(vars(node)["value"])
    field = _LITERAL_FIELDS.get(kind)
    return getattr(node, field) if field else None


class Values:
    """This follows the assignments of one file in their order. A relative path stays relative."""

    def __init__(self, path: str) -> None:
        self._path = path
        # A name has several values if it is a list, or the variable of a loop over one.
        self._assigned: dict[str, list[str]] = {
            "__file__": [path],
            "__name__": ["."],
            "__package__": ["."],
        }
        # The defaults of command-line options, which stand for attributes such as `args.model`.
        self.option_defaults: dict[str, str] = {}

    def assign(self, name: str, node: ast.AST) -> None:
        """Record that a name now holds the value of an expression."""
        self._assigned[name] = self.items(node)

    def items(self, node: ast.AST) -> list[str]:
        """Return the items of a list, or every value that a name takes."""
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            return [self.evaluate(item) for item in node.elts]
        if isinstance(node, ast.Name):
            return self._assigned.get(node.id, [UNKNOWN])
        return [self.evaluate(node)]

    def choices(self, node: ast.AST) -> list[str]:
        """Return the value of an expression for each turn of a loop over a known list."""
        variable = self._loop_variable_in(node)
        if variable is None:
            return [self.evaluate(node)]
        items = self._assigned[variable]
        values = []
        for item in items:
            self._assigned[variable] = [item]
            values.append(self.evaluate(node))
        self._assigned[variable] = items
        return values

    def _loop_variable_in(self, node: ast.AST) -> str | None:
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and len(self._assigned.get(part.id, ())) > 1:
                return part.id
        return None

    def evaluate(self, node: ast.AST, depth: int = 0) -> str:
        """Return the string that an expression gives, with UNKNOWN for each unknown part."""
        text = literal(node)
        if isinstance(text, str):
            return text
        if depth > _MAX_DEPTH:
            return UNKNOWN
        if isinstance(node, ast.Name):
            values = self._assigned.get(node.id, [])
            return values[0] if len(values) == 1 else UNKNOWN
        if isinstance(node, ast.JoinedStr):
            return "".join(self.evaluate(part, depth + 1) for part in node.values)
        if isinstance(node, ast.FormattedValue):
            return self.evaluate(node.value, depth + 1)
        if isinstance(node, ast.BinOp):
            return self._evaluate_operator(node, depth + 1)
        if isinstance(node, ast.Call):
            return self._evaluate_call(node, depth + 1)
        if isinstance(node, ast.Subscript):
            return self._evaluate_item(node.value, literal(node.slice), depth + 1)
        if isinstance(node, ast.Attribute):
            return self._evaluate_attribute(node, depth + 1)
        return UNKNOWN

    def _evaluate_attribute(self, node: ast.Attribute, depth: int) -> str:
        if node.attr == "parent":
            return _parent(self.evaluate(node.value, depth))
        if node.attr in self.option_defaults:
            return self.option_defaults[node.attr]
        return _OS_CONSTANTS.get(node.attr, UNKNOWN)

    def _evaluate_operator(self, node: ast.BinOp, depth: int) -> str:
        left = self.evaluate(node.left, depth)
        operands = node.right.elts if isinstance(node.right, ast.Tuple) else [node.right]
        right = [self.evaluate(operand, depth) for operand in operands]
        if isinstance(node.op, ast.Mod):
            return _fill_in(left, right)
        if isinstance(node.op, ast.Div):
            return posixpath.join(left, *right)
        if isinstance(node.op, ast.Add):
            return "".join([left, *right])
        return UNKNOWN

    def _evaluate_item(self, sequence: ast.AST, index: object, depth: int) -> str:
        """Evaluate `path.parents[n]`, `sys.path[0]` or `os.path.split(path)[0]`."""
        if not isinstance(index, int):
            return UNKNOWN
        if isinstance(sequence, ast.Attribute) and sequence.attr == "parents":
            return posixpath.normpath(self.evaluate(sequence.value, depth) + "/.." * (index + 1))
        if index != 0:
            return UNKNOWN
        if dotted(sequence) == "sys.path":
            return posixpath.dirname(self._path)
        if isinstance(sequence, ast.Call) and sequence.args:
            is_split = dotted(sequence.func).endswith(("path.split", "osp.split"))
            if is_split:
                return _parent(self.evaluate(sequence.args[0], depth))
        return UNKNOWN

    def _evaluate_call(self, node: ast.Call, depth: int) -> str:
        """Evaluate a call of os.path, of pathlib, or of a string's `format`."""
        function = last_name(node.func)
        arguments = [self.evaluate(argument, depth) for argument in node.args]
        owner = UNKNOWN  # the object whose method is called
        if isinstance(node.func, ast.Attribute):
            owner = self.evaluate(node.func.value, depth)

        if function in ("getcwd", "cwd"):
            return "."
        if function in _SAME_PATH:
            return arguments[0] if arguments else owner
        if function == "dirname" and arguments:
            return _parent(arguments[0])
        if function == "format":
            return _fill_in(owner, arguments)
        if function == "joinpath":
            return posixpath.join(owner, *arguments)
        # The `join` of a known string is not that of os.path.
        if function == "Path" or (function == "join" and owner == UNKNOWN):
            return posixpath.join(*arguments) if arguments else "."
        return UNKNOWN


def _parent(path: str) -> str:
    if UNKNOWN in path:
        return UNKNOWN
    return posixpath.normpath(posixpath.join(path, ".."))


def _fill_in(template: str, values: Sequence[str]) -> str:
    """Replace each `%s` or `{}` of a template with the next value."""
    remaining = iter(values)
    return _PLACEHOLDER.sub(lambda _: next(remaining, UNKNOWN), template)
