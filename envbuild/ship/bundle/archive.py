"""Write a bundle's contents as one plain tar or as its volumes, in constant memory."""

import hashlib
import io
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import Progress, emit
from envbuild.core.files import human_size, locked, remove_tree, replacing, sha256_of
from envbuild.core.report import Output
from envbuild.core.tars import TarMember, file_member, tar_chunks, tar_size
from envbuild.core.templates import render
from envbuild.ship.bundle.members import BundleContents, Member
from envbuild.ship.bundle.volumes import MOST_VOLUMES, join_script, volume_path, volumes_of

_CHUNK_SIZE = 4 << 20
# One thread hashes the current member, and one the whole tar.
_HASHING_THREADS = 2
# The first of January 2000. FAT32 and zip have no dates before 1980, and tar warns of the time 0.
_MTIME = 946_684_800


class ChangedFileError(EnvbuildError):
    """A member's bytes on disk are not those that the bundle promises."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            "the file is damaged, or changed while the bundle was written",
            "Run again: a damaged cache entry has been dropped, and is made anew.",
            Location(str(path)),
        )
        self.path = path


def write_tar(contents: BundleContents, out: Path) -> tuple[Output, ...]:
    """Write the bundle as one tar in the folder `out`."""
    path = out / f"{contents.folder}.tar"
    with ThreadPoolExecutor(_HASHING_THREADS) as pool, replacing(path) as file:
        tar = _TarStream(contents, pool)
        size, sha256 = tar.copy_to(file, tar.size)
    return (Output(path=str(path), size=size, sha256=sha256),)


def write_volumes(contents: BundleContents, out: Path, volume_size: int) -> tuple[Output, ...]:
    """Write the tar cut into volumes, and the script that checks and joins them."""
    whole = out / f"{contents.folder}.tar"
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        tar = _TarStream(contents, pool)
        count = math.ceil(tar.size / volume_size)
        if count > MOST_VOLUMES:
            size = human_size(tar.size)
            cause = f"{size} would make {count} volumes, and the limit is {MOST_VOLUMES}"
            raise InputError(cause, "Give --split a larger size.")
        out.mkdir(parents=True, exist_ok=True)
        # The earlier volumes stay as they are until all of the new ones are written.
        drafts = out / f".{whole.name}.volumes.partial"
        with locked(out / f".{whole.name}.volumes.writing"):
            remove_tree(drafts)
            drafts.mkdir()
            try:
                volumes = []
                for number in range(1, count + 1):
                    path = volume_path(whole, number)
                    with (drafts / path.name).open("wb") as file:
                        written, sha256 = tar.copy_to(file, volume_size)
                    volumes.append(Output(path=str(path), size=written, sha256=sha256))
                script = _draft_join_script(contents.folder, volumes, drafts, join_script(whole))
                _replace_volumes(whole, drafts, [*volumes, script])
            finally:
                remove_tree(drafts)
    return (*volumes, script)


def _draft_join_script(folder: str, volumes: list[Output], drafts: Path, path: Path) -> Output:
    """Write the join script into `drafts`, and describe it under its final `path`."""
    draft = drafts / path.name
    size = sum(volume.size for volume in volumes)
    draft.write_bytes(render("bundle/join.sh", folder=folder, volumes=volumes, size=size).encode())
    return Output(path=str(path), size=draft.stat().st_size, sha256=sha256_of(draft))


def _replace_volumes(whole: Path, drafts: Path, outputs: list[Output]) -> None:
    """Move the earlier volumes into `drafts`, and the new files out of it to their places."""
    for earlier in volumes_of(whole).values():
        earlier.replace(drafts / f"earlier-{earlier.name}")  # deleting takes far longer
    for output in outputs:
        path = Path(output.path)
        (drafts / path.name).replace(path)


class _TarStream:
    """This gives out the bytes of a bundle's tar, in parts of any size."""

    def __init__(self, contents: BundleContents, pool: Executor) -> None:
        members = [_tar_member(contents.folder, member, pool) for member in contents.members]
        self.size = tar_size(members)
        self._name = f"{contents.folder}.tar"
        self._chunks = tar_chunks(members)
        self._pool = pool
        # What is left of a chunk that did not fit into the previous part.
        self._pending = memoryview(b"")
        self._position = 0

    def copy_to(self, target: BinaryIO, limit: int) -> tuple[int, str]:
        """Write the next `limit` bytes, or all that are left, and return their size and hash."""
        digest = _BackgroundDigest(self._pool)
        written = 0
        while written < limit:
            if not self._pending:
                chunk = next(self._chunks, None)
                if chunk is None:
                    break
                self._pending = memoryview(chunk)
            piece = self._pending[: limit - written]
            self._pending = self._pending[len(piece) :]
            digest.update(piece)
            written += target.write(piece)
            if len(piece) > io.DEFAULT_BUFFER_SIZE:  # headers and small files are not worth it
                emit(Progress(self._name, self._position + written, self.size))
        self._position += written
        emit(Progress(self._name, self._position, self.size))
        return written, digest.hexdigest()


def _tar_member(folder: str, member: Member, pool: Executor) -> TarMember:
    chunks: Iterable[bytes]
    if isinstance(member.source, Path):
        chunks = _read_and_check(member.source, member, pool)
    else:
        chunks = [member.source]
    mode = 0o755 if member.executable else 0o644
    return file_member(f"{folder}/{member.name}", member.size, chunks, mode=mode, mtime=_MTIME)


def _read_and_check(path: Path, member: Member, pool: Executor) -> Iterator[bytes]:
    """Yield a file's content, and check its hash. Damage must show here, not on the target."""
    digest = _BackgroundDigest(pool)
    with path.open("rb", buffering=0) as file:
        remaining = member.size
        while chunk := file.read(min(_CHUNK_SIZE, remaining)):
            digest.update(chunk)
            yield chunk
            remaining -= len(chunk)
    if digest.hexdigest() != member.sha256:
        raise ChangedFileError(path)


class _BackgroundDigest:
    """This computes SHA-256 on another thread, one chunk behind the reading and writing."""

    def __init__(self, pool: Executor) -> None:
        self._pool = pool
        self._sha256 = hashlib.sha256()
        self._last_update: Future[None] | None = None

    def update(self, chunk: bytes | memoryview) -> None:
        self._wait()
        self._last_update = self._pool.submit(self._sha256.update, chunk)

    def hexdigest(self) -> str:
        self._wait()
        return self._sha256.hexdigest()

    def _wait(self) -> None:
        if self._last_update:
            self._last_update.result()
