"""Tell a string that chooses a device from one that merely says "cuda"."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from envbuild.port.devices.guards import names_cpu
from envbuild.port.devices.names import label, resolve, words
from envbuild.port.devices.rules import CHECKPOINT_LOADERS
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# "used": the GPU is touched there and then. "named": the device is kept for later.
DeviceUse = Literal["used", "named"]

_GPU_STRING = re.compile(r"cuda(:\d+)?")
_TAKE_DEVICE_FIRST = frozenset({"torch.device", "torch.set_default_device", "torch.Generator"})
_ONLY_NAME_DEVICE = frozenset({"torch.device", "torch.set_default_device"})
# These only warn without a GPU, or compare their argument with something.
_TOLERANT = frozenset({"autocast", "GradScaler", "custom_fwd", "custom_bwd", "register_kernel"})


def is_gpu_string(node: syntax.AST) -> bool:
    """Return whether `node` is "cuda" or "cuda:N", even if N is formatted into it."""
    match node:
        case syntax.Constant(str(text)) | syntax.JoinedStr([syntax.Constant(str(text))]):
            return bool(_GPU_STRING.fullmatch(text))
        case syntax.JoinedStr([syntax.Constant(str(text)), *_]):
            return text.startswith("cuda:")
        case syntax.Call(syntax.Attribute(syntax.Constant(str(text)), "format")):
            return text.startswith("cuda:")
        case syntax.BinOp(left, syntax.Add() | syntax.Mod()):
            while isinstance(left, syntax.BinOp):
                left = left.left
            return isinstance(left, syntax.Constant) and str(left.value).startswith("cuda:")
    return False


def _is_device_name(name: str) -> bool:
    """Return whether a name says that it holds a device, as `train_dev` and `device_str` do."""
    name_words = words(name)
    if name_words and name_words[-1] in ("str", "string", "name", "map"):
        name_words.pop()
    if not name_words:
        return False
    return (
        name == "map_location" or name_words[-1] in ("device", "dev") or name_words[0] == "device"
    )


class DeviceStrings:
    """This knows which values of one file serve as a device."""

    def __init__(self, file: PythonFile) -> None:
        self._file = file
        self._names_passed_as_device = {
            label(node)
            for node in file.nodes
            if isinstance(node, syntax.Name | syntax.Attribute) and self._use_as_argument(node)
        }

    def use(self, node: syntax.AST) -> DeviceUse | None:
        """Return how the value of `node` serves as a device, or None if it does not."""
        parent = self._file.parent(node)
        match parent:
            case syntax.IfExp(test) if node is not test:
                return self.use(parent)
            case syntax.BoolOp():
                return self.use(parent)
            case syntax.Assign(targets, value) if node is value:
                is_named = any(self._holds_device(target, node) for target in targets)
            case syntax.AnnAssign(target, _, value) if node is value:
                is_named = self._holds_device(target, node)
            case syntax.arguments():
                is_named = self._holds_device(self._parameter_with_default(node), node)
            case syntax.Dict(keys, values) if node in values:
                key = keys[values.index(node)]
                if key and is_gpu_string(key):  # a map_location, from saved devices to new ones
                    return self.use(parent)
                is_named = isinstance(key, syntax.Constant) and _is_device_name(str(key.value))
            case syntax.Return():
                function = self._file.scope(node)
                is_named = _is_device_name(getattr(function, "name", ""))
            case _:
                return self._use_as_argument(node)
        return "named" if is_named else None

    def is_backend(self, node: syntax.AST) -> bool:
        """Return whether `node` is kept as torch.distributed's backend, in a name or a default."""
        match self._file.parent(node):
            case syntax.Assign([target]) | syntax.AnnAssign(target):
                names = [label(target)]
            case syntax.arguments():
                names = [self._parameter_with_default(node).arg]
            case syntax.keyword("default") if call := self._file.call_taking(node):
                names = _option_names(call)
            case _:
                return False
        return any(name.lower().endswith("backend") for name in names)

    def falls_back(self, target: syntax.AST, value: syntax.AST) -> bool:
        """Return whether later code of the same function may put the CPU in this name's place."""
        if isinstance(target, syntax.arg):
            scope = self._file.function_of(target)
        else:
            scope = self._file.scope(value)
        fallback_line = self._last_fallback_lines.get((label(target), scope), 0)
        value_line: int = getattr(value, "lineno", 0)
        return fallback_line > value_line

    def _holds_device(self, target: syntax.AST, value: syntax.AST) -> bool:
        """Return whether `target` is a device's variable that keeps `value` even without a GPU."""
        name = label(target)
        is_device = _is_device_name(name) or name in self._names_passed_as_device
        return is_device and not self.falls_back(target, value)

    @cached_property
    def _last_fallback_lines(self) -> dict[tuple[str, syntax.AST], int]:
        """Map a name and its scope to the last line at which the CPU may take its place."""
        lines = {}
        for node in self._file.nodes:
            for name in _names_that_fall_back(node):
                lines[label(name), self._file.scope(node)] = name.lineno
        return lines

    @cached_property
    def _names_with_fallback(self) -> set[str]:
        return {name for name, _ in self._last_fallback_lines}

    def _use_as_argument(self, node: syntax.AST) -> DeviceUse | None:
        """Return how a call uses `node` as its device, or None if `node` is no such argument."""
        call = self._file.call_taking(node)
        if call is None or label(call.func) in _TOLERANT:
            return None
        function = resolve(self._file, call.func)
        parent = self._file.parent(node)
        if isinstance(parent, syntax.keyword):
            is_device = self._is_device_keyword(call, function, parent.arg or "")
        else:
            position = call.args.index(node)  # type: ignore[arg-type]
            is_device = self._is_device_position(call, function, position)
        if not is_device:
            return None
        is_torch_function = function.startswith("torch.") and function not in _ONLY_NAME_DEVICE
        return "used" if _is_move(call) or is_torch_function else "named"

    def _is_device_keyword(self, call: syntax.Call, function: str, keyword: str) -> bool:
        if keyword == "type":
            return function == "torch.device"
        if keyword == "default":
            return self._declares_device_option(call)
        return _is_device_name(keyword) and keyword != "device_type"

    def _is_device_position(self, call: syntax.Call, function: str, position: int) -> bool:
        if position == 0 and (_is_move(call) or function in _TAKE_DEVICE_FIRST):
            return True
        if position == 1 and function in CHECKPOINT_LOADERS:
            return True
        if position > 0 and position == len(call.args) - 1 and _looks_up_device(call):
            return True
        return _is_device_name(self._parameter_name(call, position))

    def _parameter_name(self, call: syntax.Call, position: int) -> str:
        """Return the name of a positional parameter, if this file defines the called function."""
        if isinstance(call.func, syntax.Name):
            match self._file.bindings(call.func.id, call):
                case [syntax.FunctionDef(args=signature)]:
                    parameters = [*signature.posonlyargs, *signature.args]
                    if position < len(parameters):
                        return parameters[position].arg
        return ""

    def _parameter_with_default(self, default: syntax.AST) -> syntax.arg:
        """Return the parameter whose default value is this node."""
        for parameter in syntax.iter_child_nodes(self._file.parents[default]):
            if isinstance(parameter, syntax.arg) and self._file.default_of(parameter) is default:
                return parameter
        raise AssertionError("every default belongs to a parameter")

    def _declares_device_option(self, call: syntax.Call) -> bool:
        """Return whether a call of argparse, click or dataclasses.field declares a device option.

        An option does not count if the code falls back from it to the CPU.
        """
        names = _option_names(call)
        statement = self._file.parent(call)
        if isinstance(statement, syntax.AnnAssign):
            names.append(label(statement.target))
        declared = {name.lstrip("-").replace("-", "_") for name in names if _is_device_name(name)}
        return bool(declared) and declared.isdisjoint(self._names_with_fallback)


def _option_names(call: syntax.Call) -> list[str]:
    """Return the literal positional arguments of a call, such as "--device"."""
    return [str(flag.value) for flag in call.args if isinstance(flag, syntax.Constant)]


def _is_move(call: syntax.Call) -> bool:
    return isinstance(call.func, syntax.Attribute) and call.func.attr in ("to", "to_empty")


def _looks_up_device(call: syntax.Call) -> bool:
    """Return whether a call is like options.get("device", DEFAULT)."""
    return label(call) != label(call.func) and _is_device_name(label(call))


def _names_that_fall_back(node: syntax.AST) -> Iterator[syntax.expr]:
    """Yield the x of `if ...: x = "cpu"` and of `x if ... else "cpu"`."""
    match node:
        case syntax.IfExp(_, body, orelse) if names_cpu(body) or names_cpu(orelse):
            for branch in (body, orelse):
                if isinstance(branch, syntax.Call) and branch.args:
                    yield branch.args[0]  # as in torch.device(x)
                else:
                    yield branch
        case syntax.If(_, body, orelse):
            for statement in (*body, *orelse):
                if isinstance(statement, syntax.Assign) and names_cpu(statement.value):
                    yield from statement.targets
