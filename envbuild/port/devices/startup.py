"""Which code of a project may run before CUDA_VISIBLE_DEVICES is set."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.port.devices.files import ScannedFile
from envbuild.port.devices.references import Definition, is_called, reach, referenced
from envbuild.port.devices.rules import VISIBLE_DEVICES
from envbuild.port.devices.visibility import settings
from envbuild.source.python.tree import Tree, label

_MAGIC = re.compile(rf"%(?:set_)?env\s+{VISIBLE_DEVICES}[ =]")


class _Body(NamedTuple):
    """A function's code, or what a module runs at import, with the name that leads to it."""

    path: Path
    name: str


class Startup:
    def __init__(self, modules: Iterable[ScannedFile]) -> None:
        self._uses: dict[_Body, list[tuple[int, str]]] = defaultdict(list)
        self._users: dict[str, list[tuple[_Body, int]]] = defaultdict(list)
        self._leads: dict[str, set[str]] = defaultdict(set)
        pending: list[tuple[_Body, int]] = []
        for module in modules:
            self._read(module)
            pending += _settings(module)
        # For each body that sets the variable, or calls what does: the last line at which it may.
        self._set_at: dict[_Body, int] = {}
        while pending:
            body, line = pending.pop()
            if body not in self._set_at:
                pending += self._users[body.name]
            self._set_at[body] = max(line, self._set_at.get(body, 0))
        setters = {body.name for body in self._set_at}
        earlier = {
            name: None
            for body, last in self._set_at.items()
            for line, name in self._uses[body]
            if line < last or (line == last and name not in setters)
        }
        self._early = reach(earlier, self._leads)

    def may_precede_setting(self, module: ScannedFile, node: ast.expr) -> bool:
        body = _body_of(module, node)
        return body.name in self._early or node.lineno <= self._set_at.get(body, 0)

    def _read(self, module: ScannedFile) -> None:
        tree = module.tree
        for node in tree.nodes:
            if isinstance(node, ast.alias) and node.asname:
                self._leads[node.asname].add(node.name)
                self._users[node.name].append((_Body(module.path, node.asname), 0))
            elif isinstance(node, ast.ClassDef):
                self._leads[node.name].update(map(label, node.bases))
            for name in _used(tree, node):
                body, line = _body_of(module, node), getattr(node, "lineno", 0)
                self._uses[body].append((line, name))
                self._users[name].append((body, line))
                if not _is_only_for_scripts(tree, node):
                    self._leads[body.name].add(name)


def sets_visible_devices(module: ScannedFile) -> bool:
    return any(_settings(module))


def _settings(module: ScannedFile) -> Iterator[tuple[_Body, int]]:
    for node, _ in settings(module.tree):
        yield _body_of(module, node), node.end_lineno or node.lineno
    for number, line in enumerate(module.notebook.typed_lines() if module.notebook else (), 1):
        if _MAGIC.search(line):
            yield _body_of(module, module.tree.module), number


def _used(tree: Tree, node: ast.AST) -> list[str]:
    if isinstance(node, ast.alias):
        parts = f"{getattr(tree.parent(node), 'module', '') or ''}.{node.name}".split(".")
        return [_at_import(part) for part in parts if part]
    name = referenced(tree, node)
    if name is None or isinstance(tree.parent(node), ast.ClassDef):  # a base is not run
        return []
    return [name] if isinstance(node, ast.Name) or is_called(tree, node) else []


def _at_import(module_name: str) -> str:
    return f"import {module_name}"


def _body_of(module: ScannedFile, node: ast.AST) -> _Body:
    """A nested function counts as the outer one, and a method that no call names as its class."""
    tree = module.tree
    steps = tree.steps_up(node)
    functions = [
        up for child, up in steps if isinstance(up, Definition) and tree.scope(child) is up
    ]
    if not functions:
        return _Body(module.path, _at_import(module.name))
    name, owner = functions[-1].name, tree.scope(functions[-1])
    is_implicit = name.startswith("__") or name == "forward"
    return _Body(
        module.path, owner.name if is_implicit and isinstance(owner, ast.ClassDef) else name
    )


def _is_only_for_scripts(tree: Tree, node: ast.AST) -> bool:
    """Whether it stands under `if __name__ == "__main__":`, which an import passes over."""
    return tree.runs_at_import(node) and any(
        isinstance(up, ast.If) and "__name__ ==" in ast.unparse(up.test) and child in up.body
        for child, up in tree.steps_up(node)
    )
