"""Read a 64-bit little-endian ELF file as the dynamic loader does: by its segments."""

import os
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from struct import Struct
from typing import Any, NamedTuple

from envbuild.binaries.file_range import DamagedError, FileRange

_HEADER = Struct("<6s26xQQ6xHHHHH")  # identity, then the places and sizes of the two tables
_SEGMENT = Struct("<IIQQ8xQ16x")  # type, flags, offset, address, size in the file
_SECTION = Struct("<II16xQQ24x")  # name, type, offset, size
_DYNAMIC = Struct("<qQ")
_SYMBOL = Struct("<IBxH16x")  # name, binding and type, section
_RELOCATION = Struct("<12xI8x")  # symbol
_GNU_HASH = Struct("<III4x")  # buckets, first hashed symbol, words of the Bloom filter
_WORD = Struct("<I")
_NEED = Struct("<4xIII")  # library, first version, next
_NEEDED_VERSION = Struct("<4xH2xII")  # flags, name, next
_DEFINITION = Struct("<12xII")  # name's record, next

_LOAD, _DYNAMIC_SEGMENT, _GNU_STACK = 1, 2, 0x6474E551
_NO_BITS = 8
_EXECUTABLE = 1
_LOCAL, _GLOBAL = 0, 1
_WEAK_VERSION = 2

# Far above any real file (libtorch's largest table has 10 MB), and low enough to bound the work.
_LARGEST_TABLE = 1 << 27
_MOST_RECORDS = 4096


class Tag(IntEnum):
    """These are the entries of the dynamic section, named as in elf.h without `DT_`."""

    NULL = 0
    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    SONAME = 14
    RPATH = 15
    JMPREL = 23
    RUNPATH = 29
    GNU_HASH = 0x6FFFFEF5
    RELACOUNT = 0x6FFFFFF9
    VERDEF = 0x6FFFFFFC
    VERNEED = 0x6FFFFFFE


def _read_table(part: FileRange, offset: int, size: int, what: str) -> bytes:
    if size > _LARGEST_TABLE:
        raise DamagedError(f"{what} would have an impossible size")
    return part.read(offset, size, what)


def _read_rows(
    part: FileRange, layout: Struct, offset: int, count: int, what: str
) -> Iterator[Any]:
    return layout.iter_unpack(_read_table(part, offset, count * layout.size, what))


class _Header(NamedTuple):
    """These are the fields of the ELF header that are used."""

    identity: bytes
    segments_at: int
    sections_at: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    # The index of the section that holds the sections' names.
    names_section: int


