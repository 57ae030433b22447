"""Find a project's files beyond the part that is scanned. They are read, and never changed."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from envbuild.source.checkout import Checkout, suffix_of

_MARKS_OF_PROJECT_ROOT = (".git", ".hg", "envbuild.yaml")


def neighbours(root: Path, suffixes: Collection[str], *, limit: int) -> list[Path]:
    """Return the files of the repository around `root`, which may include those of `root` itself.

    Outside a repository, return those of the folder or package, and of the folder above it.
    """
    root = root.resolve()
    folder = root if root.is_dir() else root.parent
    shared_folders = _shared_folders()
    files: list[Path] = []
    top = _project_root(folder)
    if top is None or top in shared_folders:
        top = _folder_above_packages(folder)
        if shared_folders.isdisjoint([top, top.parent]):
            files += _files_directly_in(top.parent, suffixes)
    if top == root:
        return files
    if top in shared_folders:
        return files + _files_directly_in(top, suffixes)
    return files + Checkout(top).files(suffixes, limit=limit)


def _project_root(folder: Path) -> Path | None:
    for candidate in (folder, *folder.parents):
        if any(os.path.exists(candidate / mark) for mark in _MARKS_OF_PROJECT_ROOT):
            return candidate
    return None


def _folder_above_packages(folder: Path) -> Path:
    """Return the nearest folder, from this one upwards, that is not a Python package."""
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    return folder


def _shared_folders() -> set[Path]:
    """Return the folders that hold more than one project, and may be too large to walk."""
    names = (os.path.expanduser("~"), tempfile.gettempdir(), os.sep)
    return {Path(name).resolve() for name in names}


def _files_directly_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    entries = Checkout(folder).entries().values()
    names = [entry.name for entry in entries if entry.is_file]
    return [folder / name for name in names if suffix_of(name) in suffixes]
