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

# The list's name among the environment's records.
SENTINEL_LIST = "landmarks"
_SITE = f"lib/{PYTHON}/site-packages"
_PYTHON_RECORD = re.compile(rf"{re.escape(_SITE)}/[^/]+\.(dist|egg)-info")
_EXTENSION = re.compile(rf"{re.escape(_SITE)}/[^/]+\.so")
_ALWAYS_NEEDED = ("bin/python", f"{_SITE}/torch/__init__.py")


def sentinel_list_text(root: Path, inventory: Mapping[str, int | str]) -> str:
    """Return the list for the environment at `root`, with a line for each package."""
    sizes = {name: size for name, size in inventory.items() if isinstance(size, int)}
    packages = dict(_installed_packages(root))
    owner_counts: Counter[str] = Counter()
    for files in packages.values():
        owner_counts.update(files)

    lines = [f".\t{name}\n" for name in _ALWAYS_NEEDED if name in inventory]
    for record, files in packages.items():
        # A file that two packages own will not do: pip removes it with the first of them.
        candidates = [
            name
            for name in files
            if name in sizes and owner_counts[name] == 1 and name.isprintable()
        ]
        if record.startswith(_SITE):
            sentinel = _main_module(candidates, sizes)
        else:
            sentinel = max(candidates, key=lambda name: sizes[name], default=None)
        if sentinel:
            lines.append(f"{record}\t{sentinel}\n")
    return "".join(lines)


def _installed_packages(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each package's record and its files: conda's packages first, then the wheels."""
    for path in sorted(root.glob("conda-meta/*.json")):
        files = json.loads(path.read_bytes()).get("files", [])
        yield _python_record(files) or f"conda-meta/{path.name}", files
    for path in sorted(root.glob(f"{_SITE}/*.dist-info/RECORD")):
        rows = csv.reader(path.read_text("utf-8", "replace").splitlines())
        yield f"{_SITE}/{path.parent.name}", [f"{_SITE}/{row[0]}" for row in rows if row]


def _python_record(files: Sequence[str]) -> str | None:
    """Return a conda package's .dist-info or .egg-info, through which pip can uninstall it."""
    for name in files:
        match = _PYTHON_RECORD.match(name)
        if match:
            return match[0]
    return None


def _main_module(files: Sequence[str], sizes: Mapping[str, int]) -> str | None:
    """Return the topmost module in a package's largest folder.

    The largest is taken because packages also ship stray folders, such as `tests`.
    """
    files = [name for name in files if name.startswith(f"{_SITE}/")]
    folder_sizes: Counter[str] = Counter()
    for name in files:
        folder_sizes[_top_level_name(name)] += sizes[name]

    def rank(name: str) -> tuple[int, int, bool, str]:
        return -folder_sizes[_top_level_name(name)], name.count("/"), "/__init__." not in name, name

    # Libraries will not do: another build of this version has the same record, but maybe not them.
    modules = [name for name in files if name.endswith(".py") or _EXTENSION.fullmatch(name)]
    return min(modules, key=rank, default=None)


def _top_level_name(path: str) -> str:
    """Return the first part of a path after site-packages."""
    return path[len(_SITE) :].split("/")[1]
