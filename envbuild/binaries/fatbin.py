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
_ALIGNMENT = 8
_SIZE_FIELD_BYTES = 8


class DeviceCode(NamedTuple):
    """This is machine code for `sm`, or PTX if it has a version `isa` (78 for 7.8)."""

    sm: int
    # "a" for code that runs on this one chip, and "f" for code that runs on its family.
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
    """An entry is one form of a fatbin's kernels. Its place and size include its header."""

    # None for the kinds that no GPU runs as they are.
    code: DeviceCode | None
    offset: int
    size: int


class FatbinContainer(NamedTuple):
    """This is where one fatbin lies in a section."""

    # The field of its header that states the size of its entries.
    size_field: FileRange
    entries: FileRange


def read_fatbins(section: FileRange) -> Counter[Fatbin]:
    """Count a section's fatbins by the architectures that they hold."""
    fatbins: Counter[Fatbin] = Counter()
    for container in containers(section):
        fatbin = frozenset(entry.code for entry in entries_in(container.entries) if entry.code)
        if fatbin:
            fatbins[fatbin] += 1
    return fatbins


def containers(section: FileRange) -> Iterator[FatbinContainer]:
    """Yield the place of each fatbin in a section."""
    offset = _skip_padding(section, 0)
    while offset < section.size:
        magic, _, header_size, size = section.unpack(_CONTAINER, offset, "a fatbin's header")
        if magic != _MAGIC or header_size < _CONTAINER.size:
            raise DamagedError(f"byte {offset} of its device code starts no fatbin")
        size_field_at = offset + _CONTAINER.size - _SIZE_FIELD_BYTES
        yield FatbinContainer(
            size_field=section.part(size_field_at, _SIZE_FIELD_BYTES, "a fatbin"),
            entries=section.part(offset + header_size, size, "a fatbin"),
        )
        offset = _skip_padding(section, offset + header_size + size)


def _skip_padding(section: FileRange, offset: int) -> int:
    """Return the offset of the next byte that is not zero, or else the section's end."""
    block_size = _ALIGNMENT
    while block := section.peek(offset, block_size):
        rest = block.lstrip(b"\0")
        offset += len(block) - len(rest)
        if rest:
            break
        block_size = 1 << 16  # a slimmed library has long runs of zeros
    return offset


def entries_in(entries: FileRange) -> Iterator[FatbinEntry]:
    """Yield the entries of one fatbin."""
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
            isa = major * 10 + minor if kind == _PTX else None
            code = DeviceCode(sm, _suffix_of(flags), isa)
        yield FatbinEntry(code, offset, header_size + size)
        offset += header_size + size


def _suffix_of(flags: int) -> str:
    for bit, suffix in _SUFFIXES.items():
        if flags & bit:
            return suffix
    return ""
