"""Rewrite a built wheel so that it says nothing of when and where it was built."""

import base64
import csv
import hashlib
import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.build.toolchain.run_path import fill_run_path

_UNKNOWN_FOLDER = re.compile(r"(?i)^unknown(?=-[^/]+\.(dist-info|data)/)")


class WheelMember(NamedTuple):
    """One file of a wheel."""

    content: bytes
    executable: bool = False


# By path in the wheel.
Members = dict[str, WheelMember]


def is_executable(entry: zipfile.ZipInfo) -> bool:
    """Return whether a zip's entry has the owner's executable bit."""
    mode = entry.external_attr >> 16
    return bool(mode & 0o100)


def read_wheel(wheel: Path) -> Members:
    """Read a wheel's files, less any bytecode."""
    members = {}
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            if not (entry.is_dir() or entry.filename.endswith(".pyc")):
                members[entry.filename] = WheelMember(archive.read(entry), is_executable(entry))
    return members


def with_run_paths(members: Members) -> Members:
    """Fill in each binary's run path, once its place in the wheel is final."""
    return {
        name: member._replace(content=fill_run_path(name, member.content))
        for name, member in members.items()
    }


def with_name(members: Members, name: str) -> Members:
    """Name the wheel of a setup.py that gives no name. All such would be one package, UNKNOWN."""
    escaped = name.replace("-", "_")
    renamed = {_UNKNOWN_FOLDER.sub(escaped, path): member for path, member in members.items()}
    metadata = _dist_info_file(renamed, "METADATA")
    name_line = f"Name: {name}".encode()
    content = re.sub(rb"(?m)^Name: .*", name_line, renamed[metadata].content, count=1)
    return renamed | {metadata: WheelMember(content)}


def write_wheel(members: Members, target: Path, private_paths: Sequence[str]) -> None:
    """Write a wheel in a fixed order, with a new RECORD, and with `private_paths` blanked out."""
    record_name = _dist_info_file(members, "RECORD")
    names = sorted(members.keys() - {record_name}, key=lambda name: (".dist-info/" in name, name))
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    target.unlink(missing_ok=True)  # the build may have left a link to a user's file here
    with zipfile.ZipFile(target, "w") as archive:
        for name in names:
            content = _blank_out(private_paths, members[name].content)
            archive.writestr(_zip_entry(name, executable=members[name].executable), content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", len(content)])
        rows.writerow([record_name, "", ""])
        archive.writestr(_zip_entry(record_name, executable=False), record.getvalue())


def _dist_info_file(members: Members, file: str) -> str:
    """Return the path of a file in the wheel's own .dist-info, not in a vendored package's."""
    return next(name for name in members if re.fullmatch(rf"[^/]+\.dist-info/{file}", name))


def _zip_entry(name: str, *, executable: bool) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980, whenever it is written
    entry.external_attr = (0o100755 if executable else 0o100644) << 16
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _blank_out(paths: Sequence[str], content: bytes) -> bytes:
    """Overwrite these paths, keeping their length so that a binary stays whole."""
    for path in sorted(paths, key=len, reverse=True):
        encoded = path.encode()
        content = content.replace(encoded, b"/".ljust(len(encoded), b"_"))
    return content
