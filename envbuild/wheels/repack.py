"""Rewrite a built wheel so that it says nothing of when and where it was built."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path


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


def repack(wheel: Path, target: Path, private_paths: Sequence[str]) -> None:
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(target, "w") as packed:
        members = [member for member in source.infolist() if not member.is_dir()]
        names = (member.filename for member in members if member.filename.count("/") == 1)
        record_name = next(name for name in names if name.endswith(".dist-info/RECORD"))
        record = io.StringIO()
        rows = csv.writer(record, lineterminator="\n")
        for member in sorted(members, key=lambda m: (".dist-info/" in m.filename, m.filename)):
            if member.filename == record_name or member.filename.endswith(".pyc"):
                continue
            content = _without(private_paths, source.read(member))
            packed.writestr(
                _entry(member.filename, bool(member.external_attr >> 16 & 0o100)), content
            )
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            rows.writerow([member.filename, f"sha256={digest.decode()}", len(content)])
        rows.writerow([record_name, "", ""])
        packed.writestr(_entry(record_name, executable=False), record.getvalue())
