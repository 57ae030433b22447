"""Write tars whose bytes depend only on their members, and unpack tars that anyone wrote.

Writing yields headers and data directly, because tarfile's stream mode copies each byte many times.

Unpacking follows the rules of tarfile's "data" filter. The filter itself came with Python 3.11.4,
and Debian 12 has 3.11.2.
"""

import os
import posixpath
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.core.files import CHUNK

_END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)


class TarMember(NamedTuple):
    """A member to write is a header and, for a file, as many bytes as the header promises."""

    header: tarfile.TarInfo
    chunks: Iterable[bytes] = ()


def file_member(
    name: str, size: int, chunks: Iterable[bytes], *, mode: int = 0o644, mtime: int = 0
) -> TarMember:
    """Describe a file that root owns. `chunks` is read only when the member is written."""
    header = tarfile.TarInfo(name)
    header.size = size
    header.mode = mode
    header.mtime = mtime
    return TarMember(header, chunks)


def bytes_member(name: str, content: bytes, *, mode: int = 0o644) -> TarMember:
    return file_member(name, len(content), [content], mode=mode)


def folder_member(name: str, mode: int = 0o755) -> TarMember:
    header = tarfile.TarInfo(name)
    header.type = tarfile.DIRTYPE
    header.mode = mode
    return TarMember(header)


def symlink_member(name: str, target: str) -> TarMember:
    """Describe a symbolic link to `target`."""
    header = tarfile.TarInfo(name)
    header.type = tarfile.SYMTYPE
    header.mode = 0o777
    header.linkname = target
    return TarMember(header)


def tar_chunks(members: Iterable[TarMember], *, pax: bool = False) -> Iterator[bytes]:
    """Yield the bytes of a tar of these members, in constant memory.

    GNU's format is the default: it has no limit of 8 GB, and every tar reads it, BusyBox's too.
    `pax` selects the POSIX format, which can also hold extended attributes.
    """
    for header, chunks in members:
        yield _encode_header(header, pax)
        yield from chunks
        if header.isreg():
            yield _padding(header.size)
    yield _END_OF_ARCHIVE


def small_tar(members: Iterable[TarMember]) -> bytes:
    """Return a whole tar in memory, as tarfile writes it: POSIX format, in full records."""
    content = b"".join(tar_chunks(members, pax=True))
    return content + bytes(-len(content) % tarfile.RECORDSIZE)


def tar_size(members: Iterable[TarMember]) -> int:
    """Return how many bytes `tar_chunks` yields in GNU's format, without reading any content."""
    size = len(_END_OF_ARCHIVE)
    for header, _ in members:
        size += len(_encode_header(header, pax=False)) + header.size + len(_padding(header.size))
    return size


def _encode_header(header: tarfile.TarInfo, pax: bool) -> bytes:
    if pax:
        return header.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
    return header.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def _padding(size: int) -> bytes:
    """Return the zeros that fill the last block of a file of this size."""
    return bytes(-size % tarfile.BLOCKSIZE)


def clean_path(name: str) -> str:
    """Return a member's name as a plain relative path: `./a/../b/` becomes `b`."""
    return posixpath.normpath(f"/{name}").lstrip("/")


class UnsafeMemberError(tarfile.TarError):
    """A member would reach outside the folder, or is no file, folder or link."""


