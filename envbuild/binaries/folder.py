"""List the binaries of a folder on this machine."""

import os
import posixpath
from pathlib import Path

from envbuild.binaries.binary import Binary, read_binary
from envbuild.binaries.file_range import FileRange
from envbuild.binaries.listing import FileListing, kind_of
from envbuild.core.events import warn
from envbuild.core.trees import walk_tree

# A conda installation keeps its package cache and its other environments in its own prefix.
_OTHER_CONDA_FOLDERS = {"pkgs", "envs", "conda-bld"}
_NO_BINARIES = {"__pycache__", ".git"}


def read_file(path: str) -> Binary | None:
    """Read the binary at this path, or return None if there is none."""
    if not os.path.isfile(path):  # a pipe would never open
        return None
    with open(path, "rb") as file:
        return read_binary(FileRange.of(file))


def list_folder(root: Path, *, sources_only: bool = False) -> FileListing:
    """List a folder. Links are not listed, because the audit asks this machine for them.

    `sources_only` is for a project's checkout, and leaves out its builds and environments.
    """
    listing = FileListing()
    skipped = _OTHER_CONDA_FOLDERS if (root / "conda-meta").is_dir() else set()
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            entries = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
        except PermissionError:
            warn(f"{root / folder} may not be read, so it is not audited")
            continue
        for entry in entries:
            path = posixpath.join(folder, entry.name)
            if entry.is_dir(follow_symlinks=False):
                is_output = sources_only and _is_build_or_environment(Path(entry))
                if path not in skipped and entry.name not in _NO_BINARIES and not is_output:
                    folders.append(path)
            elif kind_of(path) and os.path.isfile(entry) and not _is_redundant_link(entry, root):
                _add_file(listing, path, entry)
    return listing


def list_unpacked_layer(root: Path) -> FileListing:
    """List a layer that lies in a folder, as `list_tar` would list its tar."""
    listing = FileListing()
    for path, entry in walk_tree(root):
        if entry.is_symlink():
            listing.links[path] = os.readlink(entry)
        elif kind_of(path) and entry.is_file():
            _add_file(listing, path, entry)
    return listing


def _is_build_or_environment(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
    return is_environment or folder.name in ("build", "dist") or folder.name.startswith(".")


def _is_redundant_link(entry: os.DirEntry[str], root: Path) -> bool:
    """Return whether an entry is a link to Python, or to a file that is listed under its own name.

    A library that is a link out of the folder is listed: some installers link to their cache.
    """
    if not entry.is_symlink():
        return False
    return entry.name.startswith("python") or Path(entry).resolve().is_relative_to(root)


def _add_file(listing: FileListing, path: str, entry: os.DirEntry[str]) -> None:
    try:
        if kind_of(path) == "text":
            with open(entry, "rb") as file:
                listing.add_text(path, file.read)
        elif binary := read_file(entry.path):
            listing.binaries[path] = binary
    except PermissionError:
        warn(f"{entry.path} may not be read, so it is not audited")
