"""Rewrite a compiled wheel's metadata, so that it names its torch and requires the guard."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.build.wheels.repack import WheelMember, read_wheel, write_wheel
from envbuild.core.files import sha256_of
from envbuild.lock.model import File
from envbuild.ship.bundle.compiled.guard import TorchGuard

_REQUIRED_NAME = re.compile(r"(?i)Requires-Dist:\s*([\w.-]+)")
# The NAME-VERSION with which a wheel's .dist-info and .data folders begin.
_NAME_AND_VERSION = re.compile(r"^[^/]+(?=\.(dist-info|data)/)")


def tie_wheel(wheel: File, path: Path, guard: TorchGuard, folder: Path) -> File:
    """Write the rewritten wheel into `folder`. Its code stays the same, byte for byte.

    The new local version holds the old file's hash. Without it, pip would keep an installed
    wheel of the same release, although that was compiled from other code or for another torch.
    """
    separator = "." if "+" in wheel.version else "+"
    version = f"{wheel.version}{separator}{guard.needs.label}.h{wheel.sha256[:8]}"
    name, _, tags = wheel.file.split("-", 2)
    members = {}
    for member_path, member in read_wheel(path).items():
        if re.fullmatch(r"[^/]+\.dist-info/METADATA", member_path):
            member = WheelMember(_tied_metadata(member.content, version, guard))
        members[_NAME_AND_VERSION.sub(f"{name}-{version}", member_path)] = member
    target = folder / f"{name}-{version}-{tags}"
    write_wheel(members, target, private_paths=())
    return File(
        name=wheel.name,
        version=version,
        file=target.name,
        size=target.stat().st_size,
        sha256=sha256_of(target),
    )


def _tied_metadata(content: bytes, version: str, guard: TorchGuard) -> bytes:
    """Put the guard in the place of torch, which leaves pip no reason to replace torch."""
    text = content.decode(errors="surrogateescape").replace("\r\n", "\n")
    headers, blank_line, description = text.partition("\n\n")
    lines = []
    for line in headers.split("\n"):
        required = _REQUIRED_NAME.match(line)
        if line.lower().startswith("version:"):
            lines += [f"Version: {version}", f"Requires-Dist: {guard.requirement}"]
        elif not (required and canonicalize_name(required[1]) == "torch"):
            lines.append(line)
    return ("\n".join(lines) + blank_line + description).encode(errors="surrogateescape")
