"""Write a wheel or a conda package again, with its libraries slimmed and its own hashes renewed."""

import base64
import csv
import io
import json
import posixpath
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from conda_package_streaming.package_streaming import stream_conda_component

from envbuild.build.install.conda_archives import components, join_components, zstd_tar
from envbuild.build.slim.binary import slim_binary
from envbuild.core.files import CHUNK, sha256_of
from envbuild.verify.audit.judge.device import is_served

_LIBRARY = re.compile(r"\.so(\.[\d.]+)?$")
# By name in the package, the file that takes a member's place.
Slimmed = Mapping[str, Path]


def _slim_libraries(
    members: Iterable[tuple[str, IO[bytes]]], capabilities: Sequence[int], scratch: Path
) -> Slimmed:
    """Copy each library into `scratch` and slim it there. Return those that changed."""
    changed: dict[str, Path] = {}
    for name, content in members:
        path = scratch / str(len(changed))  # the next overwrites an unchanged one
        with content, path.open("wb") as copy:
            shutil.copyfileobj(content, copy, CHUNK)
        if slim_binary(path, capabilities, partial(is_served, posixpath.basename(name))):
            changed[name] = path
    return changed


def _renewed_record(text: str, slimmed: Slimmed) -> bytes:
    """Return a wheel's RECORD with the hashes of the slimmed libraries. Their sizes stay."""
    renewed = io.StringIO()
    writer = csv.writer(renewed, lineterminator="\n")
    for row in csv.reader(text.splitlines()):
        if not row:
            continue
        if path := slimmed.get(row[0]):
            digest = base64.urlsafe_b64encode(bytes.fromhex(sha256_of(path))).rstrip(b"=")
            row[1] = f"sha256={digest.decode()}"
        writer.writerow(row)
    return renewed.getvalue().encode()


def slim_wheel(old: Path, new: Path, capabilities: Sequence[int], scratch: Path) -> bool:
    """Write a slim copy of a wheel and return True, unless there is nothing to remove."""
    with zipfile.ZipFile(old) as wheel:
        libraries = ((name, wheel.open(name)) for name in wheel.namelist() if _LIBRARY.search(name))
        slimmed = _slim_libraries(libraries, capabilities, scratch)
        if not slimmed:
            return False
        with zipfile.ZipFile(new, "w") as result:
            for member in wheel.infolist():
                entry = zipfile.ZipInfo(member.filename, member.date_time)
                entry.external_attr = member.external_attr
                entry.file_size = member.file_size
                entry.compress_type = zipfile.ZIP_DEFLATED
                if re.fullmatch(r"[^/]+\.dist-info/RECORD", member.filename):
                    result.writestr(entry, _renewed_record(wheel.read(member).decode(), slimmed))
                    continue
                path = slimmed.get(member.filename)
                source = path.open("rb") if path else wheel.open(member)
                with source, result.open(entry, "w") as target:
                    shutil.copyfileobj(source, target, CHUNK)
    return True


def _members(package: Path, component: str) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yield each member of a .conda's "pkg" or "info" tar, with its content if it is a file."""
    for archive, member in stream_conda_component(package, component=component):
        yield member, archive.extractfile(member) if member.isreg() else None


def _renewed_paths_json(content: IO[bytes], slimmed: Slimmed) -> bytes:
    """Return a conda package's paths.json with the hashes of the slimmed libraries."""
    listing = json.load(content)
    for file in listing["paths"]:
        if path := slimmed.get(file["_path"]):
            file["sha256"] = sha256_of(path)
    return json.dumps(listing, indent=2).encode()


def slim_conda(old: Path, new: Path, capabilities: Sequence[int], scratch: Path) -> bool:
    """Write a slim copy of a .conda and return True, unless there is nothing to remove."""
    libraries = (
        (member.name, content)
        for member, content in _members(old, "pkg")
        if content and _LIBRARY.search(member.name)
    )
    slimmed = _slim_libraries(libraries, capabilities, scratch)
    if not slimmed:
        return False
    for component, part in zip(("pkg", "info"), components(new), strict=True):
        with zstd_tar(part) as tar:
            for member, content in _members(old, component):
                if path := slimmed.get(member.name):
                    with path.open("rb") as library:
                        tar.addfile(member, library)
                elif content and member.name == "info/paths.json":
                    listing = _renewed_paths_json(content, slimmed)
                    member.size = len(listing)
                    member.pax_headers = {}
                    tar.addfile(member, io.BytesIO(listing))
                else:
                    tar.addfile(member, content)
    join_components(new)
    return True
