"""List what one layer, package or folder adds to a file system, as far as an audit cares."""

import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from envbuild.binaries.binary import Binary, read_binary
from envbuild.binaries.file_range import FileRange

_BINARY = re.compile(r"\.so(\.\d[\w-]*)*$|(^|/)bin/python(\d(\.\d+[a-z]*)?)?$")
_TEXT = re.compile(
    r"(^|/)(torch/version\.py|numpy/version\.py|pyvenv\.cfg|etc/ld\.so\.conf(\.d/[^/]+\.conf)?)$"
)
_WHEEL_RECORD = re.compile(r"(^|/)(?P<package>[^/-]+)-[^/]+\.dist-info/RECORD$")
_CONDA_RECORD = re.compile(r"(^|/)conda-meta/[^/]+\.json$")
_LARGEST_TEXT = 1 << 26


def kind_of(path: str) -> Literal["binary", "text"] | None:
    """Return how an audit reads the file at this path, or None if it has no use for it.

    The name decides, because opening each of 50,000 files would take longer than the audit.
    """
    if path.endswith((".pyc", ".h")):  # most files, which then need no regular expression
        return None
    if _BINARY.search(path):
        return "binary"
    if _TEXT.search(path) or _WHEEL_RECORD.search(path) or _CONDA_RECORD.search(path):
        return "text"
    return None


@dataclass
class FileListing:
    """A listing holds the facts of some files, by paths relative to wherever it is placed."""

    binaries: dict[str, Binary] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    # The package of each binary. A wheel's RECORD outranks conda's name for the same package.
    wheel_owners: dict[str, str] = field(default_factory=dict)
    conda_owners: dict[str, str] = field(default_factory=dict)
    # What an image's layer deletes from those below it.
    removed: list[str] = field(default_factory=list)

    def add_binary(self, path: str, file: FileRange) -> None:
        if binary := read_binary(file):
            self.binaries[path] = binary

    def add_text(self, path: str, read: Callable[[int], bytes]) -> None:
        """Keep a file's text. Of a package's list of files, keep only who owns which binary."""
        text = read(_LARGEST_TEXT).decode(errors="replace")
        root = posixpath.dirname(posixpath.dirname(path))
        if record := _WHEEL_RECORD.search(path):
            files = [line.rsplit(",", 2)[0].strip('"') for line in text.splitlines()]
            self.wheel_owners.update(_binary_owners(root, files, record["package"]))
        elif _CONDA_RECORD.search(path):
            try:
                package = json.loads(text)
                owners = _binary_owners(root, package["files"], str(package["name"]))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                return  # its files are then named after their folders
            self.conda_owners.update(owners)
        else:
            self.texts[path] = text


def _binary_owners(root: str, files: list[str], package: str) -> dict[str, str]:
    """Map the path of each library among a package's files to the package's name."""
    owners = {}
    for file in files:
        if ".so" in file and _BINARY.search(file):
            owners[posixpath.normpath(posixpath.join(root, file))] = package
    return owners
