"""The checksum beside a published file, which also shows that the file may be replaced."""

from pathlib import Path

from envbuild.core.files import sha256_of, write_whole


def _checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def write_checksum(path: Path, sha256: str) -> None:
    """Write the file's hash in the form that `sha256sum --check` reads."""
    write_whole(_checksum_file(path), f"{sha256}  {path.name}\n")


def matches_checksum(path: Path) -> bool:
    """Return whether the file is still what it was when its checksum was written."""
    try:
        recorded = _checksum_file(path).read_bytes().partition(b" ")[0]
        return recorded == sha256_of(path).encode()
    except OSError:
        return False
