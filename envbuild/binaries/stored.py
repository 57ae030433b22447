"""Keep a listing in the cache: facts as JSON, and symbol names in a file that is read on demand."""

import json
import mmap
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from envbuild.binaries.binary import Binary
from envbuild.binaries.fatbin import DeviceCode
from envbuild.binaries.listing import FileListing
from envbuild.core.files import key_of
from envbuild.core.resources import code_digest
from envbuild.store.cache import Cache


def _key(sha256: str) -> str:
    """Return an archive's key. It follows this package's code, which may find other facts."""
    return key_of("listing", code_digest("binaries"), sha256)


def is_stored(cache: Cache, sha256: str) -> bool:
    return cache.has("audit", _key(sha256))


def stored_listing(cache: Cache, sha256: str, read: Callable[[], FileListing]) -> FileListing:
    """Return the listing of the archive with this hash. `read` is called only the first time."""
    entry = cache.entry("audit", _key(sha256), lambda folder: _save(read(), folder))
    return _load(entry)


def _save(listing: FileListing, folder: Path) -> None:
    with (folder / "names").open("wb") as names:
        names.write(b"\0")  # an empty file cannot be mapped
        binaries = {path: _encode(binary, names) for path, binary in listing.binaries.items()}
    (folder / "facts.json").write_text(json.dumps({**vars(listing), "binaries": binaries}))


def _load(folder: Path) -> FileListing:
    facts = json.loads((folder / "facts.json").read_bytes())
    names = memoryview(b"")
    if facts["binaries"]:
        with (folder / "names").open("rb") as file:
            names = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    binaries = {path: _decode(fields, names) for path, fields in facts["binaries"].items()}
    return FileListing(**{**facts, "binaries": binaries})


def _encode(binary: Binary, names: IO[bytes]) -> dict[str, Any]:
    """Return a binary's fields for JSON. Its symbols go to `names`, and leave their offsets."""
    fields = dict(vars(binary))
    for name in ("imports", "exports"):
        start = names.tell()
        names.write(fields[name])
        fields[name] = (start, names.tell())
    fields["fatbins"] = []
    for fatbin, count in binary.fatbins.items():
        fields["fatbins"].append((sorted(fatbin, key=str), count))
    return fields


def _decode(fields: dict[str, Any], names: memoryview) -> Binary:
    """Undo `_encode`."""
    for name in ("imports", "exports"):
        start, end = fields[name]
        fields[name] = names[start:end]
    for name in ("needed", "rpath", "runpath", "versions_defined"):
        fields[name] = tuple(fields[name])
    fields["versions_needed"] = {
        library: tuple(versions) for library, versions in fields["versions_needed"].items()
    }
    fatbins = {}
    for codes, count in fields["fatbins"]:
        fatbins[frozenset(DeviceCode(*code) for code in codes)] = count
    return Binary(**{**fields, "fatbins": fatbins})
