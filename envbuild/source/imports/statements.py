"""Read one file: its imports and its edits of `sys.path`, in order, and when each one happens."""

from __future__ import annotations

import ast
import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .reasons import Reason, weakest
from .values import UNKNOWN, Values, dotted, last_name, literal

_IMPORT_LINE = re.compile(
    r"(?P<indent>[ \t]*)(?:from +(?P<source>[\w.]*) +import\b|import +(?P<module>[\w.]+))"
)
# Only a file with one of these calls is worth the cost of following its values.
_DYNAMIC_CALL = re.compile(r"import_module|__import__|path\.(append|insert|extend)|addsitedir")
# Calls that only work out a path, set up warnings or get a logger.
_IDLE_CALL = re.compile(r"(os\.path|osp|sys\.path|warnings)\.|.*\b(getLogger|Path|resolve|str)$")
_MODULE_PATTERN = re.compile(r"[\w.][\w.*]*")
_CATCHES_MISSING = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
_EXITS = {"exit", "_exit", "quit", "abort"}
_PATH_EDITS = {"sys.path.append", "sys.path.insert", "sys.path.extend", "site.addsitedir"}
_NEVER_TRUE = {"TYPE_CHECKING", "PY2"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)


class When(NamedTuple):
    """A statement runs under these conditions."""

    # Why the file can do without the statement, if it can.
    optional: Reason | None = None
    # Whether it runs only when the file is started as a script, and not when it is imported.
    as_script: bool = False

    def weakened(self, reason: Reason) -> When:
        """Return the conditions inside a block that is optional for this further reason."""
        return self._replace(optional=weakest(self.optional, reason))

    @property
    def is_sure_in_script(self) -> bool:
        """Return whether the statement is under the main guard, and under no other condition."""
        return self.as_script and self.optional is None


class Statement(NamedTuple):
    """An import as it is written."""

    # A relative module starts with dots. It holds UNKNOWN where a part is chosen at run time.
    module: str
    # The names after `from module import`.
    names: tuple[str, ...]
    line: int
    when: When
    # Whether the name was worked out. It then counts only if the project has such a module.
    is_guess: bool = False


class PathEdit(NamedTuple):
    """This statement puts a folder on `sys.path`."""

    folder: str
    in_front: bool
    when: When


@dataclass
class ParsedModule:
    """This is all that the import graph needs to know of one file."""

    steps: list[Statement | PathEdit] = field(default_factory=list)
    # Whether it has `if __name__ == "__main__":`.
    has_main: bool = False
    # Whether importing it would do more than define things.
    starts_work: bool = False
    # What it puts into os.environ as it starts.
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def statements(self) -> list[Statement]:
        """Return the imports among the steps."""
        return [step for step in self.steps if isinstance(step, Statement)]


def parse_module(path: str, content: bytes) -> ParsedModule:
    """Read a file's content. `path` is absolute, and is the value of its `__file__`."""
    text = content.decode("utf-8-sig", "replace")
    tree = _parse(content) or _parse(text)
    if tree is not None:
        # Hundreds of `elif` branches nest more deeply than Python lets the reader go.
        with contextlib.suppress(RecursionError):
            return _TreeReader(path, text, tree).read()
    # Such a file, Python 2 and a file that never ran are read line by line.
    is_script = "__main__" in text
    return ParsedModule(list(_import_lines(text)), has_main=is_script, starts_work=is_script)


