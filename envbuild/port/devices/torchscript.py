"""Which code of a project TorchScript may compile. It cannot compile a test for a GPU."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from envbuild.core.graphs import reachable
from envbuild.port.devices.files import ScannedFile
from envbuild.port.devices.names import label, resolve
from envbuild.port.devices.references import is_called, referenced_name
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

# These compile the function that they decorate or are given.
_COMPILERS = re.compile(r"torch\.jit\.(_?script(_method|_if_tracing)?|export|_overload\w*)")
_COMPILES_MODULES = re.compile(r"torch\.jit\.(script_method|export|ScriptModule)")
# Someone outside may compile the modules of a file that has these. They are often merely pasted.
_HINTS = re.compile(r"torch\.jit\.(ignore|unused|is_scripting|interface|Final)")
_TEXT_CLUE = re.compile(r"script|export|ignore|unused|interface|Final|ScriptModule|_overload")
_LEFT_IN_PYTHON = frozenset({"torch.jit.ignore", "torch.jit.unused"})
# Made-up names among the project's: TorchScript itself, and the entry points of any nn.Module.
_COMPILER = "<compiler>"
_ANY_MODULE = "<module>"

_Definition = syntax.FunctionDef | syntax.AsyncFunctionDef | syntax.ClassDef


def may_use_torchscript(text: str) -> bool:
    """Return whether a file is worth parsing for `uses_torchscript`."""
    return "to_torchscript" in text or ("jit" in text and bool(_TEXT_CLUE.search(text)))


def uses_torchscript(file: PythonFile) -> bool:
    """Return whether a file compiles anything, or hints that someone else does."""
    for node in file.nodes:
        if not isinstance(node, syntax.Name | syntax.Attribute):
            continue
        name = resolve(file, node)
        if _compiles_modules(file, node) or _HINTS.fullmatch(name) or _COMPILERS.fullmatch(name):
            return True
    return False


class TorchScript:
    """This is a graph of a project's names, which tells what is compiled along with what.

    If any nn.Module is compiled, every one may be, since a model can hold any of them.
    """

    def __init__(self, files: Iterable[ScannedFile]) -> None:
        """Build the graph, keeping only names from each file."""
        # The names that are compiled along with each name. An attribute's name starts with a dot.
        self._pulls_in: dict[str, set[str]] = defaultdict(set)
        # The names that each callable is given or decorates, each with a file where that happens.
        self._given_to: dict[str, dict[str, Path]] = defaultdict(dict)
        self._compilers = {_COMPILER}
        self._functions: set[str] = set()
        for scanned in files:
            for node in scanned.python.nodes:
                if isinstance(node, syntax.Name | syntax.Attribute):
                    self._note_name(scanned, node)
                elif isinstance(node, _Definition):
                    self._note_definition(scanned, node)
                elif isinstance(node, syntax.Call):
                    self._note_call(scanned, node)
                else:
                    self._note_binding(scanned.python, node)
        self._compiled_by = self._follow_compilers()

    def file_that_compiles(self, scanned: ScannedFile, node: syntax.AST) -> Path | None:
        """Return a file that may have the code at `node` compiled, if there is one."""
        file = scanned.python
        names = [_compiled_name(file, ancestor) for ancestor in file.ancestors(node)]
        if "forward" in names:
            names.append(_forward_in(scanned))
        for name in names:
            if name is not None and name in self._compiled_by:
                return self._compiled_by[name]
        return None

    def _follow_compilers(self) -> dict[str, Path]:
        """Map every name that may be compiled to a file whose use of a compiler leads to it."""
        roots: dict[str, Path] = {}
        for compiler in sorted(self._compilers):
            roots.update(self._given_to[compiler])
        # What is compiled and is no known function may be any module.
        for name in roots.keys() - self._functions:
            self._pulls_in[name].add(_ANY_MODULE)
        compiled_by = dict(roots)
        unvisited = {name: pulled for name, pulled in self._pulls_in.items() if name not in roots}
        for root in sorted(roots, reverse=True):
            for name in reachable(self._pulls_in[root], unvisited):
                compiled_by.setdefault(name, roots[root])
                unvisited.pop(name, None)
        return compiled_by

    def _note_name(self, scanned: ScannedFile, node: syntax.Name | syntax.Attribute) -> None:
        """Note a mention of one of TorchScript's own names."""
        file = scanned.python
        if _compiles_modules(file, node):
            self._given_to[_COMPILER].setdefault(_ANY_MODULE, scanned.path)
        name = resolve(file, node)
        if _HINTS.fullmatch(name):
            self._functions.add(_forward_in(scanned))
            self._given_to[_COMPILER].setdefault(_forward_in(scanned), scanned.path)
        if _COMPILERS.fullmatch(name):
            self._note_wrappers(file, node)

    def _note_wrappers(self, file: PythonFile, compiler: syntax.expr) -> None:
        """Note the project's own names for a compiler: `fast = torch.jit.script`, or a wrapper."""
        parent, scope = file.parent(compiler), file.scope(compiler)
        is_value = not is_called(file, compiler) and not isinstance(parent, _Definition)
        if isinstance(scope, syntax.AnyFunctionDef) and (
            is_value or _is_call_on_parameter(file, parent)
        ):
            self._compilers.add(scope.name)
        if is_value:
            for ancestor in file.ancestors(compiler):
                if isinstance(ancestor, syntax.Assign):
                    self._compilers.update(label(target) for target in ancestor.targets)

    def _note_definition(self, scanned: ScannedFile, node: _Definition) -> None:
        """Note what decorates a function or class, and what its code needs."""
        file = scanned.python
        for decorator in node.decorator_list:
            self._given_to[_callee(file, decorator)].setdefault(node.name, scanned.path)
        name = _compiled_name(file, node)
        if not name:
            return
        is_method = isinstance(file.scope(node), syntax.ClassDef)
        is_property = any(label(decorator) == "property" for decorator in node.decorator_list)
        if is_method and (name == "forward" or is_property):
            self._pulls_in[_ANY_MODULE].add(name)
        self._functions.add(name)
        needed = set(_names_needed_by(file, node))
        self._pulls_in[name] |= needed
        if name == "forward":
            self._pulls_in[_forward_in(scanned)] |= needed

    def _note_call(self, scanned: ScannedFile, call: syntax.Call) -> None:
        """Note a call's first argument, and the functions that it may hand to a module."""
        file = scanned.python
        callee = _callee(file, call.func)
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        if arguments:
            self._given_to[callee].setdefault(label(arguments[0]), scanned.path)
            if not _is_defined_or_imported(file, arguments[0]):
                self._given_to[callee].setdefault(_ANY_MODULE, scanned.path)
        # A class may keep the function that it is given, and a hook runs with its module.
        if callee[:1].isupper() or callee.startswith("register_forward"):
            for argument in call.args:
                if name := referenced_name(file, argument):
                    self._pulls_in[_ANY_MODULE].add(name)

    def _note_binding(self, file: PythonFile, node: syntax.AST) -> None:
        """Note where a function or a class gets another name."""
        match node:
            case syntax.alias(name, str(renamed)):
                self._pulls_in[renamed].add(name)
            case syntax.keyword(str(name), value):
                self._pulls_in[name].update(_names_handed_on(value))
            case syntax.arguments() if getattr(file.parent(node), "name", "") == "__init__":
                for default in (*node.defaults, *node.kw_defaults):
                    self._pulls_in[_ANY_MODULE].update(_names_handed_on(default))
            case syntax.Assign(targets, value):
                for target in targets:
                    if isinstance(target, syntax.Attribute):
                        self._pulls_in[f".{target.attr}"].update(_names_handed_on(value))
                    elif file.runs_at_import(target):
                        self._pulls_in[label(target)].update(_names_handed_on(value))