def extract_tar(archive: tarfile.TarFile, folder: Path, *, any_links: bool = False) -> None:
    """Unpack an archive into a folder, and refuse members that would reach outside it.

    Files keep their times, but no owner and no special or shared write permission.
    With `any_links`, a symbolic link may point anywhere, as in an image's layer. Nothing is ever
    written through a link that leads out.
    """
    folder.mkdir(parents=True, exist_ok=True)
    destination = _ExtractionFolder(folder.resolve())
    link_names: dict[Path, str] = {}
    for member in archive:
        parts = _safe_parts(member.name)
        if member.isdir():
            destination.make_folder(parts)
            continue
        path = destination.vacate(parts, member.name)
        if member.isreg():
            _write_file(archive, member, path)
        elif member.islnk():
            destination.make_hard_link(path, member)
        elif member.issym():
            if not member.linkname:
                raise UnsafeMemberError(f"the link {member.name!r} has no target")
            path.symlink_to(member.linkname)
            link_names[path] = member.name
        else:
            raise UnsafeMemberError(f"{member.name!r} is a device or a pipe")
    if any_links:
        return
    # Links are checked last, because a later link can change where an earlier one leads.
    escaping = [path for path in link_names if destination.leads_out(path)]
    for path in escaping:
        path.unlink()
    if escaping:
        raise UnsafeMemberError(f"the link {link_names[escaping[0]]!r} leads out of the archive")


def _safe_parts(name: str) -> tuple[str, ...]:
    """Split a member's name, and refuse `..`. A leading slash is dropped, as tar itself does."""
    parts = tuple(part for part in os.path.normpath(name).split("/") if part not in ("", "."))
    if ".." in parts:
        raise UnsafeMemberError(f"{name!r} leads out of the archive")
    return parts


def _write_file(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    content = archive.extractfile(member)
    assert content is not None
    with content, path.open("xb") as file:
        shutil.copyfileobj(content, file, CHUNK)
    allowed_mode = 0o755 if member.mode & 0o100 else 0o644
    path.chmod((member.mode & allowed_mode) | 0o600)
    with suppress(OverflowError, ValueError):  # a time that no file can have
        os.utime(path, (member.mtime, member.mtime))


class _ExtractionFolder:
    """The folder being filled. Every path that it returns is inside it, free of links."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._real_folders: dict[tuple[str, ...], Path] = {}

    def make_folder(self, parts: tuple[str, ...]) -> Path:
        """Create a folder and its parents if they are missing, and return its real path."""
        if not parts:
            return self._root
        if parts not in self._real_folders:
            name = "/".join(parts)
            path = self.make_folder(parts[:-1]) / parts[-1]
            with suppress(FileExistsError):
                path.mkdir()
            if path.is_symlink():
                path = self._resolve_inside(path, name)
            if not path.is_dir():
                raise UnsafeMemberError(f"{name!r} is both a file and a folder")
            self._real_folders[parts] = path
        return self._real_folders[parts]

    def vacate(self, parts: tuple[str, ...], name: str) -> Path:
        """Return the path for a new member, after removing an earlier member of the same name.

        Writing into the earlier one instead could write through a link.
        """
        path = self.make_folder(parts[:-1]).joinpath(*parts[-1:])
        if path.is_symlink():
            self._real_folders.clear()  # some may have been reached through this link
        elif path.is_dir():
            raise UnsafeMemberError(f"{name!r} is both a file and a folder")
        path.unlink(missing_ok=True)
        return path

    def make_hard_link(self, path: Path, member: tarfile.TarInfo) -> None:
        """Link to an earlier member, or copy it where the file system has no hard links."""
        target = self._resolve_inside(self._root / member.linkname, member.name)
        if not target.is_file():
            raise UnsafeMemberError(f"{member.name!r} is a hard link to a folder")
        try:
            path.hardlink_to(target)
        except OSError:
            shutil.copy2(target, path)

    def leads_out(self, path: Path) -> bool:
        """Return whether `path` is a symbolic link that is absolute or ends outside the folder."""
        if not path.is_symlink():
            return False
        real = Path(os.path.realpath(path))
        return path.readlink().is_absolute() or not real.is_relative_to(self._root)

    def _resolve_inside(self, path: Path, name: str) -> Path:
        # Without `strict`, realpath stops following links where a path grows too long.
        try:
            real = Path(os.path.realpath(path, strict=True))
        except OSError:
            raise UnsafeMemberError(f"{name!r} leads to nothing in the archive") from None
        if not real.is_relative_to(self._root):
            raise UnsafeMemberError(f"{name!r} leads out of the archive")
        return real
