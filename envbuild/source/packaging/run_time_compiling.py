"""Find the Python that compiles code while it runs, as `torch.utils.cpp_extension.load` does."""

from collections.abc import Collection, Mapping

from envbuild.core.graphs import reachable
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile, try_parse_python
from envbuild.source.python.torch_names import LOADERS

_COMPILERS = (*LOADERS, "torch.compile")


def first_compiling_line(text: str) -> int | None:
    """Return the first line that imports or names an extension loader or `torch.compile`."""
    if "cpp_extension" not in text and ".compile" not in text:  # spare most files the parse
        return None
    file = try_parse_python(text)
    if file is None:
        return None
    lines = []
    for node in file.nodes:
        if isinstance(node, syntax.ImportFrom):
            if any(syntax.imported_name(node, alias) in _COMPILERS for alias in node.names):
                lines.append(node.lineno)
        elif isinstance(node, syntax.expr) and _names_compiler(file, node):
            lines.append(node.lineno)
    return min(lines, default=None)


def _names_compiler(file: PythonFile, node: syntax.expr) -> bool:
    """Return whether a node means a compiler. A name from `import *` is taken as it is written."""
    if meaning := file.qualified_name(node):
        return meaning in _COMPILERS
    root, attributes = syntax.split_attributes(node)
    written = ".".join([syntax.last_name(root), *attributes])
    return written in _COMPILERS or f"torch.utils.{written}" in _COMPILERS


def uses_loader(file: PythonFile) -> bool:
    """Return whether the file uses `load` or `load_inline`, at import or later."""
    return any(file.qualified_name(node) in LOADERS for node in file.nodes)


def files_compiling_at_import(files: Mapping[str, PythonFile]) -> list[str]:
    """Return the names of a package's files whose top level may reach a loader.

    Functions are told apart by their last name alone, so this may give a file too many.
    """
    own_packages = {name.partition("/")[0].removesuffix(".py") for name in files}
    # For each name that is called, the functions that call it, and the files whose top level does.
    calling_functions: dict[str, set[str]] = {}
    calling_files: dict[str, set[str]] = {}
    for name, file in files.items():
        for node in file.nodes:
            called = _called_name(file, node, own_packages)
            if not called:
                continue
            if function := file.enclosing_function(node):
                calling_functions.setdefault(called, set()).add(_name_for_callers(file, function))
            elif not _is_under_main_guard(file, node):
                calling_files.setdefault(called, set()).add(name)

    compiling_files: set[str] = set()
    for called in reachable(LOADERS, calling_functions):
        compiling_files |= calling_files.get(called, set())
    return sorted(compiling_files)


def _called_name(file: PythonFile, node: syntax.AST, own_packages: Collection[str]) -> str:
    """Return the loader that a node names, or the last name of the package's own that it calls."""
    if file.qualified_name(node) in LOADERS:
        return file.qualified_name(node)
    if not isinstance(node, syntax.Call):
        return ""
    imported = file.qualified_name(node.func)
    if not imported:
        return syntax.last_name(node.func)
    is_own = imported.startswith(".") or imported.partition(".")[0] in own_packages
    return imported.rpartition(".")[2] if is_own else ""


def _name_for_callers(file: PythonFile, function: syntax.AnyFunctionDef) -> str:
    """Return the name by which a function is called: for `__init__`, that of its class."""
    owner = file.parent(function)
    if function.name == "__init__" and isinstance(owner, syntax.ClassDef):
        return owner.name
    return function.name


def _is_under_main_guard(file: PythonFile, node: syntax.AST) -> bool:
    return any(
        isinstance(ancestor, syntax.If) and "__main__" in file.source(ancestor.test)
        for ancestor in file.ancestors(node)
    )
