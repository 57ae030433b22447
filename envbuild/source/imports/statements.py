"""Read one file: its imports and its edits of `sys.path`, in order, and when each one happens."""

from __future__ import annotations

import ast
import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .values import UNKNOWN, Values, dotted, last_name, literal

GUARDED = "a try/except does without it"
FALLBACK = "it stands in for another import"
IN_FUNCTION = "only a function imports it"
CONDITIONAL = "it is imported under a condition"
BY_NAME = "it is chosen by name at run time"

_IMPORT_LINE = re.compile(r"([ \t]*)(?:from +(\.*)([\w.]*) +import\b|import +([\w.]+))")
_SPECIAL_CALL = re.compile(r"import_module|__import__|path\.(append|insert|extend)|addsitedir")
_CATCHES_MISSING = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
_EXITS = {"exit", "_exit", "quit", "abort"}
_PATH_EDITS = {"sys.path.append", "sys.path.insert", "sys.path.extend", "site.addsitedir"}
_NEVER_TRUE = {"TYPE_CHECKING", "PY2"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class When(NamedTuple):
    # Why the file can do without the statement; empty if it cannot.
    optional: str = ""
    # It happens only when the file is run, not when it is imported.
    as_script: bool = False

    def unless(self, reason: str) -> When:
        overrides = reason in (GUARDED, FALLBACK) and self.optional != FALLBACK
        return self._replace(optional=reason if overrides else self.optional or reason)


class Statement(NamedTuple):
    """An import. A relative `module` starts with dots; it may hold UNKNOWN."""

    module: str
    names: tuple[str, ...]
    line: int
    when: When
    # The name was worked out, so it counts only if the project has such a module.
    is_guess: bool = False


class PathEdit(NamedTuple):
    folder: str
    in_front: bool
    when: When


class ParsedModule:
    def __init__(self, path: str, content: bytes) -> None:
        self.steps: list[Statement | PathEdit] = []
        self.has_main = False
        # Importing it would do more than define things.
        self.starts_work = False
        # What it puts into os.environ as it starts.
        self.variables: dict[str, str] = {}
        text = content.decode("utf-8-sig", "replace")
        tree = _parse(content) or _parse(text)
        if tree is not None:
            # Hundreds of `elif` branches nest more deeply than Python lets a walk go.
            with contextlib.suppress(RecursionError):
                self._read_tree(path, text, tree)
                return
        # Such a file, Python 2 and a file that never ran are read line by line.
        self.steps = list(_import_lines(text))
        self.has_main = self.starts_work = "__main__" in text

    def _read_tree(self, path: str, text: str, tree: ast.Module) -> None:
        self._values = Values(path)
        self._has_special_calls = bool(_SPECIAL_CALL.search(text))
        if self._has_special_calls and "add_argument" in text:
            self._values.defaults = dict(_option_defaults(tree))
        self._unread = {one.name: one for one in tree.body if isinstance(one, _FUNCTIONS)}
        self.starts_work = any(map(_is_work, tree.body))
        self._block([one for one in tree.body if not isinstance(one, _FUNCTIONS)], When())
        while self._unread:
            self._block(self._unread.popitem()[1].body, When(IN_FUNCTION))

    def _block(self, body: Sequence[ast.stmt], when: When) -> None:
        for node in body:
            if isinstance(node, ast.Import):
                self.steps += (Statement(one.name, (), node.lineno, when) for one in node.names)
            elif isinstance(node, ast.ImportFrom):
                module, names = "." * node.level + (node.module or ""), node.names
                self.steps.append(
                    Statement(module, tuple(o.name for o in names), node.lineno, when)
                )
            elif isinstance(node, ast.If):
                self._branches(node, when)
            elif isinstance(node, ast.Try):
                goes_on = any(map(_does_without, node.handlers))
                self._block([*node.body, *node.orelse], when.unless(GUARDED) if goes_on else when)
                for handler in node.handlers:
                    self._block(handler.body, when.unless(FALLBACK))
                self._block(node.finalbody, when)
            elif isinstance(node, ast.With):
                calls = (getattr(item.context_expr, "func", None) for item in node.items)
                goes_on = "suppress" in map(last_name, calls)
                self._block(node.body, when.unless(GUARDED) if goes_on else when)
            elif isinstance(node, ast.For):
                self._values.assign(last_name(node.target), node.iter)
                self._block(node.body, when)
            elif isinstance(node, _FUNCTIONS):
                self._block(node.body, when.unless(IN_FUNCTION))
            elif isinstance(node, (ast.ClassDef, ast.While)):
                self._block(node.body, when)
            elif hasattr(node, "cases"):  # `match`
                for case in node.cases:
                    self._block(case.body, when.unless(CONDITIONAL))
            else:
                self._simple(node, when)

    def _branches(self, node: ast.If, when: When) -> None:
        otherwise = when.unless(CONDITIONAL)
        if _is_main_guard(node):
            self.has_main = True
            self._block(node.body, when._replace(as_script=True))
            self._block(node.orelse, otherwise)
        elif last_name(node.test) in _NEVER_TRUE or literal(node.test) in (False, 0):
            self._block(node.orelse, when)
        else:
            self._block([*node.body, *node.orelse], otherwise)

    def _simple(self, node: ast.stmt, when: When) -> None:
        value = getattr(node, "value", None)
        if self._has_special_calls or (when.as_script and not when.optional):
            for call in ast.walk(node):
                if isinstance(call, ast.Call):
                    self._call(call, when)
        for target in getattr(node, "targets", ()) if value else ():
            if isinstance(target, ast.Name) and value and self._has_special_calls:
                self._values.assign(target.id, value)
            elif isinstance(target, ast.Subscript) and last_name(target.value) == "environ":
                name, text = literal(target.slice), literal(value)
                if isinstance(name, str) and isinstance(text, str) and not when.optional:
                    self.variables[name] = text

    def _call(self, call: ast.Call, when: When) -> None:
        name = dotted(call.func)
        if name in _PATH_EDITS and call.args:
            in_front = name.endswith("insert") and literal(call.args[0]) in (0, 1)
            folders = self._values.each(call.args[-1])
            self.steps += (PathEdit(one, in_front, when) for one in folders)
        elif last_name(call.func) in ("import_module", "__import__") and call.args:
            package = [*call.args[1:2], *(one.value for one in call.keywords)]
            for module in self._values.choices(call.args[0]):
                step = Statement(module, (), call.lineno, when, literal(call.args[0]) is None)
                self._named_import(step, package)
        elif when.as_script and not when.optional:
            # `main()`, or `run(main)`: what the script is sure to call.
            for callee in map(dotted, [call.func, *call.args]):
                if callee in self._unread:
                    self._block(self._unread.pop(callee).body, when)

    def _named_import(self, step: Statement, package: list[ast.expr]) -> None:
        module, when = step.module, step.when
        if module.startswith(".") and not package:  # f"{__name__}.part"
            module = "." + module.lstrip(".")
        elif module.startswith("."):
            above = self._values.of(package[0])
            module = module if above == "." else above + module
        if UNKNOWN in module and (when.optional or when.as_script):
            when = when if when.optional in (GUARDED, FALLBACK) else when._replace(optional=BY_NAME)
        if re.fullmatch(r"[\w.][\w.*]*", module):
            self.steps.append(step._replace(module=module, when=when))


def _parse(content: bytes | str) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(content)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _import_lines(text: str) -> Iterator[Statement]:
    for number, line in enumerate(text.splitlines(), 1):
        found = _IMPORT_LINE.match(line)
        if found:
            module = found[4] or found[2] + found[3]
            yield Statement(module, (), number, When(CONDITIONAL if found[1] else ""))


def _option_defaults(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and last_name(call.func) == "add_argument" and call.args:
            flag = literal(call.args[-1])
            default = next((literal(k.value) for k in call.keywords if k.arg == "default"), None)
            if isinstance(flag, str) and isinstance(default, str):
                yield flag.lstrip("-").replace("-", "_"), default


def _is_main_guard(node: ast.AST) -> bool:
    if not (isinstance(node, ast.If) and isinstance(node.test, ast.Compare)):
        return False
    sides = [node.test.left, *node.test.comparators]
    return "__main__" in map(literal, sides) and isinstance(node.test.ops[0], (ast.Eq, ast.In))


def _does_without(handler: ast.ExceptHandler) -> bool:
    caught = set(map(last_name, ast.walk(handler.type))) if handler.type else _CATCHES_MISSING
    ends = any(
        isinstance(node, ast.Raise)
        or (isinstance(node, ast.Assert) and literal(node.test) in (False, 0))
        or (isinstance(node, ast.Call) and last_name(node.func) in _EXITS)
        for statement in handler.body
        if not isinstance(statement, (*_FUNCTIONS, ast.ClassDef))  # a stand-in that raises later
        for node in ast.walk(statement)
    )
    return bool(caught & _CATCHES_MISSING) and not ends


def _is_work(node: ast.stmt) -> bool:
    """Any call that does not only work out a path, set a variable or get a logger."""
    if isinstance(node, (ast.Import, ast.ImportFrom, ast.ClassDef, *_FUNCTIONS)):
        return False
    if isinstance(node, ast.If) and _is_main_guard(node):
        return any(map(_is_work, node.orelse))
    idle = re.compile(r"(os\.path|osp|sys\.path|warnings)\.|.*\b(getLogger|Path|resolve|str)$")
    return any(
        isinstance(part, ast.While)
        or (isinstance(part, ast.Call) and not idle.match(dotted(part.func)))
        for part in ast.walk(node)
    )