def _names_needed_by(file: PythonFile, definition: _Definition) -> Iterator[str]:
    """Yield the project's names that a definition uses."""
    for node in syntax.walk(definition):
        name = referenced_name(file, node)
        if not name:
            continue
        if isinstance(node, syntax.Attribute):
            yield f".{name}"
        if isinstance(node, syntax.Name) or is_called(file, node):
            yield name


def _compiles_modules(file: PythonFile, node: syntax.expr) -> bool:
    """Return whether a name shows that whole modules are compiled, not just single functions."""
    return bool(_COMPILES_MODULES.fullmatch(resolve(file, node))) or label(node) == "to_torchscript"


def _forward_in(scanned: ScannedFile) -> str:
    """Return a made-up name for the `forward` methods of just this file."""
    return f"<forward in {scanned.path}>"


def _callee(file: PythonFile, node: syntax.expr) -> str:
    return _COMPILER if _COMPILERS.fullmatch(resolve(file, node)) else label(node)


def _is_defined_or_imported(file: PythonFile, node: syntax.expr) -> bool:
    """Return whether `node` names a definition, and not a variable that could hold any module."""
    if isinstance(node, syntax.Name):
        bindings = file.bindings(node.id, node)
        return not any(isinstance(binding, syntax.Name | syntax.arg) for binding in bindings)
    return bool(resolve(file, node))


def _is_call_on_parameter(file: PythonFile, node: syntax.AST | None) -> bool:
    """Return whether `node` is a call whose first argument is a parameter of its function."""
    match node:
        case syntax.Call(args=[syntax.Name(name), *_]):
            return any(isinstance(binding, syntax.arg) for binding in file.bindings(name, node))
    return False


def _names_handed_on(value: syntax.expr | None) -> Iterator[str]:
    """Yield the functions that a value may be, and the classes that it may be an instance of."""
    match value:
        case syntax.Name() | syntax.Attribute():
            yield label(value)
        case syntax.IfExp(_, body, orelse):
            yield from _names_handed_on(body)
            yield from _names_handed_on(orelse)
        case syntax.BoolOp(_, operands):
            for operand in operands:
                yield from _names_handed_on(operand)
        case syntax.Call(function) if label(function)[:1].isupper():
            yield label(function)


def _compiled_name(file: PythonFile, node: syntax.AST) -> str | None:
    """Return the name of a definition that TorchScript could compile as a whole, or else None."""
    if isinstance(node, syntax.ClassDef):  # TorchScript's own classes inherit nothing
        return node.name if all(label(base) == "object" for base in node.bases) else None
    if not isinstance(node, syntax.AnyFunctionDef):
        return None
    for decorator in node.decorator_list:
        function = decorator.func if isinstance(decorator, syntax.Call) else decorator
        is_autograd_function = node.name == "forward" and label(function) == "staticmethod"
        if is_autograd_function or resolve(file, function) in _LEFT_IN_PYTHON:
            return None
    return node.name
