"""Read a bundle in any of its forms: a folder, a tar or volumes."""

import hashlib
import io
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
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
from envbuild.ship.bundle.volumes import Joined, listed_volumes, volume_path, volumes_of, whole_of

LARGEST_LIST = 64 << 20
_NAME_A_BUNDLE = "Name a bundle's tar, one of its volumes, or its unpacked folder."


class Bundle(ABC):
    """Its list and its manifest are checked against each other before either is given out."""

    def __init__(self, path: Path) -> None:
        self.where = Location(str(path))

    @abstractmethod
    def open(self, name: str) -> IO[bytes] | None:
        """The file at this path inside the bundle."""

    def damage(self, cause: str) -> EnvbuildError:
        return EnvbuildError(cause, COPY_AGAIN, self.where)

    @property
    def sums(self) -> dict[str, str]:
        return self._description[0]

    @property
    def manifest(self) -> Manifest:
        return self._description[1]

    def resulting_sums(self) -> dict[str, str]:
        """The files that the target has once this has arrived, and has been applied if a delta."""
        if self.manifest.kind != "delta":
            return self.sums
        return parse_sums(self._listed(f"{CHANGED}/{SUMS}", self.sums), self.where)

    @cached_property
    def _description(self) -> tuple[dict[str, str], Manifest]:
        content = self._read(SUMS)
        if content is None and self._read(MANIFEST) is not None:
            raise self.damage(f"{SUMS} is missing")
        if content is None or (self._read(MANIFEST) is None and MANIFEST.encode() not in content):
            raise InputError("this is not an envbuild bundle", _NAME_A_BUNDLE, self.where)
        sums = parse_sums(content, self.where)
        if MANIFEST not in sums:
            raise self.damage(f"{SUMS} is damaged")
        manifest = parse_manifest(self._listed(MANIFEST, sums), self.where)
        if manifest.seal != seal_of(sums):
            raise self.damage(f"{SUMS} is damaged")
        return sums, manifest

    def _listed(self, name: str, sums: dict[str, str]) -> bytes:
        content = self._read(name)
        if content is None:
            raise self.damage(f"{name} is missing")
        if hashlib.sha256(content).hexdigest() != sums.get(name):
            raise self.damage(f"{name} is damaged, or its line in {SUMS} is")
        return content

    def _read(self, name: str) -> bytes | None:
        if (file := self.open(name)) is None:
            return None
        with file:
            if file.seek(0, io.SEEK_END) > LARGEST_LIST:
                cause = f"{name} is larger than the limit of {LARGEST_LIST >> 20} MiB"
                raise InputError(cause, _NAME_A_BUNDLE, self.where)
            file.seek(0)
            return file.read()


class BundleFolder(Bundle):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def open(self, name: str) -> IO[bytes] | None:
        path = self.path / name
        return path.open("rb") if path.is_file() else None


class Tar(Bundle):
    """Only plain files under one folder are accepted, so that unpacking is safe with any tar."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        super().__init__(path)
        self._file = file
        self.members: dict[str, tarfile.TarInfo] = {}
        try:
            self._archive = tarfile.TarFile(fileobj=file, encoding="utf-8")
        except tarfile.TarError:
            file.seek(0)
            if SUMS.encode() in (start := file.read(1024)) or b"ustar" in start:
                raise self.damage("the tar is damaged or cut short at its very start") from None
            raise InputError("this is not a plain tar", _NAME_A_BUNDLE, self.where) from None
        self._index()

    def open(self, name: str) -> IO[bytes] | None:
        return self._archive.extractfile(self.members[name]) if name in self.members else None

    def _index(self) -> None:
        tops, last, end = set(), "its start", 0
        size = self._file.seek(0, io.SEEK_END)
        try:
            for member in self._archive:
                top, _, name = member.name.removeprefix("./").partition("/")
                tops.add(top)
                if not member.isdir():
                    fits = member.isreg() and is_member_name(f"{top}/{name}") and len(tops) == 1
                    if not fits or name in self.members:
                        cause = f"no bundle holds an entry like {member.name!r}"
                        raise InputError(cause, _NAME_A_BUNDLE, self.where)
                    self.members[name], last = member, name
                end = member.offset_data + member.size
                if end > size:
                    raise self.damage(f"the tar is cut short in {last}: its end is missing")
                if self._holds_anything(end, -end % tarfile.BLOCKSIZE):
                    raise self.damage(f"the tar is damaged after {last}")
        except tarfile.TarError:
            pass  # told below: what follows the last good member is not a tar's end
        if size - end < 2 * tarfile.BLOCKSIZE:
            raise self.damage(f"the tar is cut short after {last}: its end is missing")
        if self._holds_anything(end, CHUNK):
            raise self.damage(f"the tar is damaged after {last}")

    def _holds_anything(self, start: int, count: int) -> bool:
        position = self._file.tell()
        self._file.seek(start)
        found = any(self._file.read(count))
        self._file.seek(position)
        return found


def volumes_at(path: Path) -> list[Path]:
    """All volumes of the set that `path` names; none when it is a folder or a whole tar."""
    whole = whole_of(path)
    if path == whole and path.exists():
        return []
    present, listed = volumes_of(whole), listed_volumes(whole)
    if not present and not listed:
        raise InputError("there is no such file or folder", _NAME_A_BUNDLE, Location(str(path)))
    volumes = [volume_path(whole, number) for number in range(1, max(listed or present) + 1)]
    if missing := [volume.name for volume in volumes if not volume.is_file()]:
        raise EnvbuildError(
            f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing",
            "Put all of the volumes in one folder.",
            Location(str(whole.parent)),
        )
    return volumes


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    if path.is_dir():
        yield BundleFolder(path)
        return
    with io.BufferedReader(Joined(volumes_at(path) or [path])) as file:
        yield Tar(path, file)
