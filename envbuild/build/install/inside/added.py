"""Find the packages that a user has installed with pip or setup.py."""

from __future__ import annotations

import json
import re
import shlex
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_RECORD = re.compile(r"([^-]+)(?:-([^-]+))?.*\.(?:dist-info|egg-info|egg)|(.+)\.egg-link")


class Added(NamedTuple):
    name: str
    version: str
    # The folder of an editable install; empty for any other.
    editable: str

    @property
    def requirement(self) -> str:
        """As pip's command line takes it."""
        if self.editable:
            return f"-e {shlex.quote(self.editable)}"
        return shlex.quote(f"{self.name}=={self.version}" if self.version else self.name)


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""


def _editable(record: Path) -> str:
    if record.suffix == ".egg-link":
        return _text(record).partition("\n")[0]
    try:
        origin = json.loads(_text(record / "direct_url.json"))
        return unquote(urlsplit(origin["url"]).path) if origin["dir_info"]["editable"] else ""
    except (ValueError, KeyError, TypeError):
        return ""


def packages_in(prefix: Path) -> dict[Path, Added]:
    """Every Python package under a prefix or a user base, by its record."""
    packages = {}
    # conda also links lib/python3.1 to lib/python3.11.
    for python in sorted(one for one in prefix.glob("lib/python3*") if not one.is_symlink()):
        for record in sorted(python.glob("site-packages/*")):
            found = _RECORD.fullmatch(record.name)
            if found:
                name = re.sub(r"[-_.]+", "-", found[1] or found[3]).lower()
                packages[record] = Added(name, found[2] or "", _editable(record))
    return packages


def added_to(prefix: Path) -> list[Added]:
    """What neither envbuild nor a conda package put into an installed environment."""
    conda = "".join(map(_text, prefix.glob("conda-meta/*.json")))
    return [
        package
        for record, package in packages_in(prefix).items()
        if package.editable
        or (_text(record / "INSTALLER").strip() != "envbuild" and f"/{record.name}" not in conda)
    ]
