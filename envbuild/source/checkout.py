"""The one walk of a user's folder.

A `Checkout` lists each folder at most once, and gives two views of what it holds:

- `files` and `names` give the user's own code, which `init`, `port` and `scan` read.
- `build_entries` gives what a package's build may need. That includes links, and files that git
  ignores, such as downloaded headers. It decides a source's hash, which users' locks record.

A "name" is a POSIX path that counts from the root. The root's own name is "". `entries` and
`all_names` give the listings themselves, with nothing left out.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import human_size
from envbuild.core.text import MAX_BYTES
from envbuild.source.ignored import GitIgnores, tracked_files
from envbuild.source.imports.vendored import is_vendored_folder, may_hold_copies
from envbuild.source.own_outputs import is_envbuilds_file

COMPILED = frozenset({".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".pyx", ".rs", ".f", ".f90"})
INCLUDED = frozenset({".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".pxd", ".pxi"})

_INIT = "__init__.py"
# Neither view has these.
_LITTER = frozenset({".git", ".hg", ".svn", "__pycache__", ".DS_Store", ".pytest_cache"})
# A folder with one of these is an environment, a cache or an unpacked bundle.
_GENERATED_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "envbuild_probe")
_RENDERED_MARK = ".rendered.json"

# These hold none of the user's own code.
_TOOL_FOLDERS = frozenset(
    {
        *(".bzr", ".tox", ".nox", ".venv", ".eggs", ".ipynb_checkpoints", ".mypy_cache"),
        *(".ruff_cache", "__MACOSX", "node_modules", "site-packages", "dist-packages"),
        "CMakeFiles",
    }
)
# Nor do these, unless they are Python packages.
_OUTPUT_FOLDERS = frozenset({"build", "_build", "dist"})

_SETUP_FILES = ("setup.py", "pyproject.toml")
_RECIPE = "envbuild.yaml"
# Left beside a setup.py by a build for another environment, or by envbuild itself.
_BUILD_FOLDERS = frozenset({"build", "dist", ".eggs"})
# What setuptools and CMake put into such a folder.
_BUILD_TREE = re.compile(r"(lib|temp|bdist|scripts|src)[.-].+|lib|.*\.egg|CMakeFiles|_deps")
_BUILD_PRODUCTS = (".o", ".pyc", ".so")
# A folder that shows no code among this many entries holds data.
_ENTRIES_WITHOUT_CODE = 2000


def suffix_of(name: str) -> str:
    """Return a file's suffix in lower case, with its dot."""
    return os.path.splitext(name)[1].lower()


def is_native(name: str) -> bool:
    """Return whether a compiler reads a file of this name, as a source or as a header."""
    suffix = suffix_of(name)
    return suffix in COMPILED or suffix in INCLUDED


def is_code(name: str) -> bool:
    """Return whether a file of this name holds Python or native code."""
    return is_native(name) or name.endswith(".py")


class FolderEntry(NamedTuple):
    """One item of a folder. For a link, the flags describe what it leads to."""

    name: str
    basename: str
    is_folder: bool
    # False for a pipe, a device, a dangling link and a loop of links.
    is_file: bool
    is_link: bool


