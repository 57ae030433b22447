"""The rewrites that depend on scope, and so cannot be a pattern and its replacement.

A rule names one with `step:`. Each takes a match of that rule's pattern, and returns no edits
where it cannot be sure.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from envbuild.source.cpp.file import LOOK_BACK, CppFile
from envbuild.source.draft import Edit, deletion, separator, space_before, starts_line

# The code before a brace that opens a namespace, or an `extern "C"` block.
_NAMESPACE = re.compile(r'(?:\bnamespace\b\s*(?P<name>[\w:]*)|\bextern\s*" *")$')
_SPECIFIERS = re.compile(r"(?:\b(?:static|inline|extern|__\w+__)\s+)*\Z")
_END_OF_LINE = re.compile(r"[ \t;]*(?=\n|\Z)")


def drop_state(file: CppFile, declaration: re.Match[str]) -> list[Edit]:
    """Remove a THCState variable that is no longer passed to anything or assigned."""
    start, end = declaration.span()
    if not file.starts_statement(start):
        return []
    block = file.opener(start)
    is_local = False
    scope_end = len(file.mask)
    if block is not None and not _NAMESPACE.search(file.code_before(block)):
        is_local = True
        scope_end = file.closer(block) or scope_end

    name = declaration["name"]
    passed = rf"[(,]\s*{name}\s*[,)]"
    assigned_or_dereferenced = rf"[;{{}})]\s*{name}\s*(?:=|->)"
    returned = rf"\breturn\s+{name}\b"
    use = re.compile(f"{passed}|{assigned_or_dereferenced}|{returned}")
    if use.search(file.mask, end - 1, scope_end):
        return []
    if is_local and "lazyInitCUDA" in (declaration["value"] or ""):
        # Keep the call, on which the allocator may rely.
        return [Edit(start, declaration.start("value"))]
    return [deletion(file.text, start, end)]


def own_memory(file: CppFile, allocation: re.Match[str]) -> list[Edit]:
    """Give an owner to memory that one block takes and always frees, so an exception frees it.

    `p = THCudaMalloc(state, n);` becomes `auto p_owner = ...allocate(n); p = p_owner.get();`.
    """
    start = allocation.start("statement")
    opener = allocation.end() - 1
    arguments, closer = file.arguments(opener), file.closer(opener)
    if closer is None or arguments is None or len(arguments) != 2:
        return []
    pointer = allocation["name"]
    owner = f"{pointer}_owner"
    free = _certain_free(file, pointer, owner, start, closer)
    if free is None:
        return []

    size_start, _ = arguments[1]
    size = file.text[size_start:closer].rstrip(" ")
    declaration = f"auto {owner} = c10::cuda::CUDACachingAllocator::get()->allocate({size});"
    return [
        Edit(start, start, declaration + separator(file.text, start, " ")),
        Edit(allocation.start("call"), closer + 1, f"{owner}.get()"),
        Edit(*free.span(), f"{owner}.clear()"),
    ]


def _certain_free(
    file: CppFile, pointer: str, owner: str, start: int, end: int
) -> re.Match[str] | None:
    """Return the THCudaFree that is sure to follow the allocation from `start` to `end`, if any."""
    block = file.opener(start)
    if block is None or not file.starts_statement(start):
        return None
    block_end = file.closer(block) or 0
    call = re.compile(rf"\bTHCudaFree\s*\(\s*\w+\s*,\s*(?:\([^()]*\)\s*)?{pointer}\s*\)(?=\s*;)")
    free = call.search(file.mask, end, block_end)
    if free is None or not file.starts_statement(free.start()):
        return None
    if file.opener(free.start()) != block or file.conditions(free.start()) != file.conditions(
        start
    ):
        return None
    returns_or_changes_pointer = re.compile(rf"\breturn\b|\b{pointer}\s*(?:[-+]?=[^=]|\+\+|--)")
    if returns_or_changes_pointer.search(file.mask, end, free.start()):
        return None
    # A jump may not cross the owner's declaration, and the owner's name must be unused.
    if re.search(rf"\b(?:goto|case|default|{owner})\b", file.mask[block:block_end]):
        return None
    return free


def only_before_pascal(file: CppFile, head: re.Match[str]) -> list[Edit]:
    """Keep a function's definition only for GPUs below sm 60, where CUDA has none of its own."""
    closer = file.closer(head.end() - 1)
    if closer is None or not _is_in_global_namespace(file, head.start()):
        return []
    specifiers = _SPECIFIERS.search(file.mask, max(0, head.start() - LOOK_BACK), head.start())
    assert specifiers
    start = specifiers.start()
    # A directive needs a line of its own, both before and after the function.
    end_of_line = _END_OF_LINE.match(file.mask, closer + 1)
    if not (end_of_line and file.starts_statement(start) and starts_line(file.text, start)):
        return []
    start = space_before(file.text, start)
    end = file.before_carriage_return(end_of_line.end())
    return [
        Edit(start, start, "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600\n"),
        Edit(end, end, "\n#endif"),
    ]


def _is_in_global_namespace(file: CppFile, offset: int) -> bool:
    """Return whether a function that is defined here would clash with a global one."""
    opener = file.opener(offset)
    if opener is None:
        return True
    namespace = _NAMESPACE.search(file.code_before(opener))
    return namespace is not None and not namespace["name"]


def cast_array(file: CppFile, call: re.Match[str]) -> list[Edit]:
    """Cast a variable that was last declared as a PyObject, where NumPy 2 wants an array."""
    earlier_variables = r"(?:\*(?:(?!Object\b)[^;(){}])*,\s*)?"  # as in `PyObject *a, *name`
    declaration = re.compile(
        rf"\b(Py(?:Array)?Object)\s*{earlier_variables}\*\s*(?:const\s+)?{call['name']}\b"
    )
    declared_types = declaration.findall(file.mask, 0, call.start())
    if not declared_types or declared_types[-1] != "PyObject":
        return []
    start = call.start("name")
    return [Edit(start, start, "(PyArrayObject *)")]


class RewriteStep(NamedTuple):
    """This is a function that a rule can name, with the groups that its pattern must then have."""

    edits: Callable[[CppFile, re.Match[str]], list[Edit]]
    groups: set[str]


STEPS = {
    "cast-array": RewriteStep(cast_array, {"name"}),
    "drop-state": RewriteStep(drop_state, {"name", "value"}),
    "own-memory": RewriteStep(own_memory, {"statement", "name", "call"}),
    "only-before-pascal": RewriteStep(only_before_pascal, set()),
}