class _TreeReader:
    """This goes through a file's syntax tree in the order in which Python would run it."""

    def __init__(self, path: str, text: str, tree: ast.Module) -> None:
        self._tree = tree
        self._module = ParsedModule()
        self._values = Values(path)
        self._has_dynamic_calls = bool(_DYNAMIC_CALL.search(text))
        if self._has_dynamic_calls and "add_argument" in text:
            self._values.option_defaults = dict(_option_defaults(tree))
        # A function that the main guard calls is read at that call. The others are read last.
        self._unread = {node.name: node for node in tree.body if isinstance(node, _FUNCTIONS)}

    def read(self) -> ParsedModule:
        """Read the whole file."""
        body = self._tree.body
        self._module.starts_work = any(_is_work(node) for node in body)
        self._read_block([node for node in body if not isinstance(node, _FUNCTIONS)], When())
        while self._unread:
            _, function = self._unread.popitem()
            self._read_block(function.body, When(Reason.IN_FUNCTION))
        return self._module

    def _read_block(self, body: Sequence[ast.stmt], when: When) -> None:
        """Read each statement of a block, and the blocks inside it."""
        for node in body:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._module.steps.append(Statement(alias.name, (), node.lineno, when))
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                names = tuple(alias.name for alias in node.names)
                self._module.steps.append(Statement(module, names, node.lineno, when))
            elif isinstance(node, ast.If):
                self._read_if(node, when)
            elif isinstance(node, ast.Try):
                self._read_try(node, when)
            elif isinstance(node, ast.With):
                inner = when.weakened(Reason.GUARDED) if _suppresses_errors(node) else when
                self._read_block(node.body, inner)
            elif isinstance(node, ast.For):
                self._values.assign(last_name(node.target), node.iter)
                self._read_block(node.body, when)
            elif isinstance(node, _FUNCTIONS):
                self._read_block(node.body, when.weakened(Reason.IN_FUNCTION))
            elif isinstance(node, (ast.ClassDef, ast.While)):
                self._read_block(node.body, when)
            elif hasattr(node, "cases"):  # `match`, for which Python 3.7 has no class
                for case in node.cases:
                    self._read_block(case.body, when.weakened(Reason.CONDITIONAL))
            else:
                self._read_calls(node, when)
                if isinstance(node, ast.Assign):
                    self._read_assignment(node, when)

    def _read_if(self, node: ast.If, when: When) -> None:
        conditional = when.weakened(Reason.CONDITIONAL)
        if _is_main_guard(node):
            self._module.has_main = True
            self._read_block(node.body, when._replace(as_script=True))
            self._read_block(node.orelse, conditional)
        elif last_name(node.test) in _NEVER_TRUE or _is_false(node.test):
            self._read_block(node.orelse, when)
        else:
            self._read_block([*node.body, *node.orelse], conditional)

    def _read_try(self, node: ast.Try, when: When) -> None:
        is_guard = any(_survives_missing_module(handler) for handler in node.handlers)
        inner = when.weakened(Reason.GUARDED) if is_guard else when
        self._read_block([*node.body, *node.orelse], inner)
        for handler in node.handlers:
            self._read_block(handler.body, when.weakened(Reason.FALLBACK))
        self._read_block(node.finalbody, when)

    def _read_assignment(self, node: ast.Assign, when: When) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name) and self._has_dynamic_calls:
                self._values.assign(target.id, node.value)
            elif isinstance(target, ast.Subscript) and last_name(target.value) == "environ":
                name, value = literal(target.slice), literal(node.value)
                if isinstance(name, str) and isinstance(value, str) and when.optional is None:
                    self._module.variables[name] = value

    def _read_calls(self, node: ast.stmt, when: When) -> None:
        if not (self._has_dynamic_calls or when.is_sure_in_script):
            return
        for call in ast.walk(node):
            if not isinstance(call, ast.Call):
                continue
            if dotted(call.func) in _PATH_EDITS and call.args:
                self._read_path_edit(call, when)
            elif last_name(call.func) in ("import_module", "__import__") and call.args:
                self._read_dynamic_import(call, when)
            elif when.is_sure_in_script:
                self._read_called_functions(call, when)

    def _read_path_edit(self, call: ast.Call, when: When) -> None:
        in_front = last_name(call.func) == "insert" and literal(call.args[0]) in (0, 1)
        for folder in self._values.items(call.args[-1]):
            self._module.steps.append(PathEdit(folder, in_front, when))

    def _read_called_functions(self, call: ast.Call, when: When) -> None:
        """Read the function that the script is sure to call in `main()` or in `run(main)`."""
        for node in (call.func, *call.args):
            function = self._unread.pop(dotted(node), None)
            if function:
                self._read_block(function.body, when)

    def _read_dynamic_import(self, call: ast.Call, when: When) -> None:
        is_guess = literal(call.args[0]) is None
        for name in self._values.choices(call.args[0]):
            module = self._with_package(name, call)
            if not _MODULE_PATTERN.fullmatch(module):
                continue
            # A file that imports `models.*` as it loads takes them all. Elsewhere one is chosen.
            is_choice = UNKNOWN in module and (when.optional or when.as_script)
            reason = weakest(Reason.BY_NAME, when.optional) if is_choice else when.optional
            conditions = when._replace(optional=reason)
            self._module.steps.append(Statement(module, (), call.lineno, conditions, is_guess))

    def _with_package(self, name: str, call: ast.Call) -> str:
        """Join a relative name to the `package` argument of `import_module`."""
        if not name.startswith("."):
            return name
        arguments = [*call.args[1:2], *(keyword.value for keyword in call.keywords)]
        if not arguments:  # f"{__name__}.part", where `__name__` was taken for "."
            return "." + name.lstrip(".")
        package = self._values.evaluate(arguments[0])
        return name if package == "." else package + name


