"""The files of a bundle before it is written."""

import hashlib
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.files import sha256_of
from envbuild.lock.model import File
from envbuild.ship.bundle.manifest import (
    MANIFEST,
    SUMS,
    Manifest,
    dump_manifest,
    dump_sums,
    seal_of,
)


@dataclass(frozen=True)
class Member:
    """A member is one file of a bundle. Its content is on disk or in memory."""

    name: str
    size: int
    sha256: str
    source: Path | bytes
    executable: bool = False


@dataclass(frozen=True)
class BundleContents:
    """A bundle to write. SHA256SUMS and the manifest lead, so readers meet them first."""

    folder: str
    manifest: Manifest
    members: tuple[Member, ...]


def text_member(name: str, content: str | bytes, *, executable: bool = False) -> Member:
    """Return a member whose content is in memory."""
    data = content.encode() if isinstance(content, str) else content
    return Member(name, len(data), hashlib.sha256(data).hexdigest(), data, executable)


def locked_member(folder: str, file: File, path: Path) -> Member:
    """Return a member for a package, whose size and hash the lock gives."""
    return Member(f"{folder}/{file.file}", file.size, file.sha256, path)


def disk_member(name: str, path: Path) -> Member:
    """Return a member for a file that no lock describes, and so has to be hashed."""
    status = path.stat()
    executable = bool(status.st_mode & stat.S_IXUSR)
    return Member(name, status.st_size, sha256_of(path), path, executable)


def seal(members: Iterable[Member]) -> str:
    return seal_of({member.name: member.sha256 for member in members})


def describe(folder: str, manifest: Manifest, members: Iterable[Member]) -> BundleContents:
    """Sort the members, and put the manifest and SHA256SUMS before them."""
    ordered = sorted(members, key=lambda member: member.name)
    manifest = manifest.model_copy(update={"seal": seal(ordered)})
    listed = [text_member(MANIFEST, dump_manifest(manifest)), *ordered]
    sums = text_member(SUMS, dump_sums({member.name: member.sha256 for member in listed}))
    return BundleContents(folder, manifest, (sums, *listed))
