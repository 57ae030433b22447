"""Follow names from one definition to the next, across files.

Types are not known, so all definitions that share a name count as one. That errs towards reaching
too much, which costs a fix and breaks nothing.
"""

import ast
from collections.abc import Collection, Mapping
from typing import TypeVar

from envbuild.source.python.tree import Tree

Origin = TypeVar("Origin")
Definition = ast.FunctionDef | ast.AsyncFunctionDef

_LIBRARIES = ("torch.", "numpy.", "os.", "sys.", "json.", "pickle.", "yaml.")


def referenced(tree: Tree, node: ast.AST) -> str | None:
    """The name of the function or class of the project that `node` may mean."""
    match node:
        case ast.Name(name, ast.Load()):
            bindings = tree.bindings(name, node)
            if bindings and all(_is_local_variable(tree, each) for each in bindings):
                return None
        case ast.Attribute(attr=name, ctx=ast.Load()) if not name.startswith("__"):
            pass
        case _:
            return None
    return None if tree.qualified(node).startswith(_LIBRARIES) else name


def _is_local_variable(tree: Tree, binding: ast.AST) -> bool:
    is_variable = isinstance(binding, ast.Name) and not tree.runs_at_import(binding)
    return is_variable or isinstance(binding, ast.arg)


def is_called(tree: Tree, node: ast.AST) -> bool:
    parent = tree.parent(node)
    return isinstance(parent, ast.Call) and parent.func is node


def reach(starts: Mapping[str, Origin], leads: Mapping[str, Collection[str]]) -> dict[str, Origin]:
    """Every name reachable from the starts, with the origin of one start that reaches it."""
    reached = dict(starts)
    pending = sorted(starts)
    while pending:
        name = pending.pop()
        for following in sorted(set(leads.get(name, ())).difference(reached)):
            reached[following] = reached[name]
            pending.append(following)
    return reached
