"""Find the modules of a wheel that compile at import, and point them at compiled code instead."""

import ast
from collections.abc import Collection, Iterator, Mapping

from envbuild.source.draft import Edit
from envbuild.source.python.text import (
    CPP_EXTENSION,
    GPU_TEST,
    LOADERS,
    Script,
    import_statement,
    imported,
)

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def can_compile(script: Script) -> bool:
    return any(script.dotted(node) in LOADERS for node in script.nodes)


def compiling_at_import(scripts: Mapping[str, Script]) -> list[str]:
    """The files whose top level may reach a loader. Functions are told apart by name alone."""
    own = {"", *(file.partition("/")[0].removesuffix(".py") for file in scripts)}
    # For each called name, the functions and the files whose own code calls it.
    functions: dict[str, set[str]] = {}
    files: dict[str, set[str]] = {}
    for file, script in scripts.items():
        for node in script.nodes:
            if not (name := _called(script, node, own)):
                continue
            outers = list(script.ancestors(node))
            if function := next((each for each in outers if isinstance(each, _Function)), None):
                owner = script.parents[function]
                caller: _Function | ast.ClassDef = function
                if isinstance(owner, ast.ClassDef) and function.name == "__init__":
                    caller = owner
                functions.setdefault(name, set()).add(caller.name)
            elif not any(
                isinstance(each, ast.If) and "__main__" in script.source(each.test)
                for each in outers
            ):
                files.setdefault(name, set()).add(file)
    reached, waiting = set(LOADERS), list(LOADERS)
    while waiting:
        new = functions.get(waiting.pop(), set()) - reached
        reached |= new
        waiting += new
    return sorted({file for name in reached for file in files.get(name, ())})


def _called(script: Script, node: ast.AST, own: Collection[str]) -> str:
    """The loader that `node` names, or the last name of what it calls, unless that is foreign."""
    if (name := script.dotted(node)) in LOADERS:
        return name
    if not isinstance(node, ast.Call):
        return ""
    name = script.dotted(node.func)
    if name.partition(".")[0] not in own:
        return ""
    return name.rpartition(".")[2] or getattr(node.func, "attr", getattr(node.func, "id", ""))


def redirected(script: Script, loader: str) -> Iterator[Edit]:
    """Put the module `loader` in the place of cpp_extension, which needs setuptools to import."""
    for node in script.nodes:
        if isinstance(node, ast.Attribute) and script.dotted(node) == CPP_EXTENSION:
            yield script.replace(node, f'__import__("{loader}")')
        elif isinstance(node, ast.ImportFrom) and node.module == CPP_EXTENSION:
            start = script.text.index(CPP_EXTENSION, script.span(node)[0])
            yield Edit(start, start + len(CPP_EXTENSION), loader)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            kept = [alias for alias in node.names if imported(node, alias) != CPP_EXTENSION]
            names = [alias.asname or alias.name for alias in node.names if alias not in kept]
            new = [
                "import torch" if "." in name else f"import {loader} as {name}" for name in names
            ]
            if new:
                yield Edit(*script.span(node), "; ".join(import_statement(node, kept) + new))


def without_gpu_demands(script: Script, lines: Collection[int]) -> Iterator[Edit]:
    """Disarm `assert is_available()` and `if not is_available(): raise` on these lines.

    They stood guard over a compile that has now been done.
    """
    for call in script.calls(GPU_TEST):
        if call.lineno not in lines:
            continue
        statement = next(each for each in script.ancestors(call) if isinstance(each, ast.stmt))
        match statement:
            case (
                ast.Assert()
                | ast.If(test=ast.UnaryOp(ast.Not()) | ast.BoolOp(ast.Or()), body=[*_, ast.Raise()])
                | ast.If(orelse=[*_, ast.Raise()])
            ):
                yield script.replace(call, "True")
