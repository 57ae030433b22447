"""Let a build script run on a machine with no GPU."""

import ast
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from envbuild.core.report import Finding
from envbuild.core.text import read
from envbuild.source.draft import Draft, Edit
from envbuild.source.python.text import CPP_EXTENSION, GPU_TEST, LOADERS, Script, string

_GPU_QUERIES = tuple(
    f"torch.cuda.{name}"
    for name in (
        *("current_device", "device_count", "get_device_capability", "get_device_name"),
        "get_device_properties",
    )
)
_ASKS_GPU = Finding(
    code="port-asks-gpu",
    severity="warning",
    cause="the build asks about this machine's GPU, which may be absent or not the target",
    fix="Remove the question, and let torch read TORCH_CUDA_ARCH_LIST.",
)
_IMPORTS_PACKAGE = Finding(
    code="port-imports-package",
    severity="warning",
    cause="setup.py imports a package that compiles at import, which may need a GPU",
    fix="Write the values that it needs into setup.py.",
)


def port_gpu_tests(draft: Draft, script: Script) -> Iterator[Edit]:
    """Choose CUDA sources by the toolkit, not by a GPU."""
    queries = script.calls(*_GPU_QUERIES)
    for query in queries:
        draft.flag(script.span(query)[0], _ASKS_GPU)
    if any(string(node) == "FORCE_CUDA" for node in script.nodes):
        return
    needs_gpu = [node for node in script.nodes if node in queries or _uses_gpu(node)]
    # A test that shields such code must stay a test for a GPU.
    shields = [outer.test for node in needs_gpu for outer in _choices_around(script, node)]
    tests = script.calls(GPU_TEST)
    if not all(_is_safe_without_gpu(script, node, tests) for node in needs_gpu):
        # Any of the tests may shield it, through a variable or an early return.
        for call in tests:
            draft.flag(script.span(call)[0], _ASKS_GPU)
        return
    for call in tests:
        around = {call, *script.ancestors(call)}
        if shield := next((test for test in shields if test in around), None):
            if queries and not _builds(script, script.parents[shield]):
                continue
            draft.flag(script.span(call)[0], _ASKS_GPU)
        elif not any(isinstance(outer, ast.JoinedStr) for outer in around):
            is_imported = _has_cpp_extension(script, call)
            imports = [] if is_imported else script.also_import(CPP_EXTENSION, call.func)
            if imports is None:
                draft.flag(script.span(call)[0], _ASKS_GPU)
                continue
            yield script.replace(call, f"bool(torch.version.cuda and {CPP_EXTENSION}.CUDA_HOME)")
            yield from imports


def _uses_gpu(node: ast.AST) -> bool:
    is_move = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "cuda"
    return is_move or (string(node) or "").startswith("nvidia-smi")


def _choices_around(script: Script, node: ast.AST) -> list[ast.If | ast.IfExp]:
    return [outer for outer in script.ancestors(node) if isinstance(outer, ast.If | ast.IfExp)]


def _is_safe_without_gpu(script: Script, node: ast.AST, tests: list[ast.Call]) -> bool:
    """Whether it cannot fail, is caught, or stands under a test for a GPU or for architectures."""
    if isinstance(node, ast.Call) and script.dotted(node.func) == "torch.cuda.device_count":
        return True
    above = (part for outer in _choices_around(script, node) for part in ast.walk(outer.test))
    is_caught = any(isinstance(outer, ast.Try) for outer in script.ancestors(node))
    return is_caught or any(
        part in tests or string(part) == "TORCH_CUDA_ARCH_LIST" for part in above
    )


def _builds(script: Script, node: ast.AST) -> bool:
    return any(script.dotted(inner).endswith(".CUDAExtension") for inner in ast.walk(node))


def _has_cpp_extension(script: Script, call: ast.Call) -> bool:
    """Whether `torch.utils.cpp_extension` can be written, as it stands, where `call` is."""
    earlier = [node for node in script.tree.body if node.lineno < call.lineno]
    names = (node for node in earlier if isinstance(node, ast.Import | ast.ImportFrom))
    return script.dotted(ast.Name("torch")) == "torch" and any(
        "cpp_extension" in ast.unparse(node) for node in names
    )


def port_self_imports(draft: Draft, script: Script, folder: Path) -> Iterator[Edit]:
    """`from package import __version__` must not start the package's own compile."""
    for node in script.nodes:
        if isinstance(node, ast.Import):
            if any(_compiling_package(folder, alias.name) for alias in node.names):
                draft.flag(script.span(node)[0], _IMPORTS_PACKAGE)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            package = _compiling_package(folder, node.module)
            if package is None:
                continue
            stores = Counter(
                each.id
                for each in package.nodes
                if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
            )
            texts = {
                target.id: value
                for each in package.tree.body
                if isinstance(each, ast.Assign) and (value := string(each.value)) is not None
                for target in each.targets
                if isinstance(target, ast.Name)
                and stores[target.id] == 1
                and "." not in node.module
            }
            if all(alias.name in texts for alias in node.names) and "#" not in script.source(node):
                lines = (f"{a.asname or a.name} = {texts[a.name]!a}" for a in node.names)
                yield script.replace(node, *lines)
            else:
                draft.flag(script.span(node)[0], _IMPORTS_PACKAGE)


def _compiling_package(folder: Path, module: str) -> Script | None:
    path = folder / module.partition(".")[0] / "__init__.py"
    try:
        package = Script(read(path).text) if path.is_file() else None
    except SyntaxError:
        return None
    return package if package and package.calls(*LOADERS) else None
