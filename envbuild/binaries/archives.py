"""List tars, wheels and conda packages. No member is ever written under its own name."""

import bz2
import gzip
import json
import lzma
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import zstandard
from conda_package_streaming import package_streaming

from envbuild.binaries.binary import read_binary
from envbuild.binaries.file_range import DamagedError, FileRange
from envbuild.binaries.listing import FileListing, kind_of
from envbuild.core.errors import InputError, Location
from envbuild.core.files import CHUNK

_LARGEST_BINARY = 1 << 33
_WHEEL_DATA = re.compile(r"^[^/]+\.data/(platlib|purelib)/")
_UNREADABLE = (
    *(DamagedError, tarfile.TarError, zipfile.BadZipFile, json.JSONDecodeError, UnicodeError),
    *(EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, package_streaming.zstd.ZstdError),
    RuntimeError,  # zipfile's word for an encrypted member or an unknown method
)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn each way in which an archive can be broken into one message."""
    try:
        yield
    except (*_UNREADABLE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip's and bzip2's own have no number
            raise
        cause = f"the archive is damaged or cut short ({error})"
        raise InputError(cause, "Copy or download it again.", Location(name)) from error


def decompressed(file: FileRange) -> IO[bytes] | None:
    """The content of a compressed file, or None if it is not compressed."""
    head = file.peek(0, 6)
    stream: object = None
    if head.startswith(b"\x1f\x8b"):
        stream = gzip.open(file.open())  # noqa: SIM115 (it owns no descriptor)
    elif re.match(rb"BZh\d1", head):
        stream = bz2.open(file.open())  # noqa: SIM115
    elif head == b"\xfd7zXZ\0":
        stream = lzma.open(file.open())  # noqa: SIM115
    elif head.startswith(b"\x28\xb5\x2f\xfd"):
        stream = zstandard.ZstdDecompressor().stream_reader(file.open(), read_across_frames=True)
    return cast("IO[bytes] | None", stream)


def clean_path(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")


def tar_members(file: FileRange) -> dict[str, FileRange]:
    """The files of an uncompressed tar, in place."""
    members: dict[str, FileRange] = {}
    with tarfile.open(fileobj=file.open(), mode="r:") as archive:
        for member in archive:
            path = clean_path(member.name)
            folder = posixpath.dirname(path) if member.issym() else ""
            if member.isreg():
                members[path] = file.part(member.offset_data, member.size, path)
            elif (original := clean_path(f"{folder}/{member.linkname}")) in members:
                members[path] = members[original]
    return members


def list_tar(file: FileRange, scratch: Path) -> FileListing:
    """A plain tar is read in place; a compressed one, a binary at a time through `scratch`."""
    if stream := decompressed(file):
        return _list_members(package_streaming.tar_generator(stream), None, scratch)
    with tarfile.open(fileobj=file.open(), mode="r:") as archive:
        return _list_members(((archive, member) for member in archive), file, scratch)


def list_wheel(file: FileRange, scratch: Path) -> FileListing:
    """Paths are relative to site-packages."""
    listing = FileListing()
    with zipfile.ZipFile(file.open()) as archive:
        for member in archive.infolist():
            path = _WHEEL_DATA.sub("", clean_path(member.filename))
            if kind_of(path) and not member.filename.endswith("/"):
                with archive.open(member) as content:
                    _add_stream(listing, path, content, member.file_size, scratch)
    return listing


def list_conda_package(name: str, file: FileRange, scratch: Path) -> FileListing:
    """Paths are relative to the prefix."""
    try:
        members = package_streaming.stream_conda_component(name, file.open())
    except (LookupError, AssertionError):  # it has none under its own name, or several
        raise DamagedError("it holds no package") from None
    listing = _list_members(members, None, scratch)
    package = posixpath.basename(name).rsplit("-", 2)[0]
    listing.conda_owners = dict.fromkeys(listing.binaries, package)
    return listing


def _list_members(
    members: Iterable[tuple[tarfile.TarFile, tarfile.TarInfo]],
    whole: FileRange | None,
    scratch: Path,
) -> FileListing:
    listing = FileListing()
    for archive, member in members:
        path = clean_path(member.name)
        folder, name = posixpath.split(path)
        if name.startswith(".wh."):
            hidden = "" if name == ".wh..wh..opq" else name.removeprefix(".wh.")
            listing.removed.append(posixpath.join(folder, hidden))
        elif member.issym():
            listing.links[path] = member.linkname
        elif member.islnk():
            if binary := listing.binaries.get(clean_path(member.linkname)):
                listing.binaries[path] = binary
        elif member.isreg() and (kind := kind_of(path)):
            if whole and kind == "binary" and not member.issparse():
                add_binary(listing, path, whole.part(member.offset_data, member.size, path))
            elif content := archive.extractfile(member):
                _add_stream(listing, path, content, member.size, scratch)
    return listing


def _add_stream(
    listing: FileListing, path: str, content: IO[bytes], size: int, scratch: Path
) -> None:
    if kind_of(path) == "text":
        listing.add_text(path, content.read)
        return
    if size > _LARGEST_BINARY:
        raise DamagedError(f"{path} claims to be larger than 8 GiB")
    with tempfile.TemporaryFile(dir=scratch) as copy:
        shutil.copyfileobj(content, copy, CHUNK)
        copy.flush()
        add_binary(listing, path, FileRange.of(copy))


def add_binary(listing: FileListing, path: str, file: FileRange) -> None:
    if binary := read_binary(file):
        listing.binaries[path] = binary
