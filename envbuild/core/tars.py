"""Unpack a tar that anyone may have written.

tarfile's own filters came with Python 3.11.4, and Debian 12 has 3.11.2. These are the rules of its
"data" filter, and they are the same on every Python.
"""

import os
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

from envbuild.core.files import CHUNK


class UnsafeMemberError(tarfile.TarError):
    """A member would reach outside the folder, or is no file, folder or link."""


def extract_tar(archive: tarfile.TarFile, folder: Path, *, any_links: bool = False) -> None:
    """Files keep their times, but no owner and no special or shared write permission.

    With `any_links`, a symbolic link may point anywhere, as in an image's layer. Nothing is ever
    written through a link that leads out. Several archives may fill one folder at once.
    """
    folder.mkdir(parents=True, exist_ok=True)
    tree = _Tree(folder.resolve())
    links: dict[Path, str] = {}
    for member in archive:
        parts = _parts(member.name)
        if member.isdir():
            tree.folder(parts)
            continue
        path = tree.vacate(parts, member.name)
        if member.isreg():
            _write_file(archive, member, path)
        elif member.islnk():
            tree.hard_link(path, member)
        elif member.issym():
            tree.symbolic_link(path, member)
            links[path] = member.name
        else:
            raise UnsafeMemberError(f"{member.name!r} is a device or a pipe")
    # Checked last, because a later link can change where an earlier one leads.
    escaping = [path for path in links if not any_links and tree.leads_out(path)]
    for path in escaping:
        path.unlink()
    if escaping:
        raise UnsafeMemberError(f"the link {links[escaping[0]]!r} leads out of the archive")


def _parts(name: str) -> tuple[str, ...]:
    """A leading slash is dropped, as tar itself does."""
    parts = tuple(part for part in os.path.normpath(name).split("/") if part not in ("", "."))
    if ".." in parts:
        raise UnsafeMemberError(f"{name!r} leads out of the archive")
    return parts


def _write_file(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    content = archive.extractfile(member)
    assert content is not None
    with content, path.open("xb") as file:
        shutil.copyfileobj(content, file, CHUNK)
    path.chmod(member.mode & (0o755 if member.mode & 0o100 else 0o644) | 0o600)
    with suppress(OverflowError, ValueError):  # a time that no file can have
        os.utime(path, (member.mtime, member.mtime))


class _Tree:
    """The folder being filled. Every path that it returns is inside it, and free of links."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: dict[tuple[str, ...], Path] = {}

    def folder(self, parts: tuple[str, ...]) -> Path:
        if not parts:
            return self._root
        if parts not in self._folders:
            path, name = self.folder(parts[:-1]) / parts[-1], "/".join(parts)
            with suppress(FileExistsError):
                path.mkdir()
            self._folders[parts] = self._real(path, name) if path.is_symlink() else path
            if not self._folders[parts].is_dir():
                raise UnsafeMemberError(f"{name!r} is both a file and a folder")
        return self._folders[parts]

    def vacate(self, parts: tuple[str, ...], name: str) -> Path:
        """A later member takes an earlier one's place, and never writes into it."""
        path = self.folder(parts[:-1]).joinpath(*parts[-1:])
        if path.is_symlink():
            self._folders.clear()
        elif path.is_dir():
            raise UnsafeMemberError(f"{name!r} is both a file and a folder")
        path.unlink(missing_ok=True)
        return path

    def symbolic_link(self, path: Path, member: tarfile.TarInfo) -> None:
        if not member.linkname:
            raise UnsafeMemberError(f"the link {member.name!r} has no target")
        path.symlink_to(member.linkname)

    def hard_link(self, path: Path, member: tarfile.TarInfo) -> None:
        target = self._real(self._root / member.linkname, member.name)
        if not target.is_file():
            raise UnsafeMemberError(f"{member.name!r} is a hard link to a folder")
        try:
            path.hardlink_to(target)
        except OSError:  # not every file system has them
            shutil.copy2(target, path)

    def leads_out(self, path: Path) -> bool:
        if not path.is_symlink():
            return False
        real = Path(os.path.realpath(path))
        return path.readlink().is_absolute() or not real.is_relative_to(self._root)

    def _real(self, path: Path, name: str) -> Path:
        # Strictly, since realpath otherwise stops following links where a path grows too long.
        try:
            real = Path(os.path.realpath(path, strict=True))
        except OSError:
            raise UnsafeMemberError(f"{name!r} leads to nothing in the archive") from None
        if not real.is_relative_to(self._root):
            raise UnsafeMemberError(f"{name!r} leads out of the archive")
        return real
