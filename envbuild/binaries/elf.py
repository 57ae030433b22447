"""Read a 64-bit little-endian ELF file as the dynamic loader does: by its segments."""

import os
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from struct import Struct
from typing import Any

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
_LOCAL, _GLOBAL = 0, 1
_WEAK_VERSION = 2

# Far above any real file (libtorch's largest table has 10 MB), and low enough to bound the work.
_LARGEST_TABLE = 1 << 27
_MOST_RECORDS = 4096


class Tag(IntEnum):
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


def _table(part: FileRange, offset: int, size: int, what: str) -> bytes:
    if size > _LARGEST_TABLE:
        raise DamagedError(f"{what} would have an impossible size")
    return part.read(offset, size, what)


def _rows(part: FileRange, layout: Struct, offset: int, count: int, what: str) -> Iterator[Any]:
    return layout.iter_unpack(_table(part, offset, count * layout.size, what))


class Elf:
    """Every method raises DamagedError, and nothing else, on bytes that make no sense."""

    def __init__(self, file: FileRange) -> None:
        identity, segments_at, self._sections_at, segment_size, segments, *rest = file.unpack(
            _HEADER, 0, "the ELF header"
        )
        if identity != b"\x7fELF\x02\x01" or segment_size != _SEGMENT.size:
            raise DamagedError("it does not start with a shared library's ELF header")
        _, self._section_count, self._names_section = rest
        self._file = file
        self._loaded: list[tuple[int, FileRange]] = []
        self._tags: defaultdict[int, list[int]] = defaultdict(list)
        self._records = 0
        self.executable_stack = True  # the loader's default on x86-64
        dynamic = None
        for kind, flags, offset, address, size in _rows(
            file, _SEGMENT, segments_at, segments, "the table of segments"
        ):
            if kind == _LOAD and size:
                self._loaded.append((address, file.part(offset, size, "a segment")))
            elif kind == _DYNAMIC_SEGMENT:
                dynamic = (address, size)
            elif kind == _GNU_STACK:
                self.executable_stack = bool(flags & 1)
        if not self._loaded:
            raise DamagedError("it has no segment to load")
        self._strings = b""
        if dynamic:
            self._read_dynamic(*dynamic)
        self._name_budget = 16 * len(self._strings)

    def texts(self, tag: Tag) -> tuple[str, ...]:
        return tuple(map(self._text, self._tags[tag]))

    def symbols(self) -> tuple[bytes, bytes]:
        """The names that must be found elsewhere, and the names defined, each joined by NUL."""
        if not self._tags[Tag.SYMTAB]:
            return b"", b""
        used = self._relocated_symbols()
        count = max(self._hashed_symbols(), max(used, default=0) + 1)
        imports, exports = [], []
        rows = _rows(self._table_at(Tag.SYMTAB), _SYMBOL, 0, count, "the symbol table")
        for index, (name, info, section) in enumerate(rows):
            if section and info >> 4 != _LOCAL:
                exports.append(self._name(name))
            elif info >> 4 == _GLOBAL and index in used:  # a weak symbol may stay undefined
                imports.append(self._name(name))
        return b"\0".join(imports), b"\0".join(exports)

    def versions_needed(self) -> dict[str, tuple[str, ...]]:
        if not self._tags[Tag.VERNEED]:
            return {}
        table = self._table_at(Tag.VERNEED)
        return {
            self._text(library): tuple(
                self._text(name)
                for _, (flags, name) in self._chain(table, _NEEDED_VERSION, offset + first)
                if not flags & _WEAK_VERSION
            )
            for offset, (library, first) in self._chain(table, _NEED, 0)
        }

    def versions_defined(self) -> tuple[str, ...]:
        if not self._tags[Tag.VERDEF]:
            return ()
        table = self._table_at(Tag.VERDEF)
        return tuple(
            self._text(*table.unpack(_WORD, offset + record, "a symbol version"))
            for offset, (record,) in self._chain(table, _DEFINITION, 0)
        )

    def sections(self, *names: bytes) -> list[FileRange | None]:
        found: dict[bytes, FileRange] = {}
        if self._section_count:
            what = "the table of sections"
            rows = list(_rows(self._file, _SECTION, self._sections_at, self._section_count, what))
            if self._names_section >= len(rows):
                raise DamagedError("its sections have no names")
            _, _, names_at, names_size = rows[self._names_section]
            strings = _table(self._file, names_at, names_size, "the names of its sections")
            for name_at, kind, offset, size in rows:
                for name in names:
                    if kind != _NO_BITS and strings.startswith(name + b"\0", name_at):
                        found[name] = self._file.part(offset, size, name.decode())
        return [found.get(name) for name in names]

    def _read_dynamic(self, address: int, size: int) -> None:
        count = min(size // _DYNAMIC.size, _MOST_RECORDS)
        for tag, value in _rows(self._at(address), _DYNAMIC, 0, count, "the dynamic section"):
            if tag == Tag.NULL:
                break
            self._tags[tag].append(value)
        strings = self._table_at(Tag.STRTAB)
        self._strings = _table(strings, 0, self._value(Tag.STRSZ), "the string table")

    def _value(self, tag: Tag) -> int:
        return self._tags[tag][-1] if self._tags[tag] else 0

    def _at(self, address: int) -> FileRange:
        """The bytes from this address to the end of its segment."""
        for start, segment in self._loaded:
            if 0 <= (offset := address - start) < segment.size:
                return segment.part(offset, segment.size - offset, "a table")
        raise DamagedError(f"the address {address:#x} lies in none of its segments")

    def _table_at(self, tag: Tag) -> FileRange:
        if not self._tags[tag]:
            raise DamagedError(f"its dynamic section has no {tag.name}")
        return self._at(self._value(tag))

    def _name(self, offset: int) -> bytes:
        end = self._strings.find(0, offset) if offset < len(self._strings) else -1
        self._name_budget -= end - offset  # names may share an ending, but not all of them one
        if end < 0 or self._name_budget < 0:
            raise DamagedError("its names do not fit its string table")
        return self._strings[offset:end]

    def _text(self, offset: int) -> str:
        return os.fsdecode(self._name(offset))

    def _chain(
        self, table: FileRange, layout: Struct, offset: int
    ) -> Iterator[tuple[int, list[int]]]:
        """Records whose last field is the distance to the next."""
        while True:
            self._records += 1
            if self._records > _MOST_RECORDS:
                raise DamagedError("its list of symbol versions does not end")
            *fields, step = table.unpack(layout, offset, "a symbol version")
            yield offset, fields
            if not step:
                return
            offset += step

    def _relocated_symbols(self) -> set[int]:
        used: set[int] = set()
        relative = self._value(Tag.RELACOUNT)  # these come first, and name no symbol
        for table, size, skip in ((Tag.RELA, Tag.RELASZ, relative), (Tag.JMPREL, Tag.PLTRELSZ, 0)):
            if (count := self._value(size) // _RELOCATION.size - skip) > 0:
                start = skip * _RELOCATION.size
                rows = _rows(self._table_at(table), _RELOCATION, start, count, "the relocations")
                used.update(symbol for (symbol,) in rows)
        return used

    def _hashed_symbols(self) -> int:
        """Only the hash table tells the loader where the symbol table ends."""
        what = "the hash table"
        if not self._tags[Tag.GNU_HASH]:
            return int(self._table_at(Tag.HASH).unpack(_WORD, _WORD.size, what)[0])
        table = self._table_at(Tag.GNU_HASH)
        buckets, first, bloom_words = table.unpack(_GNU_HASH, 0, what)
        buckets_at = _GNU_HASH.size + 8 * bloom_words
        last: int = max(_rows(table, _WORD, buckets_at, buckets, what), default=(0,))[0]
        if last < max(first, 1):
            return 0
        chain_at = buckets_at + _WORD.size * (buckets + last - first)
        for step in range(_MOST_RECORDS):
            if table.unpack(_WORD, chain_at + _WORD.size * step, what)[0] & 1:
                return last + step + 1
        raise DamagedError("its hash table does not end")
