"""The files of a bundle before it is written."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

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
    name: str
    size: int
    sha256: str
    source: Path | bytes
    executable: bool = False


@dataclass(frozen=True)
class BundleContents:
    """A folder to write: SHA256SUMS and the manifest lead, so that readers meet them first."""

    folder: str
    manifest: Manifest
    members: tuple[Member, ...]


def text_member(name: str, content: str | bytes, *, executable: bool = False) -> Member:
    data = content.encode() if isinstance(content, str) else content
    return Member(name, len(data), hashlib.sha256(data).hexdigest(), data, executable)


def seal(members: Iterable[Member]) -> str:
    return seal_of({member.name: member.sha256 for member in members})


def describe(folder: str, manifest: Manifest, members: Iterable[Member]) -> BundleContents:
    """Add the manifest and SHA256SUMS to `members`."""
    ordered = sorted(members, key=lambda member: member.name)
    manifest = manifest.model_copy(update={"seal": seal(ordered)})
    listed = [text_member(MANIFEST, dump_manifest(manifest)), *ordered]
    sums = text_member(SUMS, dump_sums({member.name: member.sha256 for member in listed}))
    return BundleContents(folder, manifest, (sums, *listed))
