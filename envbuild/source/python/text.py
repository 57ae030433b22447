"""Python source, parsed for meaning but edited as text, so that nothing else in it moves."""

import ast
import builtins
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from functools import cached_property

from envbuild.source.draft import Edit, OffsetRange, deletion, line_starts, separator, starts_line

CPP_EXTENSION = "torch.utils.cpp_extension"
LOADERS = (f"{CPP_EXTENSION}.load", f"{CPP_EXTENSION}.load_inline")
GPU_TEST = "torch.cuda.is_available"

_TRIVIA = r"(?:\s|\\|#[^\r\n]*+)*+"
_NEXT_COMMA = re.compile(rf"{_TRIVIA}(,)")
_NEXT_CLOSER = re.compile(rf"{_TRIVIA}\)")
_ENDS_LINE = re.compile(r"[ \t]*(?:#|[\r\n]|\Z)")

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

Import = ast.Import | ast.ImportFrom
Placed = ast.expr | ast.stmt | ast.alias | ast.keyword


class Script:
    """Raises SyntaxError for text that this Python cannot parse."""

    def __init__(self, text: str) -> None:
        self.text = text
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                self.tree = ast.parse(text)
            except (ValueError, RecursionError, MemoryError):
                raise SyntaxError("a null byte, or nesting that is too deep") from None
        self.nodes = list(ast.walk(self.tree))
        self._starts = line_starts(text)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    @cached_property
    def imports(self) -> dict[str, list[tuple[str, Import]]]:
        """For each name that an import binds: what it stands for, and the statement."""
        bound: dict[str, list[tuple[str, Import]]] = {}
        for node in self.nodes:
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                is_root = isinstance(node, ast.Import) and not alias.asname
                meaning = name if is_root else imported(node, alias)
                bound.setdefault(name, []).append((meaning, node))
        return bound

    @cached_property
    def assigned(self) -> set[str]:
        """The names that anything but an import binds, in any scope."""
        return {name for node in self.nodes if (name := _assigned_name(node))}

    @cached_property
    def bound(self) -> set[str]:
        return self.assigned | self.imports.keys()

    def may_hide_builtin(self, name: str) -> bool:
        """Return whether the name of a builtin may mean something else in this script.

        `from torch import *` brings torch's own `float`, `int` and `bool`.
        """
        starred = [meaning for meaning, _ in self.imports.get("*", ())]
        is_starred = any(not meaning.startswith("numpy.") for meaning in starred)
        return hasattr(builtins, name) and (name in self.bound or is_starred)

    def reads(self, name: str) -> list[ast.expr]:
        """Return every place that reads this name, in any scope."""
        return [
            node
            for node in self.nodes
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
        ]

    def _function_around(self, node: ast.AST) -> ast.AST | None:
        return next((up for up in self.ancestors(node) if isinstance(up, _FUNCTIONS)), None)

    def would_hide(self, module: str, place: ast.AST) -> bool:
        """Return whether importing `module` at `place` would make a global name a local one."""
        function, name = self._function_around(place), module.partition(".")[0]
        if function is None:
            return False
        for _, statement in self.imports.get(name, ()):
            if self._function_around(statement) is function:
                return False
        return any(function in self.ancestors(read) for read in self.reads(name))

    def is_shadowed(self, name: ast.Name) -> bool:
        """Whether an imported name is a parameter or variable of the function that it is in."""
        return name.id in self.assigned and any(
            _assigned_name(inner) == name.id
            for outer in self.ancestors(name)
            if isinstance(outer, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
            for inner in ast.walk(outer)
            if inner is not outer
        )

    def dotted(self, node: ast.AST) -> str:
        """What a name or a chain of attributes stands for through the imports; else empty."""
        attributes = []
        while isinstance(node, ast.Attribute):
            attributes.append(node.attr)
            node = node.value
        if not isinstance(node, ast.Name) or node.id not in self.imports:
            return ""
        return ".".join([self._meaning(node), *reversed(attributes)])

    def _meaning(self, name: ast.Name) -> str:
        """Return what the nearest scope that imports `name` binds it to."""
        imports = self.imports[name.id]
        if len({meaning for meaning, _ in imports}) > 1:
            scopes = [up for up in self.ancestors(name) if isinstance(up, _FUNCTIONS)]
            for scope in [*scopes, None]:
                for meaning, statement in imports:
                    if self._function_around(statement) is scope:
                        return meaning
        return imports[0][0]

    def calls(self, *names: str) -> list[ast.Call]:
        return [n for n in self.nodes if isinstance(n, ast.Call) and self.dotted(n.func) in names]

    def span(self, node: Placed) -> OffsetRange:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, line: int, column: int) -> int:
        start = self._starts[line - 1]  # columns count bytes of UTF-8
        return start + len(
            self.text[start : start + column].encode()[:column].decode(errors="ignore")
        )

    def source(self, node: Placed) -> str:
        return self.text[slice(*self.span(node))]

    def is_parenthesised(self, item: ast.expr) -> bool:
        """Whether an item of a list or tuple has parentheses of its own."""
        closer = _NEXT_CLOSER.match(self.text, self.span(item)[1])
        parent = self.parents[item]
        return bool(closer and isinstance(parent, ast.expr) and closer.end() < self.span(parent)[1])

    def replace(self, node: Placed, *statements: str) -> Edit:
        start, end = self.span(node)
        return Edit(start, end, separator(self.text, start, "; ").join(statements))

    def also_import(self, module: str, chain: ast.expr) -> list[Edit] | None:
        """Import `module` wherever the first name of `chain` is. None if that is not safe."""
        while isinstance(chain, ast.Attribute):
            chain = chain.value
        assert isinstance(chain, ast.Name)
        hosts: list[ast.stmt] = [statement for _, statement in self.imports[chain.id]]
        first = self._top_statement(min(hosts, key=self.span))
        # The code can run no sooner than its own statement, or than the import that it needs.
        latest = max(first.lineno, self._top_statement(chain).lineno)
        for node in self.tree.body:
            if isinstance(node, ast.Import) and node.lineno <= latest:
                is_same = (alias.name == module and not alias.asname for alias in node.names)
                if any(is_same) and self.span(node) < self.span(chain):
                    return []
        is_standard = module.partition(".")[0] in sys.stdlib_module_names
        if first in hosts or (is_standard and any(map(self._function_around, hosts))):
            hosts = [first]
        elif any(self.would_hide(module, host) for host in hosts):
            return None
        starts = [self._start_of(host) for host in hosts]
        return [Edit(at, at, f"import {module}" + separator(self.text, at, "; ")) for at in starts]

    def _top_statement(self, node: ast.AST) -> ast.stmt:
        *_, statement, _ = node, *self.ancestors(node)
        assert isinstance(statement, ast.stmt)
        return statement

    def _start_of(self, statement: ast.stmt) -> int:
        """Return where a statement starts, with its decorators."""
        decorators = getattr(statement, "decorator_list", None)
        if decorators:
            return self.text.rindex("@", 0, self.span(decorators[0])[0])
        return self.span(statement)[0]

    def without_statements(self, statements: Collection[ast.stmt]) -> Iterator[Edit]:
        for statement in statements:
            start, end = self.span(statement)
            parent = self.parents[statement]
            blocks = (value for _, value in ast.iter_fields(parent) if isinstance(value, list))
            block = next(block for block in blocks if statement in block)
            empties = statement is block[0] and all(each in statements for each in block)
            alone = starts_line(self.text, start) and _ENDS_LINE.match(self.text, end)
            yield (
                deletion(self.text, start, end)
                if alone and not empties
                else Edit(start, end, "pass")
            )

    def without_items(self, node: ast.List | ast.Tuple, items: Collection[ast.expr]) -> list[Edit]:
        """Remove items of a list or tuple, with their commas. Comments stay."""
        kept = [item for item in node.elts if item not in items]
        spans: list[OffsetRange] = []
        for item in (item for item in node.elts if item in items):
            start, end = self.span(item)
            comma = _NEXT_COMMA.match(self.text, end)
            pieces = [(start, end), comma.span(1)] if comma else [(start, end)]
            for piece in pieces:
                if spans and not self.text[spans[-1][1] : piece[0]].strip(" \t"):
                    piece = (spans.pop()[0], piece[1])
                spans.append(piece)
        edits = [deletion(self.text, *span) for span in spans]
        if not kept:
            return edits
        end = self.span(kept[-1])[1]
        comma = _NEXT_COMMA.match(self.text, end)
        if isinstance(node, ast.Tuple) and len(kept) == 1 and not comma:
            edits.append(Edit(end, end, ","))
        elif (
            comma
            and self.text[comma.end() : spans[-1][0]] in ("", " ")
            and self.text[spans[-1][1] - 1] != ","
        ):
            keeps_comma = isinstance(node, ast.Tuple) and len(kept) == 1
            edits[-1] = Edit(comma.start(1) + keeps_comma, spans[-1][1])
        return edits


def _assigned_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
        case ast.ExceptHandler(name=name) | ast.MatchAs(name=name) | ast.MatchStar(name=name):
            return name
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
    return None


def imported(node: Import, alias: ast.alias) -> str:
    """The dotted name of what one alias of an import statement imports."""
    if isinstance(node, ast.Import):
        return alias.name
    return f"{'.' * node.level}{node.module or ''}.{alias.name}"


def import_statement(node: Import, aliases: list[ast.alias]) -> list[str]:
    """The statement that imports only these of its names; none for no names."""
    start = "import"
    if isinstance(node, ast.ImportFrom):
        start = f"from {'.' * node.level}{node.module or ''} import"
    return [f"{start} {', '.join(map(ast.unparse, aliases))}"] if aliases else []


def string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
