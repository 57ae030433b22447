"""List tars, wheels and conda packages. No member is ever written under its own name."""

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
from typing import IO

import zstandard
from conda_package_streaming import package_streaming

from envbuild.binaries.file_range import DamagedError, FileRange
from envbuild.binaries.listing import FileListing, kind_of
from envbuild.core.errors import InputError, Location
from envbuild.core.files import CHUNK
from envbuild.core.oci import decompressed, parse_whiteout
from envbuild.core.tars import clean_path

_LARGEST_BINARY = 1 << 33
# What a wheel keeps under these folders is installed into site-packages too.
_WHEEL_DATA = re.compile(r"^[^/]+\.data/(platlib|purelib)/")
_UNREADABLE = (
    DamagedError,
    tarfile.TarError,
    zipfile.BadZipFile,
    json.JSONDecodeError,
    UnicodeError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    package_streaming.zstd.ZstdError,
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


def tar_members(file: FileRange) -> dict[str, FileRange]:
    """Return where each file lies in an uncompressed tar. A link gives the file that it names."""
    members: dict[str, FileRange] = {}
    with tarfile.open(fileobj=file.open(), mode="r:") as archive:
        for member in archive:
            path = clean_path(member.name)
            if member.isreg():
                members[path] = file.part(member.offset_data, member.size, path)
                continue
            # A symbolic link counts from its own folder, and a hard link from the top.
            folder = posixpath.dirname(path) if member.issym() else ""
            target = clean_path(f"{folder}/{member.linkname}")
            if target in members:
                members[path] = members[target]
    return members


def list_tar(file: FileRange, scratch: Path) -> FileListing:
    """List a tar: in place if it is plain, and else one binary at a time through `scratch`."""
    if stream := decompressed(file.open()):
        return _list_members(package_streaming.tar_generator(stream), None, scratch)
    with tarfile.open(fileobj=file.open(), mode="r:") as archive:
        return _list_members(((archive, member) for member in archive), file, scratch)


def list_wheel(file: FileRange, scratch: Path) -> FileListing:
    """List a wheel, with paths relative to site-packages."""
    listing = FileListing()
    with zipfile.ZipFile(file.open()) as archive:
        for member in archive.infolist():
            path = _WHEEL_DATA.sub("", clean_path(member.filename))
            if kind_of(path) and not member.filename.endswith("/"):
                with archive.open(member) as content:
                    _add_stream(listing, path, content, member.file_size, scratch)
    return listing


def list_conda_package(name: str, file: FileRange, scratch: Path) -> FileListing:
    """List the conda package with this file name, with paths relative to the prefix."""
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
    plain_tar: FileRange | None,
    scratch: Path,
) -> FileListing:
    """List a tar's members. With `plain_tar`, its binaries are read where they lie."""
    listing = FileListing()
    for archive, member in members:
        path = clean_path(member.name)
        if whiteout := parse_whiteout(path):
            listing.removed.append(posixpath.join(whiteout.folder, whiteout.name))
        elif member.issym():
            listing.links[path] = member.linkname
        elif member.islnk():
            if binary := listing.binaries.get(clean_path(member.linkname)):
                listing.binaries[path] = binary
        elif member.isreg() and (kind := kind_of(path)):
            if plain_tar and kind == "binary" and not member.issparse():
                listing.add_binary(path, plain_tar.part(member.offset_data, member.size, path))
            elif content := archive.extractfile(member):
                _add_stream(listing, path, content, member.size, scratch)
    return listing


def _add_stream(
    listing: FileListing, path: str, content: IO[bytes], size: int, scratch: Path
) -> None:
    """Add a member that can only be read from start to end. A binary is copied out first."""
    if kind_of(path) == "text":
        listing.add_text(path, content.read)
        return
    if size > _LARGEST_BINARY:
        raise DamagedError(f"{path} claims to be larger than 8 GiB")
    with tempfile.TemporaryFile(dir=scratch) as copy:
        shutil.copyfileobj(content, copy, CHUNK)
        copy.flush()
        listing.add_binary(path, FileRange.of(copy))
