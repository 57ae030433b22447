"""What one layer, package or folder adds to a file system, as far as an audit cares."""

import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from envbuild.binaries.binary import Binary

_BINARY = re.compile(r"\.so(\.\d[\w-]*)*$|(^|/)bin/python(\d(\.\d+[a-z]*)?)?$")
_TEXT = re.compile(
    r"(^|/)(torch/version\.py|numpy/version\.py|pyvenv\.cfg|etc/ld\.so\.conf(\.d/[^/]+\.conf)?)$"
)
_RECORD = re.compile(r"(^|/)([^/-]+)-[^/]+\.dist-info/RECORD$")
_CONDA_RECORD = re.compile(r"(^|/)conda-meta/[^/]+\.json$")
_LARGEST_TEXT = 1 << 26


def kind_of(path: str) -> Literal["binary", "text"] | None:
    """Names decide, because opening each of 50,000 files would take longer than the audit."""
    if path.endswith((".pyc", ".h")):
        return None
    if _BINARY.search(path):
        return "binary"
    wanted = _TEXT.search(path) or _RECORD.search(path) or _CONDA_RECORD.search(path)
    return "text" if wanted else None


@dataclass
class FileListing:
    """Paths are relative to wherever the listing is placed."""

    binaries: dict[str, Binary] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    # The package of each binary. A wheel's RECORD outranks conda's name for the same package.
    wheel_owners: dict[str, str] = field(default_factory=dict)
    conda_owners: dict[str, str] = field(default_factory=dict)
    # What an image's layer deletes from those below it.
    removed: list[str] = field(default_factory=list)

    def add_text(self, path: str, read: Callable[[int], bytes]) -> None:
        text = read(_LARGEST_TEXT).decode(errors="replace")
        root = posixpath.dirname(posixpath.dirname(path))
        if record := _RECORD.search(path):
            files = [line.rsplit(",", 2)[0].strip('"') for line in text.splitlines()]
            self.wheel_owners.update(_owned(root, files, record[2]))
        elif _CONDA_RECORD.search(path):
            try:
                package = json.loads(text)
                self.conda_owners.update(_owned(root, package["files"], str(package["name"])))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                return  # its files are then named after their folders
        else:
            self.texts[path] = text


def _owned(root: str, files: list[str], package: str) -> dict[str, str]:
    return {
        posixpath.normpath(posixpath.join(root, file)): package
        for file in files
        if ".so" in file and _BINARY.search(file)
    }
