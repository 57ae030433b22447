"""Write a folder's contents as one plain tar or as its volumes, in constant memory."""

import hashlib
import io
import tarfile
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import Progress, emit
from envbuild.core.files import human_size, locked, remove_tree, replacing, sha256_of
from envbuild.core.report import Output
from envbuild.core.templates import render
from envbuild.ship.bundle.members import BundleContents, Member
from envbuild.ship.bundle.volumes import MOST_VOLUMES, join_script, volume_path, volumes_of

CHUNK = 4 << 20
_HASHES = 2  # the member's and the tar's
END = bytes(2 * tarfile.BLOCKSIZE)


class ChangedFileError(EnvbuildError):
    """A member's bytes on disk are not those that the bundle promises."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            "the file is damaged, or changed while the bundle was written",
            "Run again: a damaged cache entry has been dropped, and is made anew.",
            Location(str(path)),
        )
        self.path = path


def _header(folder: str, member: Member) -> bytes:
    # GNU's format has no limit of 8 GB, and every tar reads it, BusyBox's too.
    entry = tarfile.TarInfo(f"{folder}/{member.name}")
    entry.size, entry.mode = member.size, 0o755 if member.executable else 0o644
    # FAT32 and zip have no dates before 1980, and tar warns of the time 0.
    entry.mtime = 946_684_800
    return entry.tobuf(tarfile.GNU_FORMAT, "utf-8")


def _padding(member: Member) -> bytes:
    return bytes(-member.size % tarfile.BLOCKSIZE)


class _Digest:
    """SHA-256 on another thread, one piece behind the reading and writing."""

    def __init__(self, hasher: Executor) -> None:
        self._hasher = hasher
        self._state = hashlib.sha256()
        self._last: Future[None] | None = None

    def _wait(self) -> None:
        if self._last:
            self._last.result()

    def update(self, piece: bytes | memoryview) -> None:
        self._wait()
        self._last = self._hasher.submit(self._state.update, piece)

    def hexdigest(self) -> str:
        self._wait()
        return self._state.hexdigest()


def _checked_chunks(path: Path, member: Member, hasher: Executor) -> Iterator[bytes]:
    """Damage must be found here, not at the far end of the trip."""
    digest = _Digest(hasher)
    with path.open("rb", buffering=0) as file:
        left = member.size
        while chunk := file.read(min(CHUNK, left)):
            digest.update(chunk)
            yield chunk
            left -= len(chunk)
    if digest.hexdigest() != member.sha256:
        raise ChangedFileError(path)


def _chunks(contents: BundleContents, hasher: Executor) -> Iterator[bytes]:
    for member in contents.members:
        source = member.source
        data = _checked_chunks(source, member, hasher) if isinstance(source, Path) else [source]
        yield from chain([_header(contents.folder, member)], data, [_padding(member)])
    yield END


def tar_size(contents: BundleContents) -> int:
    return len(END) + sum(
        len(_header(contents.folder, member)) + member.size + len(_padding(member))
        for member in contents.members
    )


class _Tar:
    """The tar's bytes, to be taken in pieces of any size."""

    def __init__(self, contents: BundleContents, hasher: Executor) -> None:
        self._name = f"{contents.folder}.tar"
        self._chunks = _chunks(contents, hasher)
        self._hasher = hasher
        self._rest = memoryview(b"")
        self._taken = 0
        self.size = tar_size(contents)

    def copy(self, target: BinaryIO, most: int) -> tuple[int, str]:
        """Write up to `most` bytes, and give their size and hash."""
        digest, written = _Digest(self._hasher), 0
        while written < most:
            if not self._rest:
                if (chunk := next(self._chunks, None)) is None:
                    break
                self._rest = memoryview(chunk)
            piece, self._rest = self._rest[: most - written], self._rest[most - written :]
            digest.update(piece)
            written += target.write(piece)
            if len(piece) > io.DEFAULT_BUFFER_SIZE:
                emit(Progress(self._name, self._taken + written, self.size))
        self._taken += written
        emit(Progress(self._name, self._taken, self.size))
        return written, digest.hexdigest()


def write_tar(contents: BundleContents, out: Path) -> tuple[Output, ...]:
    path = out / f"{contents.folder}.tar"
    with ThreadPoolExecutor(_HASHES) as hasher, replacing(path) as file:
        tar = _Tar(contents, hasher)
        size, sha256 = tar.copy(file, tar.size)
    return (Output(path=str(path), size=size, sha256=sha256),)


def write_volumes(contents: BundleContents, out: Path, most: int) -> tuple[Output, ...]:
    """The tar cut every `most` bytes, and the script that checks and joins the pieces."""
    whole = out / f"{contents.folder}.tar"
    size = tar_size(contents)
    count = -(-size // most)
    if count > MOST_VOLUMES:
        cause = f"{human_size(size)} would make {count} volumes, and the limit is {MOST_VOLUMES}"
        raise InputError(cause, "Give --split a larger size.")
    out.mkdir(parents=True, exist_ok=True)
    # The earlier volumes stay as they are until all of the new ones are written.
    drafts = out / f".{whole.name}.volumes.partial"
    outputs = []
    with locked(out / f".{whole.name}.volumes.writing"), ThreadPoolExecutor(_HASHES) as hasher:
        remove_tree(drafts)
        drafts.mkdir()
        try:
            tar = _Tar(contents, hasher)
            for path in (volume_path(whole, number) for number in range(1, count + 1)):
                with (drafts / path.name).open("wb") as file:
                    written, sha256 = tar.copy(file, most)
                outputs.append(Output(path=str(path), size=written, sha256=sha256))
            outputs.append(_draft_join_script(contents.folder, outputs, drafts, join_script(whole)))
            for stale in volumes_of(whole).values():
                stale.replace(drafts / f"earlier-{stale.name}")  # deleting takes far longer
            for path in (Path(output.path) for output in outputs):
                (drafts / path.name).replace(path)
        finally:
            remove_tree(drafts)
    return tuple(outputs)


def _draft_join_script(folder: str, volumes: list[Output], drafts: Path, path: Path) -> Output:
    draft = drafts / path.name
    size = sum(volume.size for volume in volumes)
    draft.write_bytes(render("bundle/join.sh", folder=folder, volumes=volumes, size=size).encode())
    return Output(path=str(path), size=draft.stat().st_size, sha256=sha256_of(draft))
