"""The one model of a user's Python file: its tree, its scopes, and what its names mean."""

import ast
import builtins
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import InputError
from envbuild.core.text import read
from envbuild.source.draft import LINE_END, OffsetRange, line_starts
from envbuild.source.python import syntax

# A parsed file takes about 70 bytes of memory for each character of its text.
_CACHED_CHARACTERS = 1_500_000
# The parser uses one object for every `+`, so these have no single parent and are left out.
_SHARED_NODES = (ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop)
_BINDING_NODES = (
    *(ast.Name, ast.arg, ast.alias, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
    *(ast.ExceptHandler, ast.MatchAs, ast.MatchStar),
)


class SourceRange(NamedTuple):
    """This is where a node lies. Lines count from 1, and columns from 0, in characters."""

    line: int
    column: int
    end_line: int
    end_column: int


class ImportBinding(NamedTuple):
    """What an imported name stands for, and the statement that imports it."""

    meaning: str
    statement: syntax.AnyImport


class PythonFile:
    """This is parsed Python source. It is shared between callers, so never change its tree.

    Use `parse_python` or `read_python` for a user's files. The constructor bypasses their cache,
    and raises SyntaxError for every text that this Python cannot parse.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        # Warnings, as of invalid escapes in the user's strings, are none of envbuild's business.
        with warnings.catch_warnings(action="ignore"):
            try:
                self.tree = ast.parse(text)
            except (RecursionError, MemoryError):
                raise SyntaxError("nested too deeply") from None
            except ValueError as error:  # a null byte
                raise SyntaxError(str(error)) from None

    # The tree

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Map every node but the module to its parent. Keys are in the order of `nodes`."""
        parents: dict[ast.AST, ast.AST] = {}
        pending: list[tuple[ast.AST, ast.AST]] = [
            (statement, self.tree) for statement in reversed(self.tree.body)
        ]
        while pending:
            node, parent = pending.pop()
            parents[node] = parent
            for child in reversed(list(ast.iter_child_nodes(node))):
                if not isinstance(child, _SHARED_NODES):
                    pending.append((child, node))
        return parents

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """List every node, depth first, with each parent before its children."""
        return [self.tree, *self.parents]

    def parent(self, node: ast.AST) -> ast.AST | None:
        """Return the parent of a node, or None for the module."""
        return self.parents.get(node)

    def steps_up(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Yield each child with its parent, on the way from `node` to the module."""
        while node in self.parents:
            yield node, self.parents[node]
            node = self.parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes around `node`, from its parent to the module."""
        for _, parent in self.steps_up(node):
            yield parent

    def enclosing_statement(self, node: ast.AST) -> ast.stmt:
        """Return the nearest statement that is or holds `node`."""
        while not isinstance(node, ast.stmt):
            node = self.parents[node]
        return node

    def call_taking(self, node: ast.AST) -> ast.Call | None:
        """Return the call that has `node` as an argument, by position or by keyword."""
        parent = self.parent(node)
        if isinstance(parent, ast.keyword):
            parent = self.parent(parent)
        return parent if isinstance(parent, ast.Call) and parent.func is not node else None

    def enclosing_function(self, node: ast.AST) -> syntax.AnyFunctionDef | None:
        """Return the nearest `def` around a node."""
        for ancestor in self.ancestors(node):
            if isinstance(ancestor, syntax.AnyFunctionDef):
                return ancestor
        return None

    def enclosing_tries(self, node: ast.AST) -> Iterator[ast.Try]:
        """Yield each `try` that has `node` in its body (not in a handler), innermost first."""
        for child, parent in self.steps_up(node):
            if isinstance(parent, ast.Try) and child in parent.body:
                yield parent

    def top_statement(self, node: ast.AST) -> ast.stmt:
        """Return the statement of the module's own body that holds `node`."""
        while self.parents[node] is not self.tree:
            node = self.parents[node]
        assert isinstance(node, ast.stmt)
        return node

    # Scopes

    @cached_property
    def _scopes(self) -> dict[ast.AST, ast.AST]:
        scopes: dict[ast.AST, ast.AST] = {self.tree: self.tree}
        for node, parent in self.parents.items():
            scopes[node] = parent if _is_in_body_of_scope(node, parent) else scopes[parent]
        return scopes

    def scope(self, node: ast.AST) -> ast.AST:
        """Return the function, lambda, class or module in which `node` is evaluated."""
        return self._scopes[node]

    def _visible_scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the scopes whose names `node` can read. A method cannot read its class's."""
        scope = self._scopes[node]
        yield scope
        while scope is not self.tree:
            scope = self._scopes[scope]
            if not isinstance(scope, ast.ClassDef):
                yield scope

    def runs_at_import(self, node: ast.AST) -> bool:
        """Return whether `node` is outside the body of every function."""
        return not any(isinstance(scope, syntax.Function) for scope in self._visible_scopes(node))

    def function_of(self, parameter: ast.arg) -> ast.AST:
        """Return the function or lambda that has this parameter."""
        return self.parents[self.parents[parameter]]

    # Names

    @cached_property
    def _bindings(self) -> dict[tuple[ast.AST, str], list[ast.AST]]:
        """Map a scope and a name to the nodes that bind it there."""
        bindings: dict[tuple[ast.AST, str], list[ast.AST]] = {}
        for node in self.nodes:
            name = syntax.bound_name(node) if isinstance(node, _BINDING_NODES) else None
            if name:
                scope = self.function_of(node) if isinstance(node, ast.arg) else self._scopes[node]
                bindings.setdefault((scope, name), []).append(node)
        return bindings

    @cached_property
    def _attribute_targets(self) -> dict[str, list[ast.AST]]:
        targets: dict[str, list[ast.AST]] = {}
        for node in self.nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                targets.setdefault(node.attr, []).append(node)
        return targets

    def bindings(self, name: str, at: ast.AST) -> list[ast.AST]:
        """Return the nodes that bind `name` in the nearest scope, seen from `at`, that has any."""
        for scope in self._visible_scopes(at):
            if (scope, name) in self._bindings:
                return self._bindings[scope, name]
        return []

    def bindings_of(self, node: ast.AST) -> list[ast.AST]:
        """Return the nodes that bind a name or an attribute.

        Types are not known, so `self.device` is bound by an assignment to any object's `.device`.
        """
        if isinstance(node, ast.Name):
            return self.bindings(node.id, node)
        if isinstance(node, ast.Attribute):
            return self._attribute_targets.get(node.attr, [])
        return []

    @cached_property
    def imports(self) -> dict[str, list[ImportBinding]]:
        """Map each name that an import binds, in any scope, to its imports. `*` is such a name."""
        imports: dict[str, list[ImportBinding]] = {}
        for statement in self.nodes:
            if not isinstance(statement, syntax.AnyImport):
                continue
            for alias in statement.names:
                binding = ImportBinding(self.meaning_of(alias), statement)
                imports.setdefault(syntax.bound_name(alias) or "", []).append(binding)
        return imports

    def meaning_of(self, alias: ast.alias) -> str:
        """Return what the name that `alias` binds stands for: `import os.path` binds just `os`."""
        statement = self.parents[alias]
        assert isinstance(statement, syntax.AnyImport)
        if isinstance(statement, ast.Import) and not alias.asname:
            return alias.name.partition(".")[0]
        return syntax.imported_name(statement, alias)

    @cached_property
    def assigned(self) -> set[str]:
        """Return the names that anything but an import binds, in any scope."""
        names = set()
        for (_, name), nodes in self._bindings.items():
            if not all(isinstance(node, ast.alias) for node in nodes):
                names.add(name)
        return names

    @cached_property
    def bound(self) -> set[str]:
        """Return the names that anything binds, in any scope."""
        return self.assigned | self.imports.keys()

    def may_hide_builtin(self, name: str) -> bool:
        """Return whether the name of a builtin may mean something else in this file.

        `from torch import *` brings torch's own `float`, `int` and `bool`.
        """
        starred = [binding.meaning for binding in self.imports.get("*", ())]
        may_be_starred = any(not meaning.startswith("numpy.") for meaning in starred)
        return hasattr(builtins, name) and (name in self.bound or may_be_starred)

    def reads(self, name: str) -> list[ast.expr]:
        """Return every place that reads this name, in any scope."""
        return [
            node
            for node in self.nodes
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
        ]

    def qualified_name(self, node: ast.AST | None) -> str:
        """Return what a name or a chain of attributes means through the imports, or else "".

        After `import numpy as np`, `np.linalg.inv` is "numpy.linalg.inv", except in a function
        that has a parameter or variable called `np`.
        """
        root, attributes = syntax.split_attributes(node)
        if not isinstance(root, ast.Name) or root.id not in self.imports:
            return ""
        bindings = self.bindings(root.id, root)
        for binding in bindings:
            if isinstance(binding, ast.alias):
                return ".".join([self.meaning_of(binding), *attributes])
        if bindings and not self._is_global(bindings[0]):
            return ""
        # Only some other function imports it, as after `global np`.
        return ".".join([self.imports[root.id][0].meaning, *attributes])

    def _is_global(self, binding: ast.AST) -> bool:
        return not isinstance(binding, ast.arg) and self._scopes[binding] is self.tree

    def calls(self, *names: str) -> list[ast.Call]:
        """Return the calls of the functions with these qualified names, or all calls if none."""
        calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        if not names:
            return calls
        return [call for call in calls if self.qualified_name(call.func) in names]

    # Values

    def assigned_value(self, binding: ast.AST) -> ast.expr | None:
        """Return the value that an assignment gives this target, or None for other bindings."""
        statement = self.parent(binding)
        return statement.value if isinstance(statement, ast.Assign | ast.AnnAssign) else None

    def default_of(self, parameter: ast.arg) -> ast.expr | None:
        """Return the default value of a parameter, if it has one."""
        signature = self.parents[parameter]
        assert isinstance(signature, ast.arguments)
        positional = [*signature.posonlyargs, *signature.args]
        defaults: dict[ast.arg, ast.expr | None] = {}
        defaults.update(zip(reversed(positional), reversed(signature.defaults), strict=False))
        defaults.update(zip(signature.kwonlyargs, signature.kw_defaults, strict=True))
        return defaults.get(parameter)

    def possible_values(self, node: ast.AST) -> list[ast.expr | None]:
        """Return what each binding of a name or attribute gives it; None where that is unknown.

        A parameter counts as having its default.
        """
        values = []
        for binding in self.bindings_of(node):
            if isinstance(binding, ast.arg):
                values.append(self.default_of(binding))
            else:
                values.append(self.assigned_value(binding))
        return values

    def constant_string(self, node: ast.AST | None) -> str | None:
        """Return the value of a string literal, or of a name that is only ever given that one."""
        if not isinstance(node, ast.Name):
            return syntax.string(node)
        strings = {syntax.string(value) for value in self.possible_values(node)}
        return strings.pop() if len(strings) == 1 else None

    # Places in the text

    @cached_property
    def lines(self) -> list[str]:
        """List the lines of the text, without their line ends."""
        return LINE_END.split(self.text)

    @cached_property
    def newline(self) -> str:
        """Return the line end to use for new lines, which is that of the first line."""
        line_end = LINE_END.search(self.text)
        return line_end[0] if line_end else "\n"

    @cached_property
    def _line_starts(self) -> list[int]:
        return line_starts(self.text)

    def source_range(self, node: syntax.Placed) -> SourceRange:
        """Return the lines and columns at which a node starts and ends."""
        assert node.end_lineno is not None and node.end_col_offset is not None
        column = self._column(node.lineno, node.col_offset)
        end_column = self._column(node.end_lineno, node.end_col_offset)
        return SourceRange(node.lineno, column, node.end_lineno, end_column)

    def _column(self, line: int, byte_offset: int) -> int:
        """Turn the parser's column, which counts bytes of UTF-8, into characters."""
        text = self.lines[line - 1]
        if text.isascii():
            return byte_offset
        return len(text.encode()[:byte_offset].decode(errors="ignore"))

    def span(self, node: syntax.Placed) -> OffsetRange:
        """Return the offsets in `text` at which a node starts and ends."""
        line, column, end_line, end_column = self.source_range(node)
        return self._line_starts[line - 1] + column, self._line_starts[end_line - 1] + end_column

    def source(self, node: syntax.Placed) -> str:
        """Return a node's text, as it is written."""
        start, end = self.span(node)
        return self.text[start:end]


def _is_in_body_of_scope(node: ast.AST, parent: ast.AST) -> bool:
    """Return whether `parent` opens a scope in which `node` runs, unlike a decorator or default."""
    if isinstance(parent, ast.Lambda):
        return node is parent.body
    is_definition = isinstance(parent, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef))
    return is_definition and isinstance(node, ast.stmt)


class _RecentFiles:
    """This holds the files that were asked for last, up to a total length of their texts.

    The key is the text itself, so a file that has changed is never mistaken for its old self.
    """

    def __init__(self) -> None:
        self._files: OrderedDict[str, PythonFile] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def get(self, text: str) -> PythonFile:
        """Return the parsed text, and forget the files that have gone unused for longest."""
        with self._lock:
            if text in self._files:
                self._files.move_to_end(text)
                return self._files[text]
            file = self._files[text] = PythonFile(text)
            self._characters += len(text)
            while self._characters > _CACHED_CHARACTERS:
                forgotten, _ = self._files.popitem(last=False)
                self._characters -= len(forgotten)
            return file


_recent_files = _RecentFiles()


def parse_python(text: str) -> PythonFile:
    """Parse a text, unless that was done lately. Raise SyntaxError if this Python cannot."""
    return _recent_files.get(text)


def try_parse_python(text: str) -> PythonFile | None:
    """Parse a text as `parse_python` does, but return None if this Python cannot."""
    try:
        return parse_python(text)
    except SyntaxError:
        return None


def read_python(path: Path) -> PythonFile | None:
    """Read and parse a file, in any encoding. Return None if it cannot be read or parsed."""
    try:
        return try_parse_python(read(path).text)
    except InputError:
        return None
