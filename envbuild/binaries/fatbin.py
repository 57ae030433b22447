"""List the device code in a `.nv_fatbin` section. Its headers are never compressed."""

from collections import Counter
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from envbuild.binaries.file_range import DamagedError, FileRange

_MAGIC = 0xBA55ED50
_CONTAINER = Struct("<IHHQ")  # magic, version, header size, size of the entries
_ENTRY = Struct("<H2xIQ8xHHI8xQ")  # kind, header size, payload size, minor, major, sm, flags
_PTX, _CUBIN = 1, 2  # the other kinds, such as link-time IR, are not run as they are
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_ALIGNMENT = _SIZE_BYTES = 8


class DeviceCode(NamedTuple):
    """Machine code for `sm`; or PTX, if it has a version `isa` (78 for 7.8)."""

    sm: int
    suffix: str = ""
    isa: int | None = None

    @property
    def is_ptx(self) -> bool:
        return self.isa is not None

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.sm}{self.suffix}"


# The kernels of one compiled file, in each form that they were built in.
Fatbin = frozenset[DeviceCode]


class FatbinEntry(NamedTuple):
    """With its header. `code` is None for the kinds that no GPU runs as they are."""

    code: DeviceCode | None
    offset: int
    size: int


def containers(section: FileRange) -> Iterator[tuple[FileRange, FileRange]]:
    """For each fatbin, the field that states the size of its entries, and those entries."""
    offset = 0
    while (offset := _after_padding(section, offset)) < section.size:
        magic, _, header_size, size = section.unpack(_CONTAINER, offset, "a fatbin's header")
        if magic != _MAGIC or header_size < _CONTAINER.size:
            raise DamagedError(f"byte {offset} of its device code starts no fatbin")
        stated = section.part(offset + _CONTAINER.size - _SIZE_BYTES, _SIZE_BYTES, "a fatbin")
        yield stated, section.part(offset + header_size, size, "a fatbin")
        offset += header_size + size


def read_fatbins(section: FileRange) -> Counter[Fatbin]:
    each = (entries_in(entries) for _, entries in containers(section))
    return Counter(filter(None, (frozenset(one.code for one in e if one.code) for e in each)))


def _after_padding(section: FileRange, offset: int) -> int:
    size = _ALIGNMENT
    while block := section.peek(offset, size):
        rest = block.lstrip(b"\0")
        offset += len(block) - len(rest)
        if rest:
            break
        size = 1 << 16
    return offset


def entries_in(entries: FileRange) -> Iterator[FatbinEntry]:
    offset = 0
    while offset < entries.size:
        kind, header_size, size, minor, major, sm, flags = entries.unpack(
            _ENTRY, offset, "a fatbin's entry"
        )
        if header_size < _ENTRY.size or offset + header_size + size > entries.size:
            raise DamagedError("a fatbin's entry has an impossible size")
        code = None
        if kind in (_PTX, _CUBIN):
            if not 10 <= sm < 1000:
                raise DamagedError(f"a fatbin's entry names the architecture {sm}")
            suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
            code = DeviceCode(sm, suffix, major * 10 + minor if kind == _PTX else None)
        yield FatbinEntry(code, offset, header_size + size)
        offset += header_size + size