class Elf:
    """An open ELF file.

    Every method raises DamagedError, and nothing else, on bytes that make no sense.
    """

    def __init__(self, file: FileRange, *, executable_stack: bool = True) -> None:
        """Read the header, the segments and the dynamic section.

        `executable_stack` is what the loader assumes of a file that does not say: yes on x86-64.
        """
        header = _Header(*file.unpack(_HEADER, 0, "the ELF header"))
        if header.identity != b"\x7fELF\x02\x01" or header.segment_size != _SEGMENT.size:
            raise DamagedError("it does not start with a shared library's ELF header")
        self._file = file
        self._header = header
        # The segments that are loaded, each with the address at which it starts.
        self._segments: list[tuple[int, FileRange]] = []
        self._tags: defaultdict[int, list[int]] = defaultdict(list)
        self._strings = b""
        self._version_records_read = 0
        self.executable_stack = executable_stack

        dynamic = None
        what = "the table of segments"
        rows = _read_rows(file, _SEGMENT, header.segments_at, header.segment_count, what)
        for kind, flags, offset, address, size in rows:
            if kind == _LOAD and size:
                self._segments.append((address, file.part(offset, size, "a segment")))
            elif kind == _DYNAMIC_SEGMENT:
                dynamic = (address, size)
            elif kind == _GNU_STACK:
                self.executable_stack = bool(flags & _EXECUTABLE)
        if not self._segments:
            raise DamagedError("it has no segment to load")
        if dynamic:
            self._read_dynamic(*dynamic)
        # Names may share an ending, so together they may be longer than their table. The limit
        # keeps a damaged file from giving one huge name to every symbol.
        self._name_bytes_left = 16 * len(self._strings)

    def texts(self, tag: Tag) -> tuple[str, ...]:
        """Return the string of each entry with this tag, such as the needed libraries."""
        return tuple(self._text(offset) for offset in self._tags[tag])

    def symbols(self) -> tuple[bytes, bytes]:
        """Return the names that must be found elsewhere and those defined, each joined by NUL."""
        if not self._tags[Tag.SYMTAB]:
            return b"", b""
        used = self._relocated_symbols()
        count = max(self._count_hashed_symbols(), max(used, default=0) + 1)
        imports, exports = [], []
        rows = _read_rows(self._table_at(Tag.SYMTAB), _SYMBOL, 0, count, "the symbol table")
        for index, (name, info, section) in enumerate(rows):
            binding = info >> 4
            if section and binding != _LOCAL:
                exports.append(self._name(name))
            elif binding == _GLOBAL and index in used:  # a weak symbol may stay undefined
                imports.append(self._name(name))
        return b"\0".join(imports), b"\0".join(exports)

    def versions_needed(self) -> dict[str, tuple[str, ...]]:
        """Return the symbol versions, such as GLIBC_2.17, that each library must define."""
        if not self._tags[Tag.VERNEED]:
            return {}
        table = self._table_at(Tag.VERNEED)
        needed = {}
        for offset, (library_name, first_version) in self._linked_records(table, _NEED, 0):
            library = self._text(library_name)
            records = self._linked_records(table, _NEEDED_VERSION, offset + first_version)
            versions = []
            for _, (flags, name) in records:
                if not flags & _WEAK_VERSION:
                    versions.append(self._text(name))
            needed[library] = tuple(versions)
        return needed

    def versions_defined(self) -> tuple[str, ...]:
        """Return the symbol versions that this library defines."""
        if not self._tags[Tag.VERDEF]:
            return ()
        table = self._table_at(Tag.VERDEF)
        versions = []
        for offset, (name_record,) in self._linked_records(table, _DEFINITION, 0):
            (name,) = table.unpack(_WORD, offset + name_record, "a symbol version")
            versions.append(self._text(name))
        return tuple(versions)

    def sections(self, *names: bytes) -> list[FileRange | None]:
        """Return the bytes of each of these sections, or None for one that the file lacks."""
        header = self._header
        if not header.section_count:
            return [None for _ in names]
        what = "the table of sections"
        rows = list(
            _read_rows(self._file, _SECTION, header.sections_at, header.section_count, what)
        )
        if header.names_section >= len(rows):
            raise DamagedError("its sections have no names")
        _, _, names_at, names_size = rows[header.names_section]
        strings = _read_table(self._file, names_at, names_size, "the names of its sections")
        sections: dict[bytes, FileRange] = {}
        for name_at, kind, offset, size in rows:
            for name in names:
                if kind != _NO_BITS and strings.startswith(name + b"\0", name_at):
                    sections[name] = self._file.part(offset, size, name.decode())
        return [sections.get(name) for name in names]

    def _read_dynamic(self, address: int, size: int) -> None:
        count = min(size // _DYNAMIC.size, _MOST_RECORDS)
        for tag, value in _read_rows(
            self._bytes_from(address), _DYNAMIC, 0, count, "the dynamic section"
        ):
            if tag == Tag.NULL:
                break
            self._tags[tag].append(value)
        strings = self._table_at(Tag.STRTAB)
        self._strings = _read_table(strings, 0, self._value(Tag.STRSZ), "the string table")

    def _value(self, tag: Tag) -> int:
        """Return a tag's value, or 0 if it is absent. As for the loader, the last one counts."""
        return self._tags[tag][-1] if self._tags[tag] else 0

    def _bytes_from(self, address: int) -> FileRange:
        """Return the bytes from this address to the end of its segment."""
        for start, segment in self._segments:
            offset = address - start
            if 0 <= offset < segment.size:
                return segment.part(offset, segment.size - offset, "a table")
        raise DamagedError(f"the address {address:#x} lies in none of its segments")

    def _table_at(self, tag: Tag) -> FileRange:
        if not self._tags[tag]:
            raise DamagedError(f"its dynamic section has no {tag.name}")
        return self._bytes_from(self._value(tag))

    def _name(self, offset: int) -> bytes:
        """Return the name at an offset in the string table."""
        end = self._strings.find(0, offset) if offset < len(self._strings) else -1
        self._name_bytes_left -= end - offset
        if end < 0 or self._name_bytes_left < 0:
            raise DamagedError("its names do not fit its string table")
        return self._strings[offset:end]

    def _text(self, offset: int) -> str:
        return os.fsdecode(self._name(offset))

    def _linked_records(
        self, table: FileRange, layout: Struct, offset: int
    ) -> Iterator[tuple[int, list[int]]]:
        """Yield the offset and fields of each record. Its last field says how far the next is."""
        while True:
            self._version_records_read += 1
            if self._version_records_read > _MOST_RECORDS:
                raise DamagedError("its list of symbol versions does not end")
            *fields, step = table.unpack(layout, offset, "a symbol version")
            yield offset, fields
            if not step:
                return
            offset += step

    def _relocated_symbols(self) -> set[int]:
        """Return the indexes of the symbols that the loader has to look up."""
        # The relative relocations come first, and name no symbol.
        for_data = self._symbols_in(Tag.RELA, Tag.RELASZ, skip=self._value(Tag.RELACOUNT))
        for_calls = self._symbols_in(Tag.JMPREL, Tag.PLTRELSZ, skip=0)
        return for_data | for_calls

    def _symbols_in(self, table: Tag, size: Tag, skip: int) -> set[int]:
        """Return the symbols that a table of relocations names after its first `skip` rows."""
        count = self._value(size) // _RELOCATION.size - skip
        if count <= 0:
            return set()
        start = skip * _RELOCATION.size
        rows = _read_rows(self._table_at(table), _RELOCATION, start, count, "the relocations")
        return {symbol for (symbol,) in rows}

    def _count_hashed_symbols(self) -> int:
        """Return the length of the symbol table, which only the hash table tells the loader."""
        what = "the hash table"
        if not self._tags[Tag.GNU_HASH]:
            (count,) = self._table_at(Tag.HASH).unpack(_WORD, _WORD.size, what)
            return int(count)

        # A GNU hash table has a header, a Bloom filter, buckets, and a word for each hashed symbol.
        # Each bucket holds the index of the symbol that starts its chain. The symbol table ends
        # with the last chain, whose last word has its lowest bit set.
        table = self._table_at(Tag.GNU_HASH)
        bucket_count, first_hashed, bloom_words = table.unpack(_GNU_HASH, 0, what)
        buckets_at = _GNU_HASH.size + 8 * bloom_words
        buckets = _read_rows(table, _WORD, buckets_at, bucket_count, what)
        last_chain: int = max((start for (start,) in buckets), default=0)
        if last_chain < max(first_hashed, 1):
            return 0
        chain_at = buckets_at + _WORD.size * (bucket_count + last_chain - first_hashed)
        for step in range(_MOST_RECORDS):
            (word,) = table.unpack(_WORD, chain_at + _WORD.size * step, what)
            if word & 1:
                return last_chain + step + 1
        raise DamagedError("its hash table does not end")
