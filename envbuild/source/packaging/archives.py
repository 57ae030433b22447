"""Unpack the archive of a package's source into a folder of its own."""

import os
import stat
import tarfile
import zipfile
import zlib
from lzma import LZMAError
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.tars import extract_tar

MAX_BYTES = 8 << 30
MAX_FILES = 200_000
_FIX = "Give a folder, a zip, a tarball or a wheel, whole and with no path that leads out of it."


def _check_size(files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        raise ValueError(f"it holds more than {MAX_FILES} files or {MAX_BYTES >> 30} GiB")


def _path_inside(target: Path, name: str) -> Path:
    """Return where a member is unpacked. Raise ValueError if that is outside `target`."""
    if not (target / name).resolve().is_relative_to(target.resolve()):
        raise ValueError(f"{name!r} leads out of the archive")
    return target / name


def _unzip(source: Path, target: Path) -> None:
    """Unpack a zip with its links and executable bits, which zipfile itself would lose."""
    with zipfile.ZipFile(source) as archive:
        members = [
            member for member in archive.infolist() if not member.filename.startswith("__MACOSX/")
        ]
        _check_size(len(members), sum(member.file_size for member in members))
        for member in members:
            path = _path_inside(target, member.filename)
            mode = member.external_attr >> 16
            if stat.S_ISLNK(mode):
                link = archive.read(member).decode()
                _path_inside(target, os.path.join(os.path.dirname(member.filename), link))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(link)
            else:
                archive.extract(member, target)
                path.chmod(0o755 if member.is_dir() or mode & 0o100 else 0o644)


def _untar(source: Path, target: Path) -> None:
    with tarfile.open(source) as archive:
        size = 0
        for count, member in enumerate(archive):
            size += member.size
            _check_size(count, size)
            _path_inside(target, member.name)
        extract_tar(archive, target)


def unpack_source(source: Path, target: Path) -> None:
    """Fill the new folder `target`. The archive's single top folder is dropped."""
    unpacked = target.with_name(f"{target.name}.unpacked")
    unpacked.mkdir(parents=True)
    try:
        if tarfile.is_tarfile(source):
            _untar(source, unpacked)
        else:
            _unzip(source, unpacked)
    except zipfile.BadZipFile as error:
        cause = f"it is no whole zip or tar archive ({error})"
        raise InputError(cause, _FIX, Location(str(source))) from None
    except (tarfile.TarError, ValueError, EOFError, RuntimeError, zlib.error, LZMAError) as error:
        raise InputError(f"it cannot be unpacked: {error}", _FIX, Location(str(source))) from None
    # macOS's tar puts a "._NAME" beside each file.
    tops = [path for path in unpacked.iterdir() if not path.name.startswith("._")]
    if len(tops) == 1 and tops[0].is_dir() and not tops[0].is_symlink():
        tops[0].rename(target)
    else:
        unpacked.rename(target)
