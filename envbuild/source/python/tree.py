"""A module's syntax tree, with each node's parent and what each name is bound to."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

# Line and column of the start and the end. Lines count from 1, columns from 0, in characters.
SourceRange = tuple[int, int, int, int]

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
LINE_END = re.compile(r"\r\n|\r|\n")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_ALIAS_CHAIN = 4
_MOST_VALUES = 8


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as invalid escapes in the user's strings
        try:
            return ast.parse(text)
        except (RecursionError, MemoryError):
            raise SyntaxError("nested too deeply") from None
        except ValueError as error:
            raise SyntaxError(str(error)) from None


def label(node: ast.AST | None) -> str:
    """What a person would call it: `gpu` for gpu, args.gpu, args["gpu"] and args.get("gpu")."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
            return name
        case (
            ast.Subscript(slice=ast.Constant(str(name)))
            | ast.Call(ast.Attribute(attr="get" | "getenv" | "pop"), [ast.Constant(str(name)), *_])
            | ast.Call(ast.Name("getattr"), [_, ast.Constant(str(name)), *_])
        ):
            return name
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return label(inner)
    return ""


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


class Tree:
    def __init__(self, text: str) -> None:
        self.module = parse(text)
        self.lines = LINE_END.split(text)
        self.usual_quote = "'" if text.count("'") > text.replace('"""', "").count('"') else '"'
        self.nodes: list[ast.AST] = []
        self.imported: set[str] = set()
        self._parents: dict[ast.AST, ast.AST] = {}
        self._scopes: dict[ast.AST, ast.AST] = {self.module: self.module}
        self._bindings: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        self._starred: list[str] = []
        pending: list[ast.AST] = [self.module]
        while pending:
            node = pending.pop()
            self.nodes.append(node)
            self._bind(node)
            children = [
                c for c in ast.iter_child_nodes(node) if not isinstance(c, ast.expr_context)
            ]
            inside = _body(node)
            for child in reversed(children):
                self._parents[child] = node
                self._scopes[child] = node if child in inside else self._scopes[node]
                pending.append(child)

    def _bind(self, node: ast.AST) -> None:
        scope = self._scopes[node]
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                pass
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                pass
            case ast.ClassDef(name=name):
                pass
            case ast.arg(arg=name):
                scope = self.function_of(node)
            case ast.Attribute(attr=attribute, ctx=ast.Store()):
                scope, name = self.module, f".{attribute}"
            case ast.alias(name=imported, asname=renamed):
                origin = self._origin(node)
                self.imported.add(origin.partition(".")[0])
                if imported == "*":
                    self._starred.append(origin.removesuffix(".*"))
                name = renamed or imported.partition(".")[0]
            case _:
                return
        self._bindings[scope, name].append(node)

    def _origin(self, alias: ast.alias) -> str:
        statement = self._parents[alias]
        if isinstance(statement, ast.ImportFrom):
            return f"{'.' * statement.level}{statement.module or ''}.{alias.name}"
        return alias.name if alias.asname else alias.name.partition(".")[0]

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def steps_up(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each child with its parent, from `node` to the module."""
        while (parent := self._parents.get(node)) is not None:
            yield node, parent
            node = parent

    def scope(self, node: ast.AST) -> ast.AST:
        return self._scopes[node]

    def runs_at_import(self, node: ast.AST) -> bool:
        return not any(isinstance(scope, Function) for scope in self._visible_scopes(node))

    def _visible_scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        scope = self._scopes[node]
        yield scope
        while scope is not self.module:
            scope = self._scopes[scope]
            if not isinstance(scope, ast.ClassDef):
                yield scope

    def bindings(self, name: str, at: ast.AST) -> list[ast.AST]:
        found = (self._bindings.get((scope, name)) for scope in self._visible_scopes(at))
        return next(filter(None, found), [])

    def values(self, node: ast.AST) -> list[ast.expr | None]:
        """What this name, or any attribute of this name, is assigned; None where it is unknown."""
        if not isinstance(node, ast.Name | ast.Attribute):
            return []
        name = f".{node.attr}" if isinstance(node, ast.Attribute) else node.id
        statements = map(self.parent, self.bindings(name, node)[:_MOST_VALUES])
        return [s.value if isinstance(s, ast.Assign | ast.AnnAssign) else None for s in statements]

    def function_of(self, parameter: ast.arg) -> ast.AST:
        return self._parents[self._parents[parameter]]

    def qualified(self, node: ast.AST | None, depth: int = 0) -> str:
        """The imported thing that a dotted name means, as in `torch.cuda.init`; else empty."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        root = self._root(node, depth) if isinstance(node, ast.Name) else ""
        return ".".join([root, *attributes]) if root else ""

    def _root(self, name: ast.Name, depth: int) -> str:
        bindings = self.bindings(name.id, name)
        for binding in bindings[:_MOST_VALUES]:
            if isinstance(binding, ast.alias):
                return self._origin(binding)
        if not bindings:
            if name.id in ("torch", "os"):  # from someone's `import *`
                return name.id
            starred = sorted(module for module in self._starred if module.startswith("torch"))
            return f"{starred[-1]}.{name.id}" if starred else ""
        if len(bindings) == 1 and depth < _LONGEST_ALIAS_CHAIN:
            meant = self.qualified(self.values(name)[0], depth + 1)
            # A tensor type is reported where it is given its short name, not at each use.
            return "" if meant.endswith(("Tensor", "Storage")) else meant
        return ""

    def name_of_torch(self, at: ast.expr) -> str | None:
        """A name that is sure to mean torch when `at` runs."""
        for part in ast.walk(at):
            if isinstance(part, ast.Name) and self.qualified(part) == "torch":
                return part.id
        for alias in self._torch_imports:
            name, statement = alias.asname or "torch", self._parents[alias]
            block = self._parents[statement]
            encloses = block is self.module or any(up is block for _, up in self.steps_up(at))
            in_time = alias.lineno < at.lineno or (
                block is self.module and not self.runs_at_import(at)
            )
            plain = isinstance(block, ast.Module | Function)
            if plain and encloses and in_time and alias in self.bindings(name, at):
                return name
        return None

    @cached_property
    def _torch_imports(self) -> list[ast.alias]:
        aliases = (node for node in self.nodes if isinstance(node, ast.alias))
        return [alias for alias in aliases if self._origin(alias) == "torch"]

    def can_import_torch(self, at: ast.AST) -> bool:
        """Whether a new `import torch` at the top would reach `at` and break nothing."""
        return all(
            isinstance(binding, ast.alias)
            and self._origin(binding) == "torch"
            and self.scope(binding) is self.module
            for binding in self.bindings("torch", at)
        )

    def span(self, node: ast.expr | ast.stmt) -> SourceRange:
        last, end = node.end_lineno or node.lineno, node.end_col_offset or 0
        return (
            node.lineno,
            self._column(node.lineno, node.col_offset),
            last,
            self._column(last, end),
        )

    def start_of(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        """Where to point: for a method's call, at its name rather than at a long chain's start."""
        match node:
            case ast.Call(ast.Attribute(attr=name) as method) if not self.qualified(method):
                _, _, line, end = self.span(method)
                return line, max(end - len(name) - 1, 0)
        return self.span(node)[:2]

    def _column(self, line: int, offset: int) -> int:
        text = self.lines[line - 1]
        return offset if text.isascii() else len(text.encode()[:offset].decode(errors="ignore"))


def _body(node: ast.AST) -> Collection[ast.AST]:
    """The children that run in the scope that `node` opens."""
    if isinstance(node, ast.Lambda):
        return [node.body]
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return set(node.body)
    return ()
