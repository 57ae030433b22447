"""Edit the modules that compile at import, so that they load what was compiled ahead instead."""

from collections.abc import Collection, Iterator

from envbuild.source.draft import Edit
from envbuild.source.python import editing, syntax
from envbuild.source.python.file import PythonFile
from envbuild.source.python.torch_names import CPP_EXTENSION, GPU_TEST


def redirect_to_loader(file: PythonFile, loader: str) -> Iterator[Edit]:
    """Put the module `loader` in the place of cpp_extension, which needs setuptools to import."""
    for node in file.nodes:
        if isinstance(node, syntax.Attribute) and file.qualified_name(node) == CPP_EXTENSION:
            yield editing.replace(file, node, f'__import__("{loader}")')
        elif isinstance(node, syntax.ImportFrom) and node.module == CPP_EXTENSION:
            start = file.text.index(CPP_EXTENSION, file.span(node)[0])
            yield Edit(start, start + len(CPP_EXTENSION), loader)
        elif isinstance(node, syntax.AnyImport):
            yield from _redirect_import(file, node, loader)


def _redirect_import(file: PythonFile, statement: syntax.AnyImport, loader: str) -> Iterator[Edit]:
    """Rewrite a statement that imports cpp_extension itself, perhaps among other names."""
    kept = []
    replacements = []
    for alias in statement.names:
        bound_name = alias.asname or alias.name
        if syntax.imported_name(statement, alias) != CPP_EXTENSION:
            kept.append(alias)
        elif "." in bound_name:  # `import torch.utils.cpp_extension` binds only `torch`
            replacements.append("import torch")
        else:
            replacements.append(f"import {loader} as {bound_name}")
    if replacements:
        statements = editing.import_statement(statement, kept) + replacements
        yield Edit(*file.span(statement), "; ".join(statements))


def drop_gpu_demands(file: PythonFile, lines: Collection[int]) -> Iterator[Edit]:
    """Disarm `assert is_available()` and `if not is_available(): raise` on these lines.

    They guarded a compile that has now been done.
    """
    for call in file.calls(GPU_TEST):
        statements = [node for node in file.ancestors(call) if isinstance(node, syntax.stmt)]
        if call.lineno in lines and _fails_without_gpu(statements[0]):
            yield editing.replace(file, call, "True")


def _fails_without_gpu(statement: syntax.stmt) -> bool:
    """Return whether a statement that tests for a GPU raises an error if there is none."""
    match statement:
        case syntax.Assert() | syntax.If(orelse=[*_, syntax.Raise()]):
            return True
        case syntax.If(test=syntax.UnaryOp(syntax.Not()) | syntax.BoolOp(syntax.Or())):
            return isinstance(statement.body[-1], syntax.Raise)
    return False
