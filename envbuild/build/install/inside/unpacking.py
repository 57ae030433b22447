"""Install a wheel but for the content of its large files, which are nearly all of CUDA's bytes.

The caller inflates those straight to where they belong. They are not hashed again: like pip, this
takes their hashes from the wheel's own RECORD. It runs with installer 0.7 and 1.
"""

from __future__ import annotations

import io
import os
import struct
import zipfile
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, Iterator, NamedTuple

from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.records import RecordEntry, parse_record_file
from installer.sources import WheelFile
from installer.utils import Scheme, copyfileobj_with_hashing

from envbuild.binaries.inside.stack_segment import may_ask_for_executable_stack
from envbuild.build.install.inside.stacks import LIBRARY_NAME, clear_executable_stack

LARGE = 1 << 20
_READ_BYTES = 1 << 18
_ELF_HEAD_BYTES = 1 << 12
# A member's own header ends with the lengths of the two fields before its data.
_HEADER = struct.Struct("<26xHH")
_ENCRYPTED = 1


class Packed(NamedTuple):
    """A large file whose content is still in its wheel."""

    wheel: Path
    member: zipfile.ZipInfo
    # As RECORD writes it.
    digest: str

    def blocks(self, library: ModuleType) -> Iterator[bytes]:
        """Yield the content, inflated by `library`, and check its size and CRC at the end.

        zipfile takes only zlib, and isal is twice as fast.
        """
        inflater = library.decompressobj(-zlib.MAX_WBITS)
        size = crc = 0
        with self.wheel.open("rb", buffering=0) as file:
            file.seek(self.member.header_offset)
            file.seek(sum(_HEADER.unpack(file.read(_HEADER.size))), os.SEEK_CUR)
            while not inflater.eof and size <= self.member.file_size:
                data = inflater.unconsumed_tail or file.read(_READ_BYTES)
                try:
                    block = inflater.decompress(data, LARGE)
                except library.error:
                    break
                if not (data or block):
                    break
                size += len(block)
                crc = library.crc32(block, crc)
                yield block
        if (size, crc) != (self.member.file_size, self.member.CRC):
            raise zipfile.BadZipFile(f"{self.member.filename} is damaged")


def _may_need_editing(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    """Return whether a member is a library that may ask for an executable stack."""
    if not LIBRARY_NAME.search(member.filename):
        return False
    with archive.open(member) as file:
        head = file.read(_ELF_HEAD_BYTES)
    return may_ask_for_executable_stack(lambda offset, size: head[offset : offset + size])


def _record_entry(path: str, file: str) -> RecordEntry:
    """Hash an installed `file` again, for the line of `path` in RECORD."""
    with open(file, "rb") as content, open(os.devnull, "wb") as nowhere:
        digest, size = copyfileobj_with_hashing(content, nowhere, "sha256")
    return RecordEntry.from_elements(path, f"sha256={digest}", str(size))


def _large_files(wheel: Path, archive: zipfile.ZipFile, record: str) -> dict[str, Packed]:
    """Return the files that can stay packed. Any that is compiled, sourced or edited cannot."""
    stated = {row[0]: row[1:] for row in parse_record_file(record.splitlines())}
    large = {}
    for member in archive.infolist():
        digest, size = stated.get(member.filename, ("", ""))
        if (
            member.file_size >= LARGE
            and member.compress_type == zipfile.ZIP_DEFLATED
            and not member.flag_bits & _ENCRYPTED
            and not member.filename.endswith((".py", ".sh"))
            and digest.startswith("sha256=")
            and size == str(member.file_size)
            and not _may_need_editing(archive, member)
        ):
            large[member.filename] = Packed(wheel, member, digest)
    return large


class _Destination(SchemeDictionaryDestination):
    """This writes a wheel's files, but leaves the `large` ones empty and lists them in `empty`."""

    root: Path
    large: dict[str, Packed]
    empty: dict[str, Packed]

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        """Write one file, and return its line of RECORD."""
        file = os.path.join(self.scheme_dict[scheme], path)
        target = os.path.relpath(file, self.root)
        # A script's first line may change on the way.
        packed = None if scheme == "scripts" else self.large.get(getattr(stream, "name", ""))
        if not packed:
            self.empty.pop(target, None)  # an earlier wheel may have had a large file here
            entry = super().write_to_fs(scheme, path, stream, is_executable)
            return _record_entry(path, file) if clear_executable_stack(file) else entry
        super().write_to_fs(scheme, path, io.BytesIO(), is_executable)
        self.empty[target] = packed
        return RecordEntry.from_elements(path, packed.digest, str(packed.member.file_size))


def install_wheel(
    wheel: Path, root: Path, interpreter: str, empty: dict[str, Packed], **options: Any
) -> None:
    """Fill the prefix `root`, and note in `empty` the paths in it whose content is to come.

    `interpreter` is the final path of pythonX.Y; `options` are those of installer's destination.
    """
    python = os.path.basename(interpreter)
    libraries = str(root / "lib" / python / "site-packages")
    with zipfile.ZipFile(wheel) as archive:
        source = WheelFile(archive)
        scheme = {
            "purelib": libraries,
            "platlib": libraries,
            "scripts": str(root / "bin"),
            "headers": str(root / "include" / python / source.distribution),
            "data": str(root),
        }
        destination = _Destination(scheme, interpreter, "posix", **options)
        destination.large = _large_files(wheel, archive, source.read_dist_info("RECORD"))
        destination.root = root
        destination.empty = empty
        install(source, destination, {"INSTALLER": b"envbuild\n"})
