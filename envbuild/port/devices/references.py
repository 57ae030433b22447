"""Tell which of a project's functions and classes a name may refer to, across files.

Types are not known, so all definitions that share a name count as one. That errs towards reaching
too much, which costs a fix and breaks nothing.
"""

from envbuild.port.devices.names import resolve
from envbuild.source.python import syntax
from envbuild.source.python.file import PythonFile

_LIBRARIES = ("torch.", "numpy.", "os.", "sys.", "json.", "pickle.", "yaml.")


def referenced_name(file: PythonFile, node: syntax.AST) -> str | None:
    """Return the name of the project's function or class that `node` may mean."""
    match node:
        case syntax.Name(name, syntax.Load()):
            bindings = file.bindings(name, node)
            if bindings and all(_is_local_variable(file, binding) for binding in bindings):
                return None
        case syntax.Attribute(attr=name, ctx=syntax.Load()):
            if name.startswith("__"):
                return None
        case _:
            return None
    return None if resolve(file, node).startswith(_LIBRARIES) else name


def _is_local_variable(file: PythonFile, binding: syntax.AST) -> bool:
    if isinstance(binding, syntax.arg):
        return True
    is_variable = isinstance(binding, syntax.Name | syntax.ExceptHandler)
    return is_variable and not file.runs_at_import(binding)


def is_called(file: PythonFile, node: syntax.AST) -> bool:
    """Return whether `node` is the function of a call."""
    parent = file.parent(node)
    return isinstance(parent, syntax.Call) and parent.func is node
