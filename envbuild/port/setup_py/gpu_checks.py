"""Let a build script choose its CUDA sources by the toolkit, on a machine with no GPU."""

from collections.abc import Iterator

from envbuild.core.report import Finding
from envbuild.source.draft import Draft, Edit
from envbuild.source.python import editing, syntax
from envbuild.source.python.file import PythonFile
from envbuild.source.python.torch_names import CPP_EXTENSION, GPU_TEST

_DEVICE_COUNT = "torch.cuda.device_count"
_GPU_QUERIES = (
    _DEVICE_COUNT,
    "torch.cuda.current_device",
    "torch.cuda.get_device_capability",
    "torch.cuda.get_device_name",
    "torch.cuda.get_device_properties",
)
_TOOLKIT_TEST = f"bool(torch.version.cuda and {CPP_EXTENSION}.CUDA_HOME)"
_ASKS_GPU = Finding(
    code="port-asks-gpu",
    severity="warning",
    cause="the build asks about this machine's GPU, which may be absent or not the target",
    fix="Remove the question, and let torch read TORCH_CUDA_ARCH_LIST.",
)


def port_gpu_tests(draft: Draft, file: PythonFile) -> Iterator[Edit]:
    """Turn `torch.cuda.is_available()` into a test for the toolkit, or flag it if that is unsafe.

    It is unsafe where the test keeps code that needs a GPU from running.
    """

    def flag(call: syntax.Call) -> None:
        draft.flag(file.span(call)[0], _ASKS_GPU)

    queries = file.calls(*_GPU_QUERIES)
    for query in queries:
        flag(query)
    if "FORCE_CUDA" in map(syntax.string, file.nodes):  # the build sets that variable
        return
    tests = file.calls(GPU_TEST)
    gpu_code = [node for node in file.nodes if node in queries or _uses_gpu(node)]
    if not all(_is_safe_without_gpu(file, node, tests) for node in gpu_code):
        # Any of the tests may guard it, through a variable or an early return.
        for test in tests:
            flag(test)
        return

    for test in tests:
        if guard := _guard_with_test(file, test, gpu_code):
            # A query is flagged already. Its test matters too if it decides what is built.
            if not queries or _builds_cuda_extension(file, guard):
                flag(test)
        elif not any(isinstance(outer, syntax.JoinedStr) for outer in file.ancestors(test)):
            imports = _import_cpp_extension(file, test)
            if imports is None:
                flag(test)
            else:
                yield editing.replace(file, test, _TOOLKIT_TEST)
                yield from imports


def _uses_gpu(node: syntax.AST) -> bool:
    """Return whether a node is a call of `.cuda()` or a command line of nvidia-smi."""
    if isinstance(node, syntax.Call) and isinstance(node.func, syntax.Attribute):
        return node.func.attr == "cuda"
    return (syntax.string(node) or "").startswith("nvidia-smi")


def _ifs_around(file: PythonFile, node: syntax.AST) -> list[syntax.If | syntax.IfExp]:
    return [outer for outer in file.ancestors(node) if isinstance(outer, syntax.If | syntax.IfExp)]


def _guard_with_test(
    file: PythonFile, test: syntax.Call, gpu_code: list[syntax.AST]
) -> syntax.AST | None:
    """Return an `if` that has this test in its condition, and some of `gpu_code` under it."""
    for node in gpu_code:
        for guard in _ifs_around(file, node):
            if test in syntax.walk(guard.test):
                return guard
    return None


def _is_safe_without_gpu(file: PythonFile, node: syntax.AST, tests: list[syntax.Call]) -> bool:
    """Return whether code cannot fail, is caught, or is under a test for a GPU or architectures."""
    if isinstance(node, syntax.Call) and file.qualified_name(node.func) == _DEVICE_COUNT:
        return True
    if any(isinstance(outer, syntax.Try) for outer in file.ancestors(node)):
        return True
    for guard in _ifs_around(file, node):
        for part in syntax.walk(guard.test):
            if part in tests or syntax.string(part) == "TORCH_CUDA_ARCH_LIST":
                return True
    return False


def _builds_cuda_extension(file: PythonFile, node: syntax.AST) -> bool:
    names = [file.qualified_name(inner) for inner in syntax.walk(node)]
    return any(name.endswith(".CUDAExtension") for name in names)


def _import_cpp_extension(file: PythonFile, test: syntax.Call) -> list[Edit] | None:
    """Return the edits after which `torch.utils.cpp_extension` can be written in place of `test`.

    Return None if it cannot be imported safely.
    """
    torch_imports = file.imports.get("torch")
    if torch_imports and torch_imports[0].meaning == "torch":
        for statement in file.tree.body:
            is_import = isinstance(statement, syntax.AnyImport) and statement.lineno < test.lineno
            if is_import and "cpp_extension" in syntax.unparse(statement):
                return []
    return editing.also_import(file, CPP_EXTENSION, test.func)
