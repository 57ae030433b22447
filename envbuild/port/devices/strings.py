"""Tell a string that chooses a device from one that merely says "cuda"."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from envbuild.port.devices.guards import names_cpu
from envbuild.port.devices.rules import LOADERS
from envbuild.source.python.tree import Tree, label, words

# "used": the GPU is touched there and then. "named": the device is kept for later.
Use = Literal["used", "named"]

_WHOLE = re.compile(r"cuda(:\d+)?")
_FIRST_IS_DEVICE = frozenset({"torch.device", "torch.set_default_device", "torch.Generator"})
_ONLY_NAME = frozenset({"torch.device", "torch.set_default_device"})
# These only warn without a GPU, or compare their argument with something.
_TOLERANT = frozenset({"autocast", "GradScaler", "custom_fwd", "custom_bwd", "register_kernel"})


def is_gpu_string(node: ast.AST) -> bool:
    match node:
        case ast.Constant(str(text)):
            return bool(_WHOLE.fullmatch(text))
        case ast.JoinedStr([ast.Constant(str(text)), *rest]):
            return text.startswith("cuda:") if rest else bool(_WHOLE.fullmatch(text))
        case ast.Call(ast.Attribute(ast.Constant(str(text)), "format")):
            return text.startswith("cuda:")
        case ast.BinOp(left, ast.Add() | ast.Mod()):
            while isinstance(left, ast.BinOp):
                left = left.left
            return isinstance(left, ast.Constant) and str(left.value).startswith("cuda:")
    return False


def is_device_name(name: str) -> bool:
    parts = words(name)
    if parts[-1:] in (["str"], ["string"], ["name"], ["map"]):
        parts.pop()
    return name == "map_location" or parts[-1:] in (["device"], ["dev"]) or parts[:1] == ["device"]


class DeviceStrings:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._passed_on = {
            label(node)
            for node in tree.nodes
            if isinstance(node, ast.Name | ast.Attribute) and self._argument(node)
        }

    def use(self, node: ast.AST) -> Use | None:
        """How the value of `node` serves as a device, if it does."""
        parent = self._tree.parent(node)
        match parent:
            case ast.IfExp(test) if node is not test:
                return self.use(parent)
            case ast.BoolOp():
                return self.use(parent)
            case ast.Assign(targets, value) if node is value:
                return "named" if any(self._holds_device(one, node) for one in targets) else None
            case ast.AnnAssign(target, _, value) if node is value:
                return "named" if self._holds_device(target, node) else None
            case ast.arguments():
                return "named" if self._holds_device(_parameter_of(node, parent), node) else None
            case ast.Dict(keys, values) if node in values:
                key = keys[values.index(node)]
                if key and is_gpu_string(key):  # a map_location, from saved devices to new ones
                    return self.use(parent)
                named = isinstance(key, ast.Constant) and is_device_name(str(key.value))
                return "named" if named else None
            case ast.Return():
                function = self._tree.scope(node)
                return "named" if is_device_name(getattr(function, "name", "")) else None
        return self._argument(node)

    def is_backend(self, node: ast.AST) -> bool:
        """Whether `node` is stored as torch.distributed's backend, in a variable or a default."""
        match parent := self._tree.parent(node):
            case ast.Assign([target]) | ast.AnnAssign(target):
                names = [label(target)]
            case ast.arguments():
                names = [_parameter_of(node, parent).arg]
            case ast.keyword("default") if isinstance(call := self._tree.parent(parent), ast.Call):
                names = [str(flag.value) for flag in call.args if isinstance(flag, ast.Constant)]
            case _:
                return False
        return any(name.lower().endswith("backend") for name in names)

    def _holds_device(self, target: ast.AST, value: ast.AST) -> bool:
        name = label(target)
        is_device = is_device_name(name) or name in self._passed_on
        return is_device and not self.falls_back(target, value)

    def falls_back(self, target: ast.AST, value: ast.AST) -> bool:
        """Whether later code of the same function puts the CPU in this name's place if need be."""
        scope = self._tree.scope(value)
        if isinstance(target, ast.arg):
            scope = self._tree.function_of(target)
        line = getattr(value, "lineno", 0)
        later = self._fallbacks.get((label(target), scope), 0)
        return later > line

    @cached_property
    def _fallbacks(self) -> dict[tuple[str, ast.AST], int]:
        """The last line at which each name of each scope may give way to the CPU."""
        lines = {}
        for node in self._tree.nodes:
            for name in _giving_way(node):
                lines[label(name), self._tree.scope(node)] = name.lineno
        return lines

    def _argument(self, node: ast.AST) -> Use | None:
        parent = self._tree.parent(node)
        keyword = parent.arg or "" if isinstance(parent, ast.keyword) else None
        call = parent if keyword is None or parent is None else self._tree.parent(parent)
        if not isinstance(call, ast.Call) or call.func is node or label(call.func) in _TOLERANT:
            return None
        function = self._tree.qualified(call.func)
        moves = isinstance(call.func, ast.Attribute) and call.func.attr in ("to", "to_empty")
        if keyword is None:
            position = call.args.index(node)  # type: ignore[arg-type]
            is_device = (
                (position == 0 and (moves or function in _FIRST_IS_DEVICE))
                or (position == 1 and function in LOADERS)
                or (position > 0 and call.args[-1] is node and _reads_device(call))
                or is_device_name(self._parameter_name(call, position))
            )
        else:
            is_device = (
                (is_device_name(keyword) and keyword != "device_type")
                or (keyword == "type" and function == "torch.device")
                or (keyword == "default" and self._declares_device(call))
            )
        if not is_device:
            return None
        touches = moves or (function.startswith("torch.") and function not in _ONLY_NAME)
        return "used" if touches else "named"

    def _parameter_name(self, call: ast.Call, position: int) -> str:
        match self._tree.bindings(call.func.id, call) if isinstance(call.func, ast.Name) else []:
            case [ast.FunctionDef(args=ast.arguments(only, ordinary))]:
                return next((each.arg for each in [*only, *ordinary][position:]), "")
        return ""

    def _declares_device(self, call: ast.Call) -> bool:
        """As argparse, click and dataclasses.field do."""
        names = [str(flag.value) for flag in call.args if isinstance(flag, ast.Constant)]
        if isinstance(statement := self._tree.parent(call), ast.AnnAssign):
            names.append(label(statement.target))
        declared = {name.lstrip("-").replace("-", "_") for name in names if is_device_name(name)}
        return bool(declared) and not declared & self._names_with_fallback

    @cached_property
    def _names_with_fallback(self) -> set[str]:
        return {name for name, _ in self._fallbacks}


def _giving_way(node: ast.AST) -> Iterator[ast.expr]:
    """The x of `if ...: x = "cpu"` and of `x if ... else "cpu"`."""
    match node:
        case ast.IfExp(_, body, orelse) if names_cpu(body) or names_cpu(orelse):
            for branch in (body, orelse):
                yield branch.args[0] if isinstance(branch, ast.Call) and branch.args else branch
        case ast.If(_, body, orelse):
            for statement in (*body, *orelse):
                if isinstance(statement, ast.Assign) and names_cpu(statement.value):
                    yield from statement.targets


def _reads_device(call: ast.Call) -> bool:
    """As in options.get("device", DEFAULT)."""
    return label(call) != label(call.func) and is_device_name(label(call))


def _parameter_of(default: ast.AST, arguments: ast.arguments) -> ast.arg:
    positional = reversed([*arguments.posonlyargs, *arguments.args])
    pairs = [
        *zip(positional, reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return next(parameter for parameter, value in pairs if value is default)
