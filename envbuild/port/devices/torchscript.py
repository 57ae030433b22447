"""Which code of a project TorchScript may compile. It cannot compile a test for a GPU."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from envbuild.port.devices.files import ScannedFile
from envbuild.port.devices.references import Definition, is_called, reach, referenced
from envbuild.source.python.tree import Tree, label

# These compile the function that they decorate or are given.
_COMPILERS = re.compile(r"torch\.jit\.(_?script(_method|_if_tracing)?|export|_overload\w*)")
_COMPILES_MODULES = re.compile(r"torch\.jit\.(script_method|export|ScriptModule)")
# Someone outside may compile the modules of a file that has these. They are often merely pasted.
_HINTS = re.compile(r"torch\.jit\.(ignore|unused|is_scripting|interface|Final)")
_CLUE = re.compile(r"script|export|ignore|unused|interface|Final|ScriptModule|_overload")
_LEFT_IN_PYTHON = frozenset({"torch.jit.ignore", "torch.jit.unused"})
# Made-up names among the project's: TorchScript itself, and any module's entry points.
_COMPILER = "<compiler>"
_ANY_MODULE = "<module>"


def may_use_torchscript(text: str) -> bool:
    return "to_torchscript" in text or ("jit" in text and bool(_CLUE.search(text)))


def uses_torchscript(tree: Tree) -> bool:
    names = (node for node in tree.nodes if isinstance(node, ast.Name | ast.Attribute))
    return any(
        _means_modules(tree, node)
        or _HINTS.fullmatch(tree.qualified(node))
        or _callee(tree, node) == _COMPILER
        for node in names
    )


class TorchScript:
    """If any module is compiled, every module may be, since a model can hold any of them."""

    def __init__(self, modules: Iterable[ScannedFile]) -> None:
        # What is compiled along with each name. An attribute's name starts with a dot.
        self._leads: dict[str, set[str]] = defaultdict(set)
        # The names that each callable is given or decorates, each with a file where it is.
        self._given: dict[str, dict[str, Path]] = defaultdict(dict)
        self._compilers = {_COMPILER}
        self._functions: set[str] = set()
        for module in modules:
            for node in module.tree.nodes:
                self._note_compiler(module, node)
                self._note_definition(module, node)
                self._note_value(module, node)
        starts = {
            name: path for one in sorted(self._compilers) for name, path in self._given[one].items()
        }
        for name in starts.keys() - self._functions:
            self._leads[name].add(_ANY_MODULE)
        self._compiled = reach(starts, self._leads)

    def compiles(self, module: ScannedFile, node: ast.AST) -> Path | None:
        """A file that may have the code at `node` compiled."""
        names = [
            name for _, up in module.tree.steps_up(node) if (name := _compiled_as(module.tree, up))
        ]
        if "forward" in names:
            names.append(_forward_in(module))
        return next((self._compiled[name] for name in names if name in self._compiled), None)

    def _note_compiler(self, module: ScannedFile, node: ast.AST) -> None:
        if not isinstance(node, ast.Name | ast.Attribute):
            return
        tree = module.tree
        if _means_modules(tree, node):
            self._given[_COMPILER].setdefault(_ANY_MODULE, module.path)
        if _HINTS.fullmatch(tree.qualified(node)):
            self._functions.add(_forward_in(module))
            self._given[_COMPILER].setdefault(_forward_in(module), module.path)
        if _callee(tree, node) != _COMPILER:
            return
        # The project's own names for it: `fast = torch.jit.script`, and functions that wrap it.
        user, scope = tree.parent(node), tree.scope(node)
        is_value = not is_called(tree, node) and not isinstance(user, Definition | ast.ClassDef)
        if isinstance(scope, Definition) and (is_value or _takes_parameter(tree, user)):
            self._compilers.add(scope.name)
        for _, parent in tree.steps_up(node) if is_value else ():
            if isinstance(parent, ast.Assign):
                self._compilers.update(map(label, parent.targets))

    def _note_definition(self, module: ScannedFile, node: ast.AST) -> None:
        if not isinstance(node, Definition | ast.ClassDef):
            return
        tree = module.tree
        for decorator in node.decorator_list:
            self._given[_callee(tree, decorator)].setdefault(node.name, module.path)
        if not (name := _compiled_as(tree, node)):
            return
        is_method = isinstance(tree.scope(node), ast.ClassDef)
        if is_method and (name == "forward" or "property" in map(label, node.decorator_list)):
            self._leads[_ANY_MODULE].add(name)
        self._functions.add(name)
        used = set(_needed_by(tree, node))
        self._leads[name] |= used
        if name == "forward":
            self._leads[_forward_in(module)] |= used

    def _note_value(self, module: ScannedFile, node: ast.AST) -> None:
        """Where a function or a class is handed on."""
        tree = module.tree
        match node:
            case ast.alias(name, str(renamed)):
                self._leads[renamed].add(name)
            case ast.keyword(str(name), value):
                self._leads[name].update(_handed_on(value))
            case ast.arguments(defaults=defaults, kw_defaults=others):
                if getattr(tree.parent(node), "name", "") == "__init__":
                    values = filter(None, [*defaults, *others])
                    self._leads[_ANY_MODULE].update(n for v in values for n in _handed_on(v))
            case ast.Assign(targets, value):
                for target in targets:
                    if isinstance(target, ast.Attribute):
                        self._leads[f".{target.attr}"].update(_handed_on(value))
                    elif tree.runs_at_import(target):
                        self._leads[label(target)].update(_handed_on(value))
            case ast.Call(function, arguments, keywords):
                callee = _callee(tree, function)
                for given in arguments[:1] or [each.value for each in keywords[:1]]:
                    self._given[callee].setdefault(label(given), module.path)
                    if not _is_defined_or_imported(tree, given):
                        self._given[callee].setdefault(_ANY_MODULE, module.path)
                if callee[:1].isupper() or callee.startswith("register_forward"):
                    named = (each for each in arguments if not isinstance(each, ast.Call))
                    self._leads[_ANY_MODULE].update(
                        filter(None, (referenced(tree, n) for n in named))
                    )


def _needed_by(tree: Tree, definition: ast.AST) -> Iterator[str]:
    for part in ast.walk(definition):
        if name := referenced(tree, part):
            if isinstance(part, ast.Attribute):
                yield f".{name}"
            if isinstance(part, ast.Name) or is_called(tree, part):
                yield name


def _means_modules(tree: Tree, node: ast.expr) -> bool:
    return (
        bool(_COMPILES_MODULES.fullmatch(tree.qualified(node))) or label(node) == "to_torchscript"
    )


def _forward_in(module: ScannedFile) -> str:
    return f"<forward in {module.path}>"


def _callee(tree: Tree, node: ast.expr) -> str:
    return _COMPILER if _COMPILERS.fullmatch(tree.qualified(node)) else label(node)


def _is_defined_or_imported(tree: Tree, node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        bindings = tree.bindings(node.id, node)
        return not any(isinstance(each, ast.Name | ast.arg) for each in bindings)
    return bool(tree.qualified(node))


def _takes_parameter(tree: Tree, call: ast.AST | None) -> bool:
    match call:
        case ast.Call(args=[ast.Name(name), *_]):
            return any(isinstance(each, ast.arg) for each in tree.bindings(name, call))
    return False


def _handed_on(value: ast.expr) -> Iterator[str]:
    match value:
        case ast.Name() | ast.Attribute():
            yield label(value)
        case ast.IfExp(_, body, orelse):
            yield from (*_handed_on(body), *_handed_on(orelse))
        case ast.BoolOp(_, values):
            yield from (name for each in values for name in _handed_on(each))
        case ast.Call(function) if label(function)[:1].isupper():
            yield label(function)


def _compiled_as(tree: Tree, node: ast.AST) -> str | None:
    """The name under which a definition can be compiled as a whole."""
    if isinstance(node, ast.ClassDef):  # TorchScript's own classes inherit nothing
        return node.name if all(label(base) == "object" for base in node.bases) else None
    if not isinstance(node, Definition):
        return None
    marks = [each.func if isinstance(each, ast.Call) else each for each in node.decorator_list]
    is_autograd = node.name == "forward" and "staticmethod" in map(label, marks)
    stays = is_autograd or not _LEFT_IN_PYTHON.isdisjoint(map(tree.qualified, marks))
    return None if stays else node.name
