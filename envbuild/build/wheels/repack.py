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


class WheelMember(NamedTuple):
    content: bytes
    executable: bool = False


Members = dict[str, WheelMember]


def _entry(name: str, executable: bool) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (0o100755 if executable else 0o100644) << 16
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _without(paths: Sequence[str], content: bytes) -> bytes:
    """Blank out run paths and the like, keeping the length so that a binary stays whole."""
    for path in (path.encode() for path in sorted(paths, key=len, reverse=True)):
        content = content.replace(path, b"/".ljust(len(path), b"_"))
    return content


def read_wheel(wheel: Path) -> Members:
    with zipfile.ZipFile(wheel) as archive:
        return {
            one.filename: WheelMember(archive.read(one), bool(one.external_attr >> 16 & 0o100))
            for one in archive.infolist()
            if not (one.is_dir() or one.filename.endswith(".pyc"))
        }


def with_run_paths(members: Members) -> Members:
    """Fill in each binary's run path, once its place in the wheel is final."""
    return {
        name: member._replace(content=fill_run_path(name, member.content))
        for name, member in members.items()
    }


def renamed(members: Members, name: str) -> Members:
    """For a setup.py with no name. All of those would be one package, UNKNOWN."""
    start = re.compile(r"(?i)^unknown(?=-[^/]+\.(dist-info|data)/)")
    result = {start.sub(name.replace("-", "_"), path): one for path, one in members.items()}
    metadata = next(path for path in result if re.fullmatch(r"[^/]+\.dist-info/METADATA", path))
    text = re.sub(rb"(?m)^Name: .*", f"Name: {name}".encode(), result[metadata].content, count=1)
    return result | {metadata: WheelMember(text)}


def write_wheel(members: Members, target: Path, private_paths: Sequence[str]) -> None:
    record_name = next(name for name in members if re.fullmatch(r"[^/]+\.dist-info/RECORD", name))
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    target.unlink(missing_ok=True)  # the build may have left a link to a user's file here
    with zipfile.ZipFile(target, "w") as packed:
        for name in sorted(members.keys() - {record_name}, key=lambda n: (".dist-info/" in n, n)):
            content = _without(private_paths, members[name].content)
            packed.writestr(_entry(name, members[name].executable), content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", len(content)])
        rows.writerow([record_name, "", ""])
        packed.writestr(_entry(record_name, executable=False), record.getvalue())
