"""CUDA_VISIBLE_DEVICES: where code sets it, and which rewrites would come too early for it.

CUDA reads the variable once, when it starts, and torch.cuda.is_available() starts it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from envbuild.port.devices.model import CudaSite
from envbuild.port.devices.names import assigned_values, label, resolve
from envbuild.port.devices.rules import VISIBLE_DEVICES
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

_VALUES_FOR_CPU = ("", "-1")


class VisibilitySetting(NamedTuple):
    """This is a place that sets the variable."""

    node: syntax.stmt | syntax.expr
    # None where the user's own setting wins, as with `setdefault`.
    value: syntax.expr | None


def find_settings(file: PythonFile) -> list[VisibilitySetting]:
    """Return the places in a file that set the variable."""
    settings = []
    for node in file.nodes:
        if isinstance(node, syntax.Assign | syntax.Call):
            settings += [VisibilitySetting(node, value) for value in _values_set_by(file, node)]
    return settings


def _values_set_by(file: PythonFile, node: syntax.AST) -> Iterator[syntax.expr | None]:
    """Yield each value that an assignment or a call gives the variable."""
    match node:
        case syntax.Assign(targets, value):
            for target in targets:
                if not isinstance(target, syntax.Subscript):
                    continue
                if _is_key(file, target.slice) and resolve(file, target.value) == "os.environ":
                    yield value
        case syntax.Call(function, [key, value]) if _is_key(file, key):
            if resolve(file, function) == "os.putenv":
                yield value
            elif resolve(file, function) == "os.environ.setdefault":
                yield None
        case syntax.Call(function) if resolve(file, function) == "os.environ.update":
            if passed := syntax.argument(node, None, VISIBLE_DEVICES):
                yield passed
            for mapping in node.args:
                if isinstance(mapping, syntax.Dict):
                    for entry_key, value in zip(mapping.keys, mapping.values, strict=True):
                        if entry_key and _is_key(file, entry_key):
                            yield value


def _is_key(file: PythonFile, key: syntax.expr) -> bool:
    """Return whether `key` is the variable's name, or a variable that holds that name."""
    spellings = [key, *assigned_values(file, key)]
    return any(syntax.string(spelling) == VISIBLE_DEVICES for spelling in spellings)


class Visibility:
    """This knows where one file sets the variable, and whether another file does."""

    def __init__(self, file: PythonFile, *, is_set_elsewhere: bool) -> None:
        self._file = file
        self._is_set_elsewhere = is_set_elsewhere
        self._settings = find_settings(file)

    def sites(self) -> Iterator[CudaSite]:
        """Yield the settings that fix the choice of GPUs, whatever the user has asked for."""
        for node, value in self._settings:
            fixed = self._fixed_value(value)
            if fixed is None or fixed in _VALUES_FOR_CPU or self._defers_to_user(node):
                continue
            cause = f"{VISIBLE_DEVICES} is fixed to {fixed!r:.60}, which can hide a machine's GPUs"
            advice = "Delete it, and choose GPUs in the shell or through the scheduler."
            yield CudaSite(node, "fixed-visible-devices", cause, advice=advice)

    def _fixed_value(self, value: syntax.expr | None) -> str | None:
        """Return the text of a literal, also through `str()` and a name that is assigned once."""
        if isinstance(value, syntax.Call) and label(value) == "str" and value.args:
            value = value.args[0]
        if isinstance(value, syntax.Name):
            assigned = assigned_values(self._file, value)
            value = assigned[0] if len(assigned) == 1 else None
        return str(value.value) if isinstance(value, syntax.Constant) else None

    def _defers_to_user(self, node: syntax.AST) -> bool:
        """Return whether a setting is under an `if` that looks at the user's own."""
        return any(
            isinstance(ancestor, syntax.If) and VISIBLE_DEVICES in syntax.strings_in(ancestor.test)
            for ancestor in self._file.ancestors(node)
        )

    def may_be_set_after(self, node: syntax.expr) -> bool:
        """Return whether the variable may be set after `node` runs, as far as this file shows.

        `Startup` follows calls and imports into other files.
        """
        file = self._file
        parent = file.parent(node)
        is_option_default = isinstance(parent, syntax.keyword) and parent.arg == "default"
        runs_early = file.runs_at_import(node) or is_option_default
        if not self._settings:
            return self._is_set_elsewhere and runs_early
        for setting, _ in self._settings:
            lines_give_order = file.scope(setting) in (file.scope(node), file.tree)
            is_later = setting.lineno > node.lineno if lines_give_order else runs_early
            if is_later:
                return True
        return False
