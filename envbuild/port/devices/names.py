"""Guess what the names in torch code mean, a little further than its imports can prove."""

import re

from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_ALIAS_CHAIN = 4
_MOST_VALUES = 8


def label(node: syntax.AST | None) -> str:
    """Return what a person would call a value: `gpu` for args.gpu, args["gpu"] or args.get("gpu").

    A call is labelled by its function, and an item by its container.
    """
    match node:
        case syntax.Name(id=name) | syntax.Attribute(attr=name) | syntax.arg(arg=name):
            return name
        case syntax.Subscript(slice=syntax.Constant(str(name))):
            return name
        case syntax.Call(
            syntax.Attribute(attr="get" | "getenv" | "pop"), [syntax.Constant(str(name)), *_]
        ):
            return name
        case syntax.Call(syntax.Name("getattr"), [_, syntax.Constant(str(name)), *_]):
            return name
        case syntax.Call(func=inner) | syntax.Subscript(value=inner):
            return label(inner)
    return ""


def words(name: str) -> list[str]:
    """Split a name in snake case or camel case into lower-case words."""
    return [word.lower() for word in _WORD.findall(name)]


def assigned_values(file: PythonFile, node: syntax.AST) -> list[syntax.expr | None]:
    """Return the first few values that a name or attribute is assigned; None for unknown ones.

    A parameter's value is unknown, since a caller may override its default.
    """
    return [file.assigned_value(binding) for binding in file.bindings_of(node)[:_MOST_VALUES]]


def resolve(file: PythonFile, node: syntax.AST | None, depth: int = 0) -> str:
    """Return the imported thing that a dotted name probably means, or else "".

    Unlike `PythonFile.qualified_name`, this follows `read = torch.load` and `import *`.
    """
    root, attributes = syntax.split_attributes(node)
    if not isinstance(root, syntax.Name):
        return ""
    meaning = _resolve_name(file, root, depth)
    return ".".join([meaning, *attributes]) if meaning else ""


def _resolve_name(file: PythonFile, name: syntax.Name, depth: int) -> str:
    bindings = file.bindings(name.id, name)
    if not bindings:
        return _guess_starred(file, name.id)
    if name.id in file.imports and any(isinstance(node, syntax.alias) for node in bindings):
        return file.qualified_name(name)
    if len(bindings) > 1 or depth >= _LONGEST_ALIAS_CHAIN:
        return ""
    meaning = resolve(file, file.assigned_value(bindings[0]), depth + 1)
    # A tensor type is reported where it is given its short name, not at each use.
    return "" if meaning.endswith(("Tensor", "Storage")) else meaning


def _guess_starred(file: PythonFile, name: str) -> str:
    """Guess what a name that nothing binds means: it must have come with an `import *`."""
    if name in ("torch", "os"):
        return name
    modules = [binding.meaning.removesuffix(".*") for binding in file.imports.get("*", ())]
    torch_modules = [module for module in modules if module.startswith("torch")]
    return f"{max(torch_modules)}.{name}" if torch_modules else ""


def imported_packages(file: PythonFile) -> set[str]:
    """Return the top-level packages that a file imports anywhere."""
    packages: set[str] = set()
    for bindings in file.imports.values():
        packages.update(binding.meaning.partition(".")[0] for binding in bindings)
    return packages


def name_of_torch(file: PythonFile, at: syntax.expr) -> str | None:
    """Return a name that is sure to mean torch when `at` runs, if there is one."""
    for part in syntax.walk(at):
        if isinstance(part, syntax.Name) and resolve(file, part) == "torch":
            return part.id
    usable: list[syntax.alias] = []
    for name in file.imports:
        for binding in file.bindings(name, at):
            if not isinstance(binding, syntax.alias):
                continue
            if file.meaning_of(binding) == "torch" and _has_run_before(file, binding, at):
                usable.append(binding)
    if not usable:
        return None
    first = min(usable, key=file.span)
    return syntax.bound_name(first)


def _has_run_before(file: PythonFile, alias: syntax.alias, at: syntax.expr) -> bool:
    """Return whether an import has surely run by the time that `at` does."""
    block = file.parents[file.parents[alias]]
    if block is file.tree:
        return alias.lineno < at.lineno or not _may_run_above(file, at, alias.lineno)
    is_unconditional = isinstance(block, syntax.Function) and block in file.ancestors(at)
    return is_unconditional and alias.lineno < at.lineno


def _may_run_above(file: PythonFile, at: syntax.expr, line: int) -> bool:
    """Return whether `at` may run before its module has got to this line."""
    function = file.enclosing_function(at)
    if function is None or getattr(file.top_statement(at), "decorator_list", None):
        return True
    for node in file.nodes:
        if isinstance(node, syntax.Name) and node.lineno <= line and file.runs_at_import(node):
            definitions = syntax.AnyFunctionDef | syntax.ClassDef
            if any(isinstance(binding, definitions) for binding in file.bindings_of(node)):
                return True
    return False


def can_import_torch(file: PythonFile, at: syntax.AST) -> bool:
    """Return whether a new `import torch` at the top would reach `at` and break nothing."""
    return all(
        isinstance(binding, syntax.alias)
        and file.meaning_of(binding) == "torch"
        and file.scope(binding) is file.tree
        for binding in file.bindings("torch", at)
    )
