"""Keep a setup.py from importing its own package, if that import would start a compile."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from envbuild.core.report import Finding
from envbuild.source.draft import Draft, Edit
from envbuild.source.python import editing, syntax
from envbuild.source.python.file import PythonFile, read_python
from envbuild.source.python.torch_names import LOADERS

_IMPORTS_PACKAGE = Finding(
    code="port-imports-package",
    severity="warning",
    cause="setup.py imports a package that compiles at import, which may need a GPU",
    fix="Write the values that it needs into setup.py.",
)


def port_self_imports(draft: Draft, file: PythonFile, folder: Path) -> Iterator[Edit]:
    """Replace `from package import __version__` with the value, and flag other such imports."""
    for node in file.nodes:
        if isinstance(node, syntax.Import):
            if any(_compiling_package(folder, alias.name) for alias in node.names):
                draft.flag(file.span(node)[0], _IMPORTS_PACKAGE)
        elif isinstance(node, syntax.ImportFrom) and node.module and not node.level:
            package = _compiling_package(folder, node.module)
            if package is None:
                continue
            is_submodule = "." in node.module
            constants = {} if is_submodule else _string_constants(package)
            has_comment = "#" in file.source(node)
            if has_comment or any(alias.name not in constants for alias in node.names):
                draft.flag(file.span(node)[0], _IMPORTS_PACKAGE)
                continue
            assignments = [
                f"{alias.asname or alias.name} = {constants[alias.name]!a}" for alias in node.names
            ]
            yield editing.replace(file, node, *assignments)


def _compiling_package(folder: Path, module: str) -> PythonFile | None:
    """Return the `__init__.py` that importing `module` runs, if it compiles an extension."""
    path = folder / module.partition(".")[0] / "__init__.py"
    package = read_python(path) if path.is_file() else None
    return package if package and package.calls(*LOADERS) else None


def _string_constants(package: PythonFile) -> dict[str, str]:
    """Return the top-level variables that are given a string literal, and never anything else."""
    assignment_counts: Counter[str] = Counter()
    for node in package.nodes:
        if isinstance(node, syntax.Name) and isinstance(node.ctx, syntax.Store):
            assignment_counts[node.id] += 1
    constants = {}
    for statement in package.tree.body:
        if not isinstance(statement, syntax.Assign):
            continue
        value = syntax.string(statement.value)
        if value is None:
            continue
        for target in statement.targets:
            if isinstance(target, syntax.Name) and assignment_counts[target.id] == 1:
                constants[target.id] = value
    return constants
