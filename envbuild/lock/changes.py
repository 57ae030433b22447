"""Compare two locks: which packages were added, removed and moved."""

from typing import Literal, NamedTuple

from envbuild.core.files import key_of
from envbuild.core.report import Record
from envbuild.lock.model import File, Lock, Source

Kind = Literal["conda", "wheel", "source", "asset", "debian", "toolchain"]
_SHORT_HASH = 10


class Change(Record):
    """One package that differs between two locks. A side that lacks it is None."""

    name: str
    kind: Kind
    old: str | None
    new: str | None

    def __str__(self) -> str:
        name = self.name if self.kind in ("wheel", "source") else f"{self.name} ({self.kind})"
        if self.old is None:
            return f"added {name} {self.new}"
        if self.new is None:
            return f"removed {name} {self.old}"
        return f"moved {name} {self.old} -> {self.new}"


class _Pin(NamedTuple):
    version: str
    # The file's name, which tells two builds of one version apart.
    file: str = ""
    sha256: str = ""


def source_version(source: Source) -> str:
    """Return what identifies a source for a person: its version, its commit or its hash."""
    if source.sdist:
        return source.sdist.version
    if source.commit:
        return source.version or source.commit[:_SHORT_HASH]
    if source.download:
        has_version = source.download.version != "0"
        return source.download.version if has_version else source.download.sha256[:_SHORT_HASH]
    return source.version or ("on disk" if source.kind == "path" else source.kind)


def package_versions(lock: Lock) -> dict[str, str]:
    """Return the version of each conda package, wheel and source, sorted by name."""
    versions = {file.name: file.version for file in (*lock.conda, *lock.wheels)}
    versions |= {source.name: source_version(source) for source in lock.sources}
    return dict(sorted(versions.items()))


def _pins(lock: Lock) -> dict[tuple[Kind, str], _Pin]:
    toolchain = lock.toolchain
    files: dict[Kind, tuple[File, ...]] = {
        "conda": lock.conda,
        "wheel": lock.wheels,
        "debian": (*lock.base, *lock.apt),
        "toolchain": (*toolchain.conda, *toolchain.debian, *toolchain.wheels, *lock.dev.headers),
    }
    if lock.cross:
        files["debian"] += (lock.cross.qemu,)
    pins = {}
    for kind, packages in files.items():
        for package in packages:
            pins[kind, package.name] = _Pin(package.version, package.file, package.sha256)
    for source in lock.sources:
        file = source.sdist or source.download
        digest = file.sha256 if file else source.commit or ""
        pins["source", source.name] = _Pin(source_version(source), sha256=digest)
    for asset in lock.assets:
        digest = asset.commit or key_of([file.sha256 for file in asset.files])
        pins["asset", asset.name] = _Pin(digest[:_SHORT_HASH])
    return pins


def _told_apart(old: _Pin, new: _Pin) -> tuple[str, str]:
    """Return the first of the versions, the files' names and the hashes that differs."""
    if old.version != new.version:
        return old.version, new.version
    if old.file != new.file:
        return old.file, new.file
    return old.sha256[:_SHORT_HASH], new.sha256[:_SHORT_HASH]


def changes_between(old_lock: Lock, new_lock: Lock) -> list[Change]:
    """List the packages that differ, with those that Python imports first."""
    old, new = _pins(old_lock), _pins(new_lock)
    changes = []
    for kind, name in old.keys() | new.keys():
        before, after = old.get((kind, name)), new.get((kind, name))
        if before == after:
            continue
        shown = (before.version if before else None, after.version if after else None)
        if before and after:
            shown = _told_apart(before, after)
        changes.append(Change(name=name, kind=kind, old=shown[0], new=shown[1]))
    order = ("wheel", "source", "conda", "asset", "debian", "toolchain")
    return sorted(changes, key=lambda change: (order.index(change.kind), change.name))
