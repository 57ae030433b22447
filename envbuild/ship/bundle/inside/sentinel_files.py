"""Choose one file of each package, by which `activate` sees at once that the package is gone.

A line is RECORD, a tab and FILE: while RECORD exists, FILE must. pip removes a package's record
with its files, so to uninstall or upgrade one is no damage.
"""

from __future__ import annotations

import csv
import json
import re
from collections import Counter
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from .wheels import PYTHON

LANDMARKS = "landmarks"
_SITE = f"lib/{PYTHON}/site-packages"
_PYTHON_RECORD = re.compile(rf"{re.escape(_SITE)}/[^/]+\.(dist|egg)-info")
_EXTENSION = re.compile(rf"{re.escape(_SITE)}/[^/]+\.so")
_ALWAYS_NEEDED = ("bin/python", f"{_SITE}/torch/__init__.py")


def _packages(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each package's record and files."""
    for path in sorted(root.glob("conda-meta/*.json")):
        files = json.loads(path.read_bytes()).get("files", [])
        own = next(filter(None, map(_PYTHON_RECORD.match, files)), None)
        yield own[0] if own else f"conda-meta/{path.name}", files
    for path in sorted(root.glob(f"{_SITE}/*.dist-info/RECORD")):
        rows = csv.reader(path.read_text("utf-8", "replace").splitlines())
        yield f"{_SITE}/{path.parent.name}", [f"{_SITE}/{row[0]}" for row in rows if row]


def _top(name: str) -> str:
    return name[len(_SITE) :].split("/")[1]


def _main_module(files: Sequence[str], sizes: Mapping[str, int]) -> str | None:
    """The topmost source in its largest folder: packages also ship strays, such as `tests`."""
    files = [name for name in files if name.startswith(f"{_SITE}/")]
    weights: Counter[str] = Counter()
    for name in files:
        weights[_top(name)] += sizes[name]
    # Another build of the same version has the same record, but may have other libraries.
    modules = (name for name in files if name.endswith(".py") or _EXTENSION.fullmatch(name))
    return min(
        modules,
        key=lambda name: (-weights[_top(name)], name.count("/"), "/__init__." not in name, name),
        default=None,
    )


def landmarks_text(root: Path, inventory: Mapping[str, int | str]) -> str:
    sizes = {name: size for name, size in inventory.items() if isinstance(size, int)}
    packages = dict(_packages(root))
    # pip removes a file that two packages own with the first of them.
    owners = Counter(name for files in packages.values() for name in files)
    lines = [f".\t{name}\n" for name in _ALWAYS_NEEDED if name in inventory]
    for record, files in packages.items():
        own = [name for name in files if name in sizes and owners[name] == 1 and name.isprintable()]
        if record.startswith(_SITE):
            landmark = _main_module(own, sizes)
        else:
            landmark = max(own, key=sizes.__getitem__, default=None)
        lines += [f"{record}\t{landmark}\n"] if landmark else []
    return "".join(lines)
