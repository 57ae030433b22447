"""Read a bundle in any of its forms: a folder, a tar or volumes."""

import hashlib
import io
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.files import CHUNK
from envbuild.ship.bundle.manifest import (
    CHANGED,
    COPY_AGAIN,
    MANIFEST,
    SUMS,
    Manifest,
    is_member_name,
    parse_manifest,
    parse_sums,
    seal_of,
)
from envbuild.ship.bundle.volumes import (
    JoinedFiles,
    listed_volumes,
    volume_path,
    volumes_of,
    whole_of,
)

# The limit for SHA256SUMS and the manifest, which are read into memory.
_MAX_LIST_SIZE = 64 << 20
_NAME_A_BUNDLE = "Name a bundle's tar, one of its volumes, or its unpacked folder."


class Bundle(ABC):
    """An open bundle. SHA256SUMS and the manifest are checked before they are given out."""

    def __init__(self, path: Path) -> None:
        self.where = Location(str(path))

    @abstractmethod
    def open(self, name: str) -> IO[bytes] | None:
        """Open the file at this path inside the bundle, or return None if there is none."""

    def damage_error(self, cause: str) -> EnvbuildError:
        return EnvbuildError(cause, COPY_AGAIN, self.where)

    @property
    def sums(self) -> dict[str, str]:
        return self._sums_and_manifest[0]

    @property
    def manifest(self) -> Manifest:
        return self._sums_and_manifest[1]

    def resulting_sums(self) -> dict[str, str]:
        """Return the hashes of the bundle that the target ends up with, once a delta is applied."""
        if self.manifest.kind != "delta":
            return self.sums
        return parse_sums(self._read_checked(f"{CHANGED}/{SUMS}", self.sums), self.where)

    @cached_property
    def _sums_and_manifest(self) -> tuple[dict[str, str], Manifest]:
        """Read SHA256SUMS and the manifest, and check each against the other."""
        content = self._read(SUMS)
        if content is None and self._read(MANIFEST) is not None:
            raise self.damage_error(f"{SUMS} is missing")
        if content is None or (self._read(MANIFEST) is None and MANIFEST.encode() not in content):
            raise InputError("this is not an envbuild bundle", _NAME_A_BUNDLE, self.where)
        sums = parse_sums(content, self.where)
        if MANIFEST not in sums:
            raise self.damage_error(f"{SUMS} is damaged")
        manifest = parse_manifest(self._read_checked(MANIFEST, sums), self.where)
        if manifest.seal != seal_of(sums):
            raise self.damage_error(f"{SUMS} is damaged")
        return sums, manifest

    def _read_checked(self, name: str, sums: dict[str, str]) -> bytes:
        """Read a small file that must exist and have the hash that `sums` gives."""
        content = self._read(name)
        if content is None:
            raise self.damage_error(f"{name} is missing")
        if hashlib.sha256(content).hexdigest() != sums.get(name):
            raise self.damage_error(f"{name} is damaged, or its line in {SUMS} is")
        return content

    def _read(self, name: str) -> bytes | None:
        """Read a small file, or return None if there is none."""
        file = self.open(name)
        if file is None:
            return None
        with file:
            if file.seek(0, io.SEEK_END) > _MAX_LIST_SIZE:
                cause = f"{name} is larger than the limit of {_MAX_LIST_SIZE >> 20} MiB"
                raise InputError(cause, _NAME_A_BUNDLE, self.where)
            file.seek(0)
            return file.read()


class BundleFolder(Bundle):
    """A bundle that has been unpacked."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def open(self, name: str) -> IO[bytes] | None:
        path = self.path / name
        return path.open("rb") if path.is_file() else None


class BundleTar(Bundle):
    """A bundle as a tar, whole or joined from its volumes.

    Only plain files under one folder are accepted, so that unpacking is safe with any tar.
    """

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        super().__init__(path)
        self._file = file
        self.members: dict[str, tarfile.TarInfo] = {}
        try:
            self._archive = tarfile.TarFile(fileobj=file, encoding="utf-8")
        except tarfile.TarError:
            file.seek(0)
            start = file.read(1024)
            if SUMS.encode() in start or b"ustar" in start:
                raise self.damage_error(
                    "the tar is damaged or cut short at its very start"
                ) from None
            raise InputError("this is not a plain tar", _NAME_A_BUNDLE, self.where) from None
        self._read_headers()

    def open(self, name: str) -> IO[bytes] | None:
        if name not in self.members:
            return None
        return self._archive.extractfile(self.members[name])

    def _read_headers(self) -> None:
        """Fill `members`, and raise an error that says where the tar is damaged or cut short."""
        tar_size = self._file.seek(0, io.SEEK_END)
        top_folders = set()
        last_name = "its start"
        # The offset after the last member that could be read.
        end = 0
        # tarfile stops at a bad header, silently or not. The checks after the loop catch both.
        with suppress(tarfile.TarError):
            for member in self._archive:
                top_folder, _, name = member.name.removeprefix("./").partition("/")
                top_folders.add(top_folder)
                if not member.isdir():
                    is_plain_file = member.isreg() and is_member_name(f"{top_folder}/{name}")
                    if not is_plain_file or len(top_folders) > 1 or name in self.members:
                        cause = f"no bundle holds an entry like {member.name!r}"
                        raise InputError(cause, _NAME_A_BUNDLE, self.where)
                    self.members[name] = member
                    last_name = name
                end = member.offset_data + member.size
                if end > tar_size:
                    cause = f"the tar is cut short in {last_name}: its end is missing"
                    raise self.damage_error(cause)
                padding = -end % tarfile.BLOCKSIZE
                if not self._is_all_zeros(end, padding):
                    raise self.damage_error(f"the tar is damaged after {last_name}")
        # A tar ends with at least two blocks of zeros.
        if tar_size - end < 2 * tarfile.BLOCKSIZE:
            raise self.damage_error(f"the tar is cut short after {last_name}: its end is missing")
        if not self._is_all_zeros(end, CHUNK):
            raise self.damage_error(f"the tar is damaged after {last_name}")

    def _is_all_zeros(self, start: int, count: int) -> bool:
        """Return whether these bytes are zeros, and leave the file where tarfile expects it."""
        position = self._file.tell()
        self._file.seek(start)
        content = self._file.read(count)
        self._file.seek(position)
        return not any(content)


def volumes_at(path: Path) -> list[Path]:
    """Return all volumes of the set that `path` names, or none if it is a folder or a whole tar."""
    whole = whole_of(path)
    if path == whole and path.exists():
        return []
    numbers = list(listed_volumes(whole)) or list(volumes_of(whole))
    if not numbers:
        raise InputError("there is no such file or folder", _NAME_A_BUNDLE, Location(str(path)))
    volumes = [volume_path(whole, number) for number in range(1, max(numbers) + 1)]
    missing = [volume.name for volume in volumes if not volume.is_file()]
    if missing:
        raise EnvbuildError(
            f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing",
            "Put all of the volumes in one folder.",
            Location(str(whole.parent)),
        )
    return volumes


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Open a bundle, given its folder, its tar, one of its volumes or its join script."""
    if path.is_dir():
        yield BundleFolder(path)
        return
    with io.BufferedReader(JoinedFiles(volumes_at(path) or [path])) as file:
        yield BundleTar(path, file)