class Checkout:
    """A user's folder, or a single file of theirs. It is read lazily, and only once."""

    def __init__(self, root: Path, *, obeys_git: bool = True) -> None:
        """Read nothing yet. Turn `obeys_git` off for a staged copy, all of which gets built."""
        self.root = root
        self._obeys_git = obeys_git
        self._listings: dict[str, dict[str, FolderEntry]] = {}
        self._unreadable: dict[str, str] = {}
        self._build_entries: dict[str, list[FolderEntry]] = {}
        self._tracked: dict[str, set[str]] = {}
        self._hidden: dict[str, bool] = {}
        self._vendored: dict[str, str | None] = {}
        self._warnings: set[str] = set()

    def entries(self, folder: str = "") -> dict[str, FolderEntry]:
        """Return all that a folder holds, sorted by base name. An unreadable one holds nothing."""
        if folder not in self._listings:
            try:
                with os.scandir(self.root / folder) as scan:
                    entries = sorted(_entry_of(folder, item) for item in scan)
            except OSError as error:
                self._unreadable[folder] = error.strerror or "it cannot be read"
                entries = []
            self._listings[folder] = {entry.basename: entry for entry in entries}
        return self._listings[folder]

    def all_names(self) -> list[str]:
        """Return the name of every entry at any depth, unfiltered. Links are not followed."""
        names = []
        waiting = [""]
        while waiting:
            for entry in self.entries(waiting.pop()).values():
                names.append(entry.name)
                if entry.is_folder and not entry.is_link:
                    waiting.append(entry.name)
        return names

    def _has(self, folder: str, *basenames: str) -> bool:
        """Return whether a folder holds any of these, without listing what may be a data set."""
        path = os.path.join(self.root, folder)
        return any(os.path.exists(os.path.join(path, basename)) for basename in basenames)

    def _is_litter(self, entry: FolderEntry) -> bool:
        """Return whether a tool left this entry behind, so that neither view has it."""
        if entry.basename in _LITTER or entry.basename.endswith(".egg-info"):
            return True
        if not entry.is_folder:
            return False
        if entry.basename.endswith(".partial") or self._has(entry.name, *_GENERATED_MARKS):
            return True
        # `render --out .` may have written into a folder of the user's code.
        return self._has(entry.name, _RENDERED_MARK) and not self._has(entry.name, _INIT)

    # The user's own code

    def names(
        self, suffixes: Collection[str] | None = None, *, limit: int = MAX_BYTES
    ) -> list[str]:
        """Return the names of the user's own files in a folder, each folder's files first.

        Left out are litter, environments, build output, what git ignores, untracked folders that
        are hidden or named for logs, links to folders and links that leave the root. Files that
        are unreadable or larger than `limit` are left out with a warning. `suffixes` are in lower
        case, as in ".py". A file that has several names comes once for each.
        """
        return [entry.name for entry in self._own_files(suffixes, limit)]

    def files(
        self, suffixes: Collection[str] | None = None, *, limit: int = MAX_BYTES
    ) -> list[Path]:
        """Return the paths of the files of `names`, or the root itself if that is a file.

        These may be edited. So each comes once, under its own name, and a link counts only if it
        leads to one of the user's own files, and not to one that git ignores or a build wrote.
        """
        if self.root.is_file():
            is_wanted = suffixes is None or suffix_of(self.root.name) in suffixes
            return [self.root] if is_wanted and self._fits(self.root, limit) else []
        by_target: dict[Path, Path] = {}
        for entry in self._own_files(suffixes, limit):
            path = self.root / entry.name
            if entry.is_link:
                if self._is_own_file(path.resolve()):
                    by_target.setdefault(path.resolve(), path)
            else:
                by_target[self._real_root / entry.name] = path
        return list(by_target.values())

    def vendored_in(self, name: str) -> str | None:
        """Return the outermost folder of another project that holds this file, if there is one."""
        folder = posixpath.dirname(name)
        if folder in ("", "/"):
            return None
        if folder not in self._vendored:
            vendored = self.vendored_in(folder)
            if vendored is None and is_vendored_folder(self.entries(folder)):
                vendored = folder
            self._vendored[folder] = vendored
        return self._vendored[folder]

    @cached_property
    def _real_root(self) -> Path:
        return self.root.resolve()

    def _is_own_file(self, real_path: Path) -> bool:
        if not self._obeys_git:  # all of a staged copy gets built
            return True
        name = real_path.relative_to(self._real_root).as_posix()
        entry = self._candidates_by_name.get(name)
        return entry is not None and not self._is_hidden_by_git(entry)

    @cached_property
    def _candidates_by_name(self) -> dict[str, FolderEntry]:
        return {entry.name: entry for entry in self._candidates}

    def _own_files(self, suffixes: Collection[str] | None, limit: int) -> Iterator[FolderEntry]:
        for entry in self._candidates:
            if suffixes is not None and suffix_of(entry.basename) not in suffixes:
                continue
            path = self.root / entry.name
            if entry.is_link and not path.resolve().is_relative_to(self._real_root):
                continue
            if self._is_hidden_by_git(entry):
                continue
            if not os.access(path, os.R_OK):
                self._warn_once(f"{path} was skipped: it cannot be read")
            elif self._fits(path, limit):
                yield entry

    @cached_property
    def _candidates(self) -> list[FolderEntry]:
        """List the files of all the folders that may hold the user's own code."""
        if not self.root.exists():
            raise InputError("no such file or folder", "Check the path.", Location(str(self.root)))
        files = []
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            subfolders = []
            for entry in self.entries(folder).values():
                # macOS writes a `._name` beside each file that it copies to another file system.
                if entry.is_file and not (
                    entry.basename.startswith("._") or self._is_litter(entry)
                ):
                    files.append(entry)
                elif entry.is_folder and self._may_hold_own_code(entry):
                    subfolders.append(entry.name)
            if folder in self._unreadable:
                self._warn_once(f"{self.root / folder} was skipped: {self._unreadable[folder]}")
            waiting += reversed(subfolders)
        return files

    def _may_hold_own_code(self, folder: FolderEntry) -> bool:
        if folder.is_link or self._is_litter(folder):
            return False
        if folder.basename in _TOOL_FOLDERS or folder.basename.endswith(".dist-info"):
            return False
        if folder.basename in _OUTPUT_FOLDERS and not self._has(folder.name, _INIT):
            return False
        return not (self._holds_copies(folder) or self._is_hidden_by_git(folder))

    def _holds_copies(self, folder: FolderEntry) -> bool:
        """Return whether a hidden or log-named folder is neither a package nor tracked by git."""
        if not (self._obeys_git and may_hold_copies(folder.basename)):
            return False
        if folder.basename.isidentifier() and self._has(folder.name, _INIT):
            return False
        return folder.name not in self._tracked_in(self._repository_of(folder.name))

    def _fits(self, file: Path, limit: int) -> bool:
        """Return whether a file is within the limit, and warn if it is not."""
        if file.stat().st_size <= limit:
            return True
        self._warn_once(f"{file} was skipped: it is larger than {human_size(limit)}")
        return False

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            warn(message)

    # What git ignores

    @cached_property
    def _git_rules(self) -> GitIgnores:
        return GitIgnores(self._real_root, self._real_root)

    def _is_hidden_by_git(self, entry: FolderEntry) -> bool:
        """Return whether git ignores the entry, as it does a run's copy of the code under `logs/`.

        Rules match the project's own files by accident, so there are three exceptions:

        - Nothing that git tracks is hidden.
        - A Python package is not hidden by a rule such as `data/`: the code imports it.
        - Where git cannot say what it tracks, as in an unpacked archive, only whole folders are
          hidden. A rule such as `*.txt` would else hide requirements.txt.
        """
        if not self._obeys_git:
            return False
        if entry.name not in self._hidden:
            self._hidden[entry.name] = self._decide_if_hidden(entry)
        return self._hidden[entry.name]

    def _decide_if_hidden(self, entry: FolderEntry) -> bool:
        if not self._matches_rule(entry.name, is_folder=entry.is_folder):
            return False
        if self._is_in_ignored_package(entry):
            return False
        tracked = self._tracked_in(self._repository_of(entry.name))
        if not tracked:
            return entry.is_folder
        return entry.name not in tracked

    def _matches_rule(self, name: str, *, is_folder: bool) -> bool:
        return self._git_rules.match(self._real_root / name, is_folder=is_folder)

    def _is_in_ignored_package(self, entry: FolderEntry) -> bool:
        """Return whether the outermost ignored folder at or above the entry is a Python package."""
        parts = entry.name.split("/")
        folders = parts if entry.is_folder else parts[:-1]
        for depth, basename in enumerate(folders, 1):
            folder = "/".join(folders[:depth])
            if self._matches_rule(folder, is_folder=True):
                return basename.isidentifier() and self._has(folder, _INIT)
        return False

    def _repository_of(self, name: str) -> str:
        """Return the nearest clone or submodule above a name, or else the root."""
        folder = posixpath.dirname(name)
        while folder and ".git" not in self.entries(folder):
            folder = posixpath.dirname(folder)
        return folder

    def _tracked_in(self, repository: str) -> set[str]:
        """Return the names of a repository's tracked files, and of all the folders above them."""
        if repository not in self._tracked:
            names: set[str] = set()
            for file in tracked_files(self.root / repository):
                name = posixpath.join(repository, file)
                while name and name not in names:
                    names.add(name)
                    name = posixpath.dirname(name)
            self._tracked[repository] = names
        return self._tracked[repository]

    # What a build may need

    def build_entries(self, folder: str = "") -> list[FolderEntry]:
        """Return a folder's entries, less litter, envbuild's files and earlier builds' output."""
        if folder not in self._build_entries:
            entries = self.entries(folder).values()
            self._build_entries[folder] = [e for e in entries if self._is_build_input(folder, e)]
        return self._build_entries[folder]

    def _is_build_input(self, folder: str, entry: FolderEntry) -> bool:
        if self._is_litter(entry):
            return False
        path, siblings = self.root / folder, self.entries(folder)
        if not entry.is_folder:
            return not is_envbuilds_file(path, entry.basename, siblings)
        is_build_tree = path.name in _BUILD_FOLDERS and _BUILD_TREE.fullmatch(entry.basename)
        if is_build_tree and any((path.parent / n).exists() for n in (*_SETUP_FILES, _RECIPE)):
            return False
        if entry.basename in _BUILD_FOLDERS and _is_project_top(siblings):
            # `dist` may as well hold the sources of distance functions.
            return self._holds_written_code(entry.name)
        return True

    def _holds_written_code(self, folder: str) -> bool:
        """Return whether a folder named like a build's output holds code that a person wrote."""
        if self._has(folder, "CMakeCache.txt"):
            return False
        for entry in self.build_entries(folder):
            if entry.is_folder and not entry.is_link:
                if self._holds_written_code(entry.name):
                    return True
            elif is_code(entry.basename):
                return True
        return False

    def is_build_output(self, name: str) -> bool:
        """Return whether a fresh clone would lack this path, because an earlier build wrote it."""
        if name.endswith(_BUILD_PRODUCTS):
            return True
        folder = ""
        for part in name.split("/"):
            if all(entry.basename != part for entry in self.build_entries(folder)):
                return True
            folder = posixpath.join(folder, part)
        return False

    def holds_data(self, folder: str) -> bool:
        """Return whether a folder is a data set: it is large, and its first entries are no code."""
        seen = 0
        waiting = [folder]
        while waiting:
            entries = self.entries(waiting.pop()).values()
            if any(is_code(entry.basename) for entry in entries):
                return False
            seen += len(entries)
            if seen >= _ENTRIES_WITHOUT_CODE:
                return True
            subfolders = [entry.name for entry in entries if entry.is_folder and not entry.is_link]
            waiting += reversed(subfolders)
        return False


def _entry_of(folder: str, item: "os.DirEntry[str]") -> FolderEntry:
    is_link = item.is_symlink()
    return FolderEntry(
        name=posixpath.join(folder, item.name),
        basename=item.name,
        # The methods of `item` would raise an error for a loop of links.
        is_folder=os.path.isdir(item) if is_link else item.is_dir(),
        is_file=os.path.isfile(item) if is_link else item.is_file(),
        is_link=is_link,
    )


def _is_project_top(basenames: Collection[str]) -> bool:
    """Return whether builds run in a folder. A recipe inside a Python package does not count."""
    if any(file in basenames for file in _SETUP_FILES):
        return True
    return _RECIPE in basenames and _INIT not in basenames
