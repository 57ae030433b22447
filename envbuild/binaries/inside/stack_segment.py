"""Tell whether a library asks for an executable stack, and withdraw the request.

Most that ask do so by accident: one assembly file without a note on its stack is enough.
"""

from __future__ import annotations

import struct
from typing import Callable, NamedTuple

# Takes an offset and a size, and returns as many of those bytes as the file has.
Read = Callable[[int, int], bytes]

_HEADER = struct.Struct("<6s10xH14xQ14xHH")  # identity, type, and the table of segments
_SEGMENT = struct.Struct("<II48x")  # type, flags
_SHARED_OBJECT = 3
_UNUSED, _NOTE, _GNU_STACK = 0, 4, 0x6474E551
_EXECUTE, _READ_WRITE = 1, 6
_LARGEST_FILE = 1 << 40

# gcc writes `movabs $frame, %r10` and `jmp *%r11` to the stack, to call a nested function.
_LOAD_FRAME, _JUMP = b"\x49\xba", b"\x49\xff\xe3\x90"
_NEARBY = 256
_BLOCK = 1 << 22


class BytePatch(NamedTuple):
    """These are bytes to write over a file at an offset."""

    offset: int
    data: bytes


class _Segment(NamedTuple):
    """A row of the table of segments, with its own offset in the file."""

    offset: int
    kind: int
    flags: int


def _segments(read: Read) -> list[_Segment] | None:
    """Return the segments: none if their table is out of reach, and None if this is no library."""
    header = read(0, _HEADER.size)
    if len(header) < _HEADER.size:
        return None
    identity, kind, start, size, count = _HEADER.unpack(header)
    if (identity, kind, size) != (b"\x7fELF\x02\x01", _SHARED_OBJECT, _SEGMENT.size):
        return None
    table = read(min(start, _LARGEST_FILE), size * count)
    if len(table) < size * count:
        return []
    rows = _SEGMENT.iter_unpack(table)
    return [_Segment(start + size * index, *row) for index, row in enumerate(rows)]


def may_ask_for_executable_stack(read: Read) -> bool:
    """Return whether a library may get one. The loader grants it unless the library declines."""
    segments = _segments(read)
    if segments is None:
        return False
    stacks = [segment for segment in segments if segment.kind == _GNU_STACK]
    return not stacks or bool(stacks[-1].flags & _EXECUTE)


def stack_withdrawal(read: Read) -> BytePatch | None:
    """Return the edit with which a library declines an executable stack.

    Return None if it does not ask for one, truly needs one, or has no segment to spare.
    """
    if not may_ask_for_executable_stack(read):
        return None
    last_of_kind = {segment.kind: segment for segment in _segments(read) or ()}
    # A library loads without its notes, which debuggers find through their sections.
    place = last_of_kind.get(_GNU_STACK) or last_of_kind.get(_UNUSED) or last_of_kind.get(_NOTE)
    if not place or _runs_code_on_its_stack(read):
        return None
    if place.kind == _GNU_STACK:
        return BytePatch(place.offset, struct.pack("<II", _GNU_STACK, place.flags & ~_EXECUTE))
    return BytePatch(place.offset, _SEGMENT.pack(_GNU_STACK, _READ_WRITE))


def _runs_code_on_its_stack(read: Read) -> bool:
    """Return whether the library holds the code with which gcc calls a nested function."""
    offset = 0
    while True:
        block = read(offset, _BLOCK + 2 * _NEARBY)
        if not block:
            return False
        jump = block.find(_JUMP)
        while jump >= 0:
            if _LOAD_FRAME in block[max(0, jump - _NEARBY) : jump + _NEARBY]:
                return True
            jump = block.find(_JUMP, jump + 1)
        offset += _BLOCK
