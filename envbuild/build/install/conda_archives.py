"""Keep a large .tar.bz2 conda package from micromamba, which unpacks it 20 times slower.

A bundle gets it as a .conda, which is made once.
"""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import zstandard
from conda_package_streaming.package_streaming import tar_generator

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.files import CHUNK, key_of, sha256_of
from envbuild.core.parallel import cores
from envbuild.lock.model import CondaPackage
from envbuild.store.cache import Cache

OLD_SUFFIX = ".tar.bz2"
# Below this, bzip2 costs an install about a tenth of a second.
WORTH_REPACKING = 1 << 20
LEVEL = 3


def is_slow_to_unpack(package: CondaPackage) -> bool:
    return package.file.endswith(OLD_SUFFIX) and package.size >= WORTH_REPACKING


def open_bzip2(path: Path) -> IO[bytes]:
    """Open a bzip2 file, whose blocks are then unpacked on every core."""
    import indexed_bzip2  # only Linux has it

    stream: IO[bytes] = indexed_bzip2.open(str(path), parallelization=cores())
    return stream


def repacked(cache: Cache, package: CondaPackage, path: Path) -> tuple[CondaPackage, Path]:
    """Return the package and its file in the form that unpacks fastest, with the same contents."""
    if not is_slow_to_unpack(package):
        return package, path
    name = package.file.removesuffix(OLD_SUFFIX) + ".conda"

    def make(folder: Path) -> None:
        if sha256_of(path) != package.sha256:
            cache.discard(path.parent.parent.name, package.sha256)
            cause = "the file no longer has its locked hash"
            raise EnvbuildError(cause, "Run again to fetch it anew.", Location(str(path)))
        _split_into_components(path, *components(folder / name))
        join_components(folder / name)
        (folder / "sha256").write_text(sha256_of(folder / name))

    key = key_of(package.sha256, package.file, LEVEL, zstandard.ZSTD_VERSION)
    folder = cache.entry("repacked", key, make)
    size = (folder / name).stat().st_size
    sha256 = (folder / "sha256").read_text()
    return package.model_copy(update={"file": name, "size": size, "sha256": sha256}), folder / name


def components(new: Path) -> tuple[Path, Path]:
    """Return where the two tars of the .conda `new` lie until they are joined: pkg, then info."""
    return new.with_name(f"pkg-{new.stem}.tar.zst"), new.with_name(f"info-{new.stem}.tar.zst")


def join_components(new: Path) -> None:
    """Zip the two `components` into the .conda `new`, and delete them.

    conda-package-streaming's own writer stamps the time, so no two bundles would be equal.
    """
    metadata = new.with_name("metadata.json")
    metadata.write_text('{"conda_pkg_format_version": 2}')
    with zipfile.ZipFile(new, "w") as archive:
        for part in (metadata, *components(new)):
            entry = zipfile.ZipInfo(part.name)  # dated 1980, whenever it is written
            entry.file_size = part.stat().st_size
            with part.open("rb") as content, archive.open(entry, "w") as stored:
                shutil.copyfileobj(content, stored, CHUNK)
            part.unlink()


@contextmanager
def zstd_tar(path: Path) -> Iterator[tarfile.TarFile]:
    """Open a .tar.zst for writing. Its bytes are the same on every machine."""
    # With one worker, compression overlaps with reading and ignores the number of cores.
    compressor = zstandard.ZstdCompressor(LEVEL, threads=1)
    with (
        compressor.stream_writer(path.open("wb")) as stream,
        tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar,
    ):
        yield tar


def _split_into_components(old: Path, payload: Path, info: Path) -> None:
    """Copy the members of a .tar.bz2 package into the two tars of a .conda."""
    with open_bzip2(old) as tar, zstd_tar(payload) as payload_tar, zstd_tar(info) as info_tar:
        for archive, member in tar_generator(tar):
            # A hard link has to follow its target in the same tar.
            place = member.linkname if member.islnk() else member.name
            part = info_tar if place.split("/")[0] == "info" else payload_tar
            part.addfile(member, archive.extractfile(member) if member.isreg() else None)
