"""Which code of a project may run before CUDA_VISIBLE_DEVICES is set."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.core.graphs import reachable
from envbuild.port.devices.files import ScannedFile
from envbuild.port.devices.names import label
from envbuild.port.devices.references import is_called, referenced_name
from envbuild.port.devices.rules import VISIBLE_DEVICES
from envbuild.port.devices.visibility import find_settings
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

_ENV_MAGIC = re.compile(rf"%(?:set_)?env\s+{VISIBLE_DEVICES}[ =]")


class _Body(NamedTuple):
    """This is a function's code, or what a module runs at import, with the name that runs it."""

    path: Path
    name: str


class _BodyLine(NamedTuple):
    body: _Body
    line: int


class Startup:
    """This is a call graph by name, which tells what may run before the variable is set."""

    def __init__(self, files: Iterable[ScannedFile]) -> None:
        # The names that each body calls or imports, with their lines; and the reverse.
        self._uses: dict[_Body, list[tuple[int, str]]] = defaultdict(list)
        self._users: dict[str, list[_BodyLine]] = defaultdict(list)
        # The names that may run when each name does.
        self._runs: dict[str, set[str]] = defaultdict(set)
        settings: list[_BodyLine] = []
        for scanned in files:
            self._add_file(scanned)
            settings += _settings_in(scanned)
        self._last_setting_line = self._spread_to_callers(settings)
        self._early_names = reachable(self._names_used_before_setting(), self._runs)

    def may_precede_setting(self, scanned: ScannedFile, node: syntax.expr) -> bool:
        """Return whether `node` may run before some code sets the variable."""
        body = _body_of(scanned, node)
        return body.name in self._early_names or node.lineno <= self._last_setting_line.get(body, 0)

    def _add_file(self, scanned: ScannedFile) -> None:
        """Add a file's calls, imports and base classes to the graph."""
        file = scanned.python
        for node in file.nodes:
            if isinstance(node, syntax.alias) and node.asname:
                self._runs[node.asname].add(node.name)
                self._users[node.name].append(_BodyLine(_Body(scanned.path, node.asname), 0))
            elif isinstance(node, syntax.ClassDef):
                self._runs[node.name].update(label(base) for base in node.bases)
            for name in _names_run_by(file, node):
                body, line = _body_of(scanned, node), getattr(node, "lineno", 0)
                self._uses[body].append((line, name))
                self._users[name].append(_BodyLine(body, line))
                if not _is_under_main_guard(file, node):
                    self._runs[body.name].add(name)

    def _spread_to_callers(self, settings: list[_BodyLine]) -> dict[_Body, int]:
        """Map each body that sets the variable, or calls what does, to the last line that may."""
        last_lines: dict[_Body, int] = {}
        pending = list(settings)
        while pending:
            body, line = pending.pop()
            if body not in last_lines:
                pending += self._users[body.name]
            last_lines[body] = max(line, last_lines.get(body, 0))
        return last_lines

    def _names_used_before_setting(self) -> Iterator[str]:
        """Yield the names that a body calls or imports before it has set the variable."""
        setters = {body.name for body in self._last_setting_line}
        for body, setting_line in self._last_setting_line.items():
            for line, name in self._uses[body]:
                if line < setting_line or (line == setting_line and name not in setters):
                    yield name


def sets_visible_devices(scanned: ScannedFile) -> bool:
    """Return whether a file sets the variable, in Python or with a notebook's `%env`."""
    return bool(_settings_in(scanned))


def _settings_in(scanned: ScannedFile) -> list[_BodyLine]:
    settings = []
    for node, _ in find_settings(scanned.python):
        settings.append(_BodyLine(_body_of(scanned, node), node.end_lineno or node.lineno))
    if scanned.notebook:
        for number, line in enumerate(scanned.notebook.lines_as_typed(), 1):
            if _ENV_MAGIC.search(line):
                settings.append(_BodyLine(_body_of(scanned, scanned.python.tree), number))
    return settings


def _names_run_by(file: PythonFile, node: syntax.AST) -> list[str]:
    """Return the names of the bodies that `node` may run: by an import, a call or a mention."""
    if isinstance(node, syntax.alias):
        package = getattr(file.parent(node), "module", None) or ""
        parts = f"{package}.{node.name}".split(".")
        return [_import_body_name(part) for part in parts if part]
    name = referenced_name(file, node)
    if name is None or isinstance(file.parent(node), syntax.ClassDef):  # a base class is not run
        return []
    if isinstance(node, syntax.Name) or is_called(file, node):
        return [name]
    return []


def _import_body_name(module_name: str) -> str:
    """Name the code that runs when a module is imported. No function can have this name."""
    return f"import {module_name}"


def _body_of(scanned: ScannedFile, node: syntax.AST) -> _Body:
    """Return the body that holds a node.

    A nested function counts as the outermost one. A method that no call names, such as `__init__`
    or `forward`, counts as its class.
    """
    file = scanned.python
    outermost = None
    for child, parent in file.steps_up(node):
        if isinstance(parent, syntax.AnyFunctionDef) and file.scope(child) is parent:
            outermost = parent
    if outermost is None:
        return _Body(scanned.path, _import_body_name(scanned.module_name))
    owner = file.scope(outermost)
    is_called_implicitly = outermost.name.startswith("__") or outermost.name == "forward"
    if is_called_implicitly and isinstance(owner, syntax.ClassDef):
        return _Body(scanned.path, owner.name)
    return _Body(scanned.path, outermost.name)


def _is_under_main_guard(file: PythonFile, node: syntax.AST) -> bool:
    """Return whether `node` is under `if __name__ == "__main__":`, which an import passes over."""
    if not file.runs_at_import(node):
        return False
    for child, parent in file.steps_up(node):
        if not isinstance(parent, syntax.If) or child not in parent.body:
            continue
        if "__name__ ==" in syntax.unparse(parent.test):
            return True
    return False
