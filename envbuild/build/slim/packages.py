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


def _slimmed(
    members: Iterable[tuple[str, IO[bytes]]], capabilities: Sequence[int], scratch: Path
) -> Slimmed:
    changed: dict[str, Path] = {}
    for name, content in members:
        with content, (path := scratch / str(len(changed))).open("wb") as copy:
            shutil.copyfileobj(content, copy, CHUNK)
        if slim_binary(path, capabilities, partial(is_served, posixpath.basename(name))):
            changed[name] = path
    return changed


def _record(text: str, slimmed: Slimmed) -> bytes:
    writer = csv.writer(renewed := io.StringIO(), lineterminator="\n")
    for row in filter(None, csv.reader(text.splitlines())):
        if path := slimmed.get(row[0]):
            digest = base64.urlsafe_b64encode(bytes.fromhex(sha256_of(path))).rstrip(b"=")
            row[1] = f"sha256={digest.decode()}"
        writer.writerow(row)
    return renewed.getvalue().encode()


def slim_wheel(old: Path, new: Path, capabilities: Sequence[int], scratch: Path) -> bool:
    """Whether it had anything to remove. If not, nothing is written."""
    with zipfile.ZipFile(old) as wheel:
        libraries = ((name, wheel.open(name)) for name in filter(_LIBRARY.search, wheel.namelist()))
        if not (slimmed := _slimmed(libraries, capabilities, scratch)):
            return False
        with zipfile.ZipFile(new, "w") as result:
            for member in wheel.infolist():
                entry = zipfile.ZipInfo(member.filename, member.date_time)
                entry.external_attr, entry.file_size = member.external_attr, member.file_size
                entry.compress_type = zipfile.ZIP_DEFLATED
                if re.fullmatch(r"[^/]+\.dist-info/RECORD", member.filename):
                    result.writestr(entry, _record(wheel.read(member).decode(), slimmed))
                    continue
                path = slimmed.get(member.filename)
                source = path.open("rb") if path else wheel.open(member)
                with source, result.open(entry, "w") as target:
                    shutil.copyfileobj(source, target, CHUNK)
    return True


def _members(package: Path, component: str) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    for archive, member in stream_conda_component(package, component=component):
        yield member, archive.extractfile(member) if member.isreg() else None


def _paths_json(content: IO[bytes], slimmed: Slimmed) -> bytes:
    listing = json.load(content)
    for file in listing["paths"]:
        if path := slimmed.get(file["_path"]):
            file["sha256"] = sha256_of(path)
    return json.dumps(listing, indent=2).encode()


def slim_conda(old: Path, new: Path, capabilities: Sequence[int], scratch: Path) -> bool:
    """As `slim_wheel`, for a .conda file."""
    files = ((member.name, content) for member, content in _members(old, "pkg") if content)
    libraries = (file for file in files if _LIBRARY.search(file[0]))
    if not (slimmed := _slimmed(libraries, capabilities, scratch)):
        return False
    for component, part in zip(("pkg", "info"), components(new), strict=True):
        with zstd_tar(part) as tar:
            for member, content in _members(old, component):
                if path := slimmed.get(member.name):
                    with path.open("rb") as library:
                        tar.addfile(member, library)
                elif content and member.name == "info/paths.json":
                    member.size = len(listing := _paths_json(content, slimmed))
                    member.pax_headers = {}
                    tar.addfile(member, io.BytesIO(listing))
                else:
                    tar.addfile(member, content)
    join_components(new)
    return True
