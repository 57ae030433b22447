"""The text that an expression stands for, as far as it can be known without running anything."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Sequence

# Stands for the part of a text that is known only at run time.
UNKNOWN = "*"
_LONGEST_CHAIN = 30
_PLACEHOLDER = re.compile(r"%s|\{\w*\}")
_UNCHANGED = {"abspath", "realpath", "normpath", "resolve", "absolute", "as_posix", "str", "fspath"}


def last_name(node: ast.AST | None) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def dotted(node: ast.AST | None) -> str:
    """`os.path.join` as written; empty for what is no chain of names."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def literal(node: ast.AST | None) -> object:
    kind = type(node).__name__
    if kind == "Index":  # before Python 3.9
        return literal(vars(node)["value"])
    field = {"Constant": "value", "NameConstant": "value", "Str": "s", "Num": "n"}.get(kind)
    return getattr(node, field) if field else None


class Values:
    """Follows a file's assignments in their order. A relative path stays relative."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._assigned: dict[str, list[str]] = {
            "__file__": [path],
            "__name__": ["."],
            "__package__": ["."],
        }
        self.defaults: dict[str, str] = {}

    def assign(self, name: str, node: ast.AST) -> None:
        self._assigned[name] = self.each(node)

    def each(self, node: ast.AST) -> list[str]:
        """The items of a list, or every value that a name takes."""
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            return [self.of(item) for item in node.elts]
        if isinstance(node, ast.Name):
            return self._assigned.get(node.id, [UNKNOWN])
        return [self.of(node)]

    def choices(self, node: ast.AST) -> list[str]:
        """The value of `node` for each item of a list that one of its names runs through."""
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        varying = next((name for name in names if len(self._assigned.get(name, ())) > 1), None)
        if varying is None:
            return [self.of(node)]
        items, found = self._assigned[varying], []
        for item in items:
            self._assigned[varying] = [item]
            found.append(self.of(node))
        self._assigned[varying] = items
        return found

    def of(self, node: ast.AST, depth: int = 0) -> str:
        text = literal(node)
        if isinstance(text, str):
            return text
        if depth > _LONGEST_CHAIN:
            return UNKNOWN
        if isinstance(node, ast.Name):
            values = self._assigned.get(node.id, [])
            return values[0] if len(values) == 1 else UNKNOWN
        if isinstance(node, ast.JoinedStr):
            return "".join(self.of(part, depth + 1) for part in node.values)
        if isinstance(node, ast.FormattedValue):
            return self.of(node.value, depth + 1)
        if isinstance(node, ast.BinOp):
            return self._of_operation(node, depth + 1)
        if isinstance(node, ast.Call):
            return self._of_call(node, depth + 1)
        if isinstance(node, ast.Subscript):
            return self._of_item(node.value, literal(node.slice), depth + 1)
        if isinstance(node, ast.Attribute):
            if node.attr == "parent":
                return _above(self.of(node.value, depth + 1))
            return {"pardir": "..", "curdir": ".", "sep": "/", **self.defaults}.get(
                node.attr, UNKNOWN
            )
        return UNKNOWN

    def _of_operation(self, node: ast.BinOp, depth: int) -> str:
        left = self.of(node.left, depth)
        parts = node.right.elts if isinstance(node.right, ast.Tuple) else [node.right]
        right = [self.of(part, depth) for part in parts]
        if isinstance(node.op, ast.Mod):
            return _filled(left, right)
        if isinstance(node.op, ast.Div):
            return posixpath.join(left, *right)
        return "".join([left, *right]) if isinstance(node.op, ast.Add) else UNKNOWN

    def _of_item(self, whole: ast.AST, index: object, depth: int) -> str:
        if not isinstance(index, int):
            return UNKNOWN
        if isinstance(whole, ast.Attribute) and whole.attr == "parents":
            return posixpath.normpath(self.of(whole.value, depth) + "/.." * (index + 1))
        if index == 0 and dotted(whole) == "sys.path":
            return posixpath.dirname(self._path)
        splits = isinstance(whole, ast.Call) and dotted(whole.func).endswith(
            ("path.split", "osp.split")
        )
        if index == 0 and splits and isinstance(whole, ast.Call) and whole.args:
            return _above(self.of(whole.args[0], depth))
        return UNKNOWN

    def _of_call(self, node: ast.Call, depth: int) -> str:
        name, arguments = last_name(node.func), [self.of(one, depth) for one in node.args]
        owner = self.of(node.func.value, depth) if isinstance(node.func, ast.Attribute) else UNKNOWN
        if name in ("getcwd", "cwd"):
            return "."
        if name in _UNCHANGED:
            return arguments[0] if arguments else owner
        if name == "dirname" and arguments:
            return _above(arguments[0])
        if name == "format":
            return _filled(owner, arguments)
        if name == "joinpath":
            return posixpath.join(owner, *arguments)
        if name == "Path" or (name == "join" and owner == UNKNOWN):
            return posixpath.join(*arguments or ".")
        return UNKNOWN


def _above(path: str) -> str:
    return UNKNOWN if UNKNOWN in path else posixpath.normpath(posixpath.join(path, ".."))


def _filled(template: str, values: Sequence[str]) -> str:
    rest = iter(values)
    return _PLACEHOLDER.sub(lambda _: next(rest, UNKNOWN), template)
