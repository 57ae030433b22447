"""The rewrites that depend on scope, and so cannot be a pattern and its replacement.

Each takes a match of its rule's pattern, and gives no edits where it cannot be sure.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from envbuild.source.cpp.file import CppFile
from envbuild.source.draft import Edit, deletion, separator, space_before, starts_line

_NAMESPACE = re.compile(r'(?:\bnamespace\b\s*(?P<name>[\w:]*)|\bextern\s*" *")$')
_SPECIFIERS = re.compile(r"(?:\b(?:static|inline|extern|__\w+__)\s+)*\Z")


def drop_state(code: CppFile, found: re.Match[str]) -> list[Edit]:
    """Remove a THCState variable that is no longer passed to anything or assigned."""
    if not code.starts_statement(found.start()):
        return []
    opener = code.opener(found.start())
    local = opener is not None and not _NAMESPACE.search(code.code_before(opener))
    end = code.closer(opener) if local and opener is not None else None
    name = found["name"]
    use = re.compile(rf"[(,]\s*{name}\s*[,)]|[;{{}})]\s*{name}\s*(?:=|->)|\breturn\s+{name}\b")
    if use.search(code.mask, found.end() - 1, end or len(code.mask)):
        return []
    if local and "lazyInitCUDA" in (found["value"] or ""):  # the allocator may rely on that call
        return [Edit(found.start(), found.start("value"))]
    return [deletion(code.text, *found.span())]


def own_memory(code: CppFile, found: re.Match[str]) -> list[Edit]:
    """Give an owner to memory that one block takes and always frees, so an exception frees it."""
    start = found.start("statement")
    block = code.opener(start)
    arguments = code.arguments(found.end() - 1)
    closer = code.closer(found.end() - 1)
    if block is None or closer is None or len(arguments or ()) != 2:
        return []
    name, owner = found["name"], f"{found['name']}_owner"
    end = code.closer(block) or 0
    free = re.compile(rf"\bTHCudaFree\s*\(\s*\w+\s*,\s*(?:\([^()]*\)\s*)?{name}\s*\)(?=\s*;)")
    freed = free.search(code.mask, closer, end)
    escape = re.compile(rf"\breturn\b|\b{name}\s*(?:[-+]?=[^=]|\+\+|--)")
    if (
        freed is None
        or not (code.starts_statement(start) and code.starts_statement(freed.start()))
        or code.opener(freed.start()) != block
        or code.conditions(freed.start()) != code.conditions(start)
        or escape.search(code.mask, closer, freed.start())
        # A jump may not cross the owner's declaration.
        or re.search(rf"\b(?:goto|case|default|{owner})\b", code.mask[block:end])
    ):
        return []
    assert arguments
    size = code.text[arguments[1][0] : closer].rstrip(" ")
    declaration = f"auto {owner} = c10::cuda::CUDACachingAllocator::get()->allocate({size});"
    return [
        Edit(start, start, declaration + separator(code.text, start, " ")),
        Edit(found.start("call"), closer + 1, f"{owner}.get()"),
        Edit(*freed.span(), f"{owner}.clear()"),
    ]


def only_before_pascal(code: CppFile, found: re.Match[str]) -> list[Edit]:
    """Keep a function's definition only for GPUs below sm 60, where CUDA has none of its own."""
    opener = code.opener(found.start())
    scope = _NAMESPACE.search(code.code_before(opener)) if opener is not None else None
    closer = code.closer(found.end() - 1)
    if closer is None or (opener is not None and (scope is None or scope["name"])):
        return []
    specifiers = _SPECIFIERS.search(code.mask, max(0, found.start() - 200), found.start())
    assert specifiers
    start = specifiers.start()
    if not (code.starts_statement(start) and starts_line(code.text, start)):
        return []
    rest = re.compile(r"[ \t;]*(?=\n|\Z)").match(code.mask, closer + 1)
    if rest is None:
        return []
    start, end = space_before(code.text, start), rest.end() - (code.text[rest.end() - 1] == "\r")
    return [
        Edit(start, start, "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600\n"),
        Edit(end, end, "\n#endif"),
    ]


def cast_array(code: CppFile, found: re.Match[str]) -> list[Edit]:
    """Cast a variable that was last declared as a PyObject, where NumPy 2 wants an array."""
    declarator = rf"\*\s*(?:const\s+)?{found['name']}\b"
    declaration = re.compile(
        rf"\bPy(Array)?Object\s*(?:\*(?:(?!Object\b)[^;(){{}}])*,\s*)?{declarator}"
    )
    kinds = declaration.findall(code.mask, 0, found.start())
    start = found.start("name")
    return [Edit(start, start, "(PyArrayObject *)")] if kinds and not kinds[-1] else []


class Step(NamedTuple):
    edits: Callable[[CppFile, re.Match[str]], list[Edit]]
    # The named groups that its rule's pattern must have.
    groups: set[str]


STEPS = {
    "cast-array": Step(cast_array, {"name"}),
    "drop-state": Step(drop_state, {"name", "value"}),
    "own-memory": Step(own_memory, {"statement", "name", "call"}),
    "only-before-pascal": Step(only_before_pascal, set()),
}
