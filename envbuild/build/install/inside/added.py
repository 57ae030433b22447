"""Find the packages that a user has installed with pip or setup.py."""

from __future__ import annotations

import json
import re
import shlex
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_RECORD = re.compile(
    r"(?P<name>[^-]+)(?:-(?P<version>[^-]+))?.*\.(?:dist-info|egg-info|egg)"
    r"|(?P<linked>.+)\.egg-link"
)


class Added(NamedTuple):
    """An installed Python package."""

    name: str
    version: str
    # The folder of an editable install; empty for any other.
    editable: str

    @property
    def requirement(self) -> str:
        """Return the package as pip's command line takes it."""
        if self.editable:
            return f"-e {shlex.quote(self.editable)}"
        return shlex.quote(f"{self.name}=={self.version}" if self.version else self.name)


def _read_text(file: Path) -> str:
    """Read a file. One that cannot be read is empty."""
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""


def _editable_folder(record: Path) -> str:
    """Return the folder of an editable install, or "" for any other."""
    if record.suffix == ".egg-link":
        return _read_text(record).partition("\n")[0]
    try:
        origin = json.loads(_read_text(record / "direct_url.json"))
        return unquote(urlsplit(origin["url"]).path) if origin["dir_info"]["editable"] else ""
    except (ValueError, KeyError, TypeError):
        return ""


def packages_in(prefix: Path) -> dict[Path, Added]:
    """Return every Python package under a prefix or a user base, by the path of its record."""
    packages = {}
    # conda also links lib/python3.1 to lib/python3.11.
    for python in sorted(prefix.glob("lib/python3*")):
        if python.is_symlink():
            continue
        for record in sorted(python.glob("site-packages/*")):
            match = _RECORD.fullmatch(record.name)
            if match:
                name = re.sub(r"[-_.]+", "-", match["name"] or match["linked"]).lower()
                packages[record] = Added(name, match["version"] or "", _editable_folder(record))
    return packages


def added_to(prefix: Path) -> list[Added]:
    """Return the packages that neither envbuild nor conda put into an installed environment."""
    conda_records = "".join(_read_text(file) for file in prefix.glob("conda-meta/*.json"))
    added = []
    for record, package in packages_in(prefix).items():
        is_envbuilds = _read_text(record / "INSTALLER").strip() == "envbuild"
        is_condas = f"/{record.name}" in conda_records
        if package.editable or not (is_envbuilds or is_condas):
            added.append(package)
    return added
