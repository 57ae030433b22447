"""CUDA_VISIBLE_DEVICES: where code sets it, and which rewrites would come too early for it.

CUDA reads the variable once, when it starts, and torch.cuda.is_available() starts it.
"""

import ast
from collections.abc import Iterator

from envbuild.port.devices.model import CudaSite
from envbuild.port.devices.rules import VISIBLE_DEVICES
from envbuild.source.python.tree import Tree, label

Setting = tuple[ast.stmt | ast.expr, ast.expr | None]


def settings(tree: Tree) -> list[Setting]:
    """Each setting with its value; None where the user's own setting wins."""
    return [setting for node in tree.nodes for setting in _settings_at(tree, node)]


def _settings_at(tree: Tree, node: ast.AST) -> Iterator[Setting]:
    name = tree.qualified
    match node:
        case ast.Assign(targets, value):
            for target in (each for each in targets if isinstance(each, ast.Subscript)):
                if _is_variable(tree, target.slice) and name(target.value) == "os.environ":
                    yield node, value
        case ast.Call(function, [key, value]) if _is_variable(tree, key):
            if name(function) in ("os.putenv", "os.environ.setdefault"):
                yield node, value if label(function) == "putenv" else None
        case ast.Call(function, given, keywords) if name(function) == "os.environ.update":
            yield from ((node, each.value) for each in keywords if each.arg == VISIBLE_DEVICES)
            for mapping in (each for each in given if isinstance(each, ast.Dict)):
                for entry, value in zip(mapping.keys, mapping.values, strict=True):
                    if entry and _is_variable(tree, entry):
                        yield node, value


def _is_variable(tree: Tree, key: ast.expr) -> bool:
    spellings = [key, *tree.values(key)]
    return any(isinstance(one, ast.Constant) and one.value == VISIBLE_DEVICES for one in spellings)


class Visibility:
    """`set_elsewhere`: another file of the project sets the variable."""

    def __init__(self, tree: Tree, *, set_elsewhere: bool) -> None:
        self._tree = tree
        self._set_elsewhere = set_elsewhere
        self._settings = settings(tree)

    def sites(self) -> Iterator[CudaSite]:
        for node, value in self._settings:
            # These two choose the CPU.
            if (fixed := self._fixed(value)) in (None, "", "-1") or self._defers(node):
                continue
            cause = f"{VISIBLE_DEVICES} is fixed to {fixed!r:.60}, which can hide a machine's GPUs"
            advice = "Delete it, and choose GPUs in the shell or through the scheduler."
            yield CudaSite(node, "fixed-visible-devices", cause, advice=advice)

    def _fixed(self, value: ast.expr | None) -> str | None:
        if isinstance(value, ast.Call) and label(value) == "str" and value.args:
            value = value.args[0]
        if isinstance(value, ast.Name) and len(assigned := self._tree.values(value)) == 1:
            value = assigned[0]
        return str(value.value) if isinstance(value, ast.Constant) else None

    def _defers(self, node: ast.AST) -> bool:
        """Whether it is set only after a look at the user's own setting."""
        tests = (up.test for _, up in self._tree.steps_up(node) if isinstance(up, ast.If))
        parts = (part for test in tests for part in ast.walk(test))
        return any(
            isinstance(part, ast.Constant) and part.value == VISIBLE_DEVICES for part in parts
        )

    def may_be_set_after(self, node: ast.expr) -> bool:
        """As far as this one file shows. `Startup` follows calls and imports."""
        at_import = self._tree.runs_at_import(node)
        parent = self._tree.parent(node)
        early = at_import or (isinstance(parent, ast.keyword) and parent.arg == "default")
        if not self._settings:
            return self._set_elsewhere and early
        for setting, _ in self._settings:
            in_order = self._tree.scope(setting) is self._tree.scope(node) or (
                self._tree.scope(setting) is self._tree.module
            )
            if setting.lineno > node.lineno if in_order else early:
                return True
        return False