def _parse(content: bytes | str) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(content)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _import_lines(text: str) -> Iterator[Statement]:
    """Yield the imports of a file that does not parse. An indented one counts as conditional."""
    for number, line in enumerate(text.splitlines(), 1):
        match = _IMPORT_LINE.match(line)
        if match:
            when = When(Reason.CONDITIONAL) if match["indent"] else When()
            yield Statement(match["module"] or match["source"], (), number, when)


def _option_defaults(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield the attribute's name and the default of each argparse option that is a string."""
    for call in ast.walk(tree):
        if not (isinstance(call, ast.Call) and last_name(call.func) == "add_argument"):
            continue
        flag = literal(call.args[-1]) if call.args else None
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        default = literal(keywords.get("default"))
        if isinstance(flag, str) and isinstance(default, str):
            yield flag.lstrip("-").replace("-", "_"), default


def _is_false(node: ast.AST) -> bool:
    return literal(node) in (False, 0)


def _is_main_guard(node: ast.If) -> bool:
    """Return whether this is `if __name__ == "__main__":`, in any of its spellings."""
    if not isinstance(node.test, ast.Compare):
        return False
    values = [literal(side) for side in (node.test.left, *node.test.comparators)]
    return "__main__" in values and isinstance(node.test.ops[0], (ast.Eq, ast.In))


def _suppresses_errors(node: ast.With) -> bool:
    managers = [item.context_expr for item in node.items]
    return any(last_name(getattr(manager, "func", None)) == "suppress" for manager in managers)


def _survives_missing_module(handler: ast.ExceptHandler) -> bool:
    """Return whether an `except` block catches a failed import, and lets the program go on."""
    if handler.type:
        caught = {last_name(node) for node in ast.walk(handler.type)}
        if not caught & _CATCHES_MISSING:
            return False
    for statement in handler.body:
        if isinstance(statement, _DEFINITIONS):  # a stand-in, which raises only when it is used
            continue
        if any(_ends_program(node) for node in ast.walk(statement)):
            return False
    return True


def _ends_program(node: ast.AST) -> bool:
    if isinstance(node, ast.Assert):
        return _is_false(node.test)
    if isinstance(node, ast.Call):
        return last_name(node.func) in _EXITS
    return isinstance(node, ast.Raise)


def _is_work(node: ast.stmt) -> bool:
    """Return whether a top-level statement runs a `while` loop, or a call that is not idle."""
    if isinstance(node, (ast.Import, ast.ImportFrom, *_DEFINITIONS)):
        return False
    if isinstance(node, ast.If) and _is_main_guard(node):
        return any(_is_work(statement) for statement in node.orelse)
    for part in ast.walk(node):
        if isinstance(part, ast.While):
            return True
        if isinstance(part, ast.Call) and not _IDLE_CALL.match(dotted(part.func)):
            return True
    return False
