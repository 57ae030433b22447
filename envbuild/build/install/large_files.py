"""Unpack a wheel's large file once, and link it into every layer that holds that wheel.

A layer's paths name its Python, so without this the same cuDNN would be stored for each Python.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from isal import isal_zlib

from envbuild.build.install.inside.unpacking import Packed
from envbuild.build.install.wheels import fill_from_wheel
from envbuild.core.files import key_of, read_chunks
from envbuild.store.cache import Cache
from envbuild.store.place import LARGE_FILES


def fill_or_link(cache: Cache, wheel_sha256: str, packed: Packed, target: Path) -> None:
    """Give the empty file `target` its content, by a link if another layer has the same file.

    Files are known by their wheel and their name, since a wheel could misstate their hashes.
    """
    shared = cache.folder(LARGE_FILES) / key_of(wheel_sha256, packed.member.filename)
    with cache.scratch("link") as scratch, suppress(OSError):  # it is new, or another user's
        os.link(shared, link := scratch / "file")
        if _is_same(link, packed, target):
            link.replace(target)
            return
        shared.unlink()
    fill_from_wheel(packed, target)
    os.utime(target, (0, 0))  # as in every layer
    with suppress(OSError):  # another build was first, or the file system has no links
        os.link(target, shared)


def _is_same(file: Path, packed: Packed, target: Path) -> bool:
    """Return whether a file has the wheel's size and checksum, and the mode that `target` needs."""
    status = file.stat()
    if (status.st_size, status.st_mtime_ns) != (packed.member.file_size, 0):
        return False
    if (status.st_mode ^ target.stat().st_mode) & stat.S_IXUSR:
        return False
    crc = 0
    for chunk in read_chunks(file):
        crc = isal_zlib.crc32(chunk, crc)
    return crc == packed.member.CRC
