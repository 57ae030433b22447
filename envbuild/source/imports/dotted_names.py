"""List the dotted names of other packages that a file uses, such as `numpy.linalg.norm`.

The probe looks them up in the real environment. A name is left out wherever the file may mean
something else by it, or is prepared to do without it.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from typing import NamedTuple

# Code that tests one of these chooses between releases or systems.
_ASKING_WORDS = ("hasattr", "getattr", "version", "platform", "os.name")


class DottedName(NamedTuple):
    """A file uses this name, spelled out from its top module."""

    name: str
    line: int
    # If it is called: how many positional arguments it gets, and its keywords.
    is_called: bool = False
    positional: int = 0
    keywords: tuple[str, ...] = ()
    # Whether `*args` or `**options` may pass more.
    has_more_arguments: bool = False


def dotted_names(source: bytes) -> list[DottedName]:
    """Return the names that a module imports or reads, also inside its functions."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
        reader = _NameReader(_aliases_in(tree))
        reader.visit(tree)
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [use for use in reader.uses if not _is_below(use.name, reader.assigned)]


def _is_below(name: str, parents: set[str]) -> bool:
    return any(f"{name}.".startswith(f"{parent}.") for parent in parents)


def _bindings(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each name that the file binds, with what it imports by that, or else with ""."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield (
                    alias.asname or alias.name,
                    "" if node.level else f"{node.module}.{alias.name}",
                )
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id, ""
        elif isinstance(node, ast.arg):
            yield node.arg, ""
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield node.name, ""


def _aliases_in(tree: ast.AST) -> dict[str, str]:
    """Return the names that stand for one and the same import everywhere in the file."""
    aliases: dict[str, str] = {}
    for name, target in _bindings(tree):
        aliases[name] = target if aliases.get(name, target) == target else ""
    return {name: target for name, target in aliases.items() if target}


def _written_name(node: ast.AST) -> str:
    """Return `a.b.c` as text, or "" for any other expression."""
    if isinstance(node, ast.Name):
        return node.id
    owner = _written_name(node.value) if isinstance(node, ast.Attribute) else ""
    return f"{owner}.{node.attr}" if owner and isinstance(node, ast.Attribute) else ""


def _asks_first(test: ast.AST) -> bool:
    words = " ".join(_written_name(node) for node in ast.walk(test)).lower()
    return any(word in words for word in _ASKING_WORDS)


class _NameReader(ast.NodeVisitor):
    """This collects the uses, and passes over code that expects a name to be missing."""

    def __init__(self, aliases: dict[str, str]) -> None:
        self._aliases = aliases
        self.uses: list[DottedName] = []
        # The names that the file itself sets, as in `numpy.float = float`.
        self.assigned: set[str] = set()

    def _full_name(self, node: ast.AST) -> str:
        first, dot, rest = _written_name(node).partition(".")
        return self._aliases[first] + dot + rest if first in self._aliases else ""

    def visit_Import(self, node: ast.Import) -> None:
        self.uses += [DottedName(alias.name, node.lineno) for alias in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            if not node.level and alias.name != "*":
                self.uses.append(DottedName(f"{node.module}.{alias.name}", node.lineno))

    def visit_Attribute(self, node: ast.Attribute) -> None:
        name = self._full_name(node)
        if not name:
            self.generic_visit(node)
        elif isinstance(node.ctx, ast.Load):
            self.uses.append(DottedName(name, node.lineno))
        else:
            self.assigned.add(name)

    def visit_Call(self, node: ast.Call) -> None:
        name = self._full_name(node.func)
        if not name:
            self.generic_visit(node)
            return
        plain = [argument for argument in node.args if not isinstance(argument, ast.Starred)]
        keywords = tuple(keyword.arg for keyword in node.keywords if keyword.arg)
        has_more = len(plain) + len(keywords) < len(node.args) + len(node.keywords)
        self.uses.append(DottedName(name, node.lineno, True, len(plain), keywords, has_more))
        for argument in (*node.args, *node.keywords):
            self.visit(argument)

    def visit_Try(self, node: ast.Try) -> None:
        if not node.handlers:
            self.generic_visit(node)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        if not _asks_first(node.test):
            self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self.visit_If(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        if not _asks_first(node):
            self.generic_visit(node)
