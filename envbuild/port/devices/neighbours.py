"""The files of a project beyond the part that is scanned. They are read, and never changed."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from envbuild.core.text import walk

_TOP_MARKS = (".git", ".hg", "envbuild.yaml")


def neighbours(root: Path, suffixes: Collection[str], *, limit: int) -> Iterator[Path]:
    """The repository's files. Outside one: those of the folder or package, and the folder above."""
    root = root.resolve()
    shared = _shared_folders()
    folder = root if root.is_dir() else root.parent
    top = next((each for each in (folder, *folder.parents) if _is_top(each)), None)
    if top is None or top in shared:
        top = folder
        while (top / "__init__.py").is_file() and top != top.parent:
            top = top.parent
        if not {top, top.parent} & shared:
            yield from _files_in(top.parent, suffixes)
    if top != root:
        yield from _files_in(top, suffixes) if top in shared else walk(top, suffixes, limit=limit)


def _is_top(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _TOP_MARKS)


def _shared_folders() -> set[Path]:
    """Such a folder holds more than one project, and may be huge."""
    names = (os.path.expanduser("~"), tempfile.gettempdir(), os.sep)
    return {Path(name).resolve() for name in names}


def _files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    with suppress(OSError):
        named = (path for path in folder.iterdir() if path.suffix.lower() in suffixes)
        return sorted(filter(os.path.isfile, named))
    return []
