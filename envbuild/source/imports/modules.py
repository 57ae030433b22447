"""List a checkout's files, and find the one that a module's name stands for.

Paths count from the root, whose own path is "". The listing follows `source.checkout.Checkout`,
which cannot be used here because it needs libraries and git.
"""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from .statements import ParsedModule, parse_module
from .vendored import may_hold_copies

INIT = "__init__.py"
_LISTED_SUFFIXES = (".py", ".sh", ".md", ".rst", ".yaml", ".yml", ".toml")
_MAX_FILE_BYTES = 5_000_000
# Stands for a package itself, among the names that are imported from it.
_WHOLE = ""
# A folder that shows no Python among this many entries, its own and those below, holds data.
_ENTRIES_WITHOUT_CODE = 2000
# What tools leave behind.
_LEFT_BEHIND = re.compile(
    r"__pycache__|__MACOSX|node_modules|(site|dist)-packages|CMakeFiles|.*\.partial"
    r"|.*\.(egg|dist)-info|_?build|dist"
)
# A folder with one of these is an environment, a cache or an unpacked bundle.
_GENERATED_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "envbuild_probe")


class Module(NamedTuple):
    """A module or a package in the checkout."""

    # Empty for a namespace package, which is a folder with no __init__.py.
    file: str
    # Where its submodules are.
    folders: tuple[str, ...]


class _Listing(NamedTuple):
    """What was found in a folder and below it."""

    files: list[str]
    entries_seen: int
    has_python: bool


class ModuleFinder:
    """This lists each folder of a checkout, and parses each file, at most once."""

    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        self._entries: dict[str, dict[str, bool]] = {}
        self._sources: dict[str, ParsedModule] = {}
        self._module_names: dict[str, list[str]] = {}
        self._taken_names: dict[str, set[str]] | None = None
        self._ignore_rules: dict[str, list[str]] = {}
        # Files near the root come first, because they say most about the whole project.
        self.files = sorted(self._list("").files, key=lambda file: (file.count("/"), file))
        self.python_files = [file for file in self.files if file.endswith(".py")]
        self._homes = self._index_homes()
        self._installable = self._index_installable()

    def entries(self, folder: str) -> dict[str, bool]:
        """Return each name in a folder, with whether it is a folder too."""
        if folder not in self._entries:
            try:
                with os.scandir(os.path.join(self.root, folder)) as scan:
                    entries = {entry.name: _is_folder(entry) for entry in scan}
            except OSError:
                entries = {}
            self._entries[folder] = dict(sorted(entries.items()))
        return self._entries[folder]

    def read(self, file: str) -> bytes:
        """Return a file's content, or nothing if it is no readable plain file."""
        path = os.path.join(self.root, file)
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return b""
        with open(path, "rb") as stream:
            return stream.read(_MAX_FILE_BYTES)

    def source(self, file: str) -> ParsedModule:
        """Return the imports and the other facts of a Python file."""
        if file not in self._sources:
            self._sources[file] = parse_module(posixpath.join(self.root, file), self.read(file))
        return self._sources[file]

    def is_package(self, folder: str) -> bool:
        """Return whether a folder has an __init__.py."""
        return INIT in self.entries(folder)

    def folder_at(self, path: str, start: str = "") -> str | None:
        """Return the checkout's path for a folder inside it. A relative one counts from `start`."""
        absolute = posixpath.normpath(posixpath.join(self.root, start, path))
        if absolute == self.root:
            return ""
        if absolute.startswith(self.root.rstrip("/") + "/") and os.path.isdir(absolute):
            return posixpath.relpath(absolute, self.root)
        return None

    def find(self, name: str, folders: Sequence[str]) -> Module | None:
        """Look for one part of a dotted name in these folders, as Python's own finder does."""
        namespace_folders = []
        for folder in folders:
            entries = self.entries(folder)
            path = posixpath.join(folder, name)
            if entries.get(name) and self.is_package(path):
                return Module(f"{path}/{INIT}", (path,))
            if entries.get(f"{name}.py") is False:
                return Module(f"{path}.py", ())
            if entries.get(name):
                namespace_folders.append(path)
        return Module("", tuple(namespace_folders)) if namespace_folders else None

    def modules_in(self, folder: str) -> list[str]:
        """Return the names of the modules and packages that lie directly in a folder."""
        if folder not in self._module_names:
            names = []
            for name, is_folder in self.entries(folder).items():
                stem, suffix = posixpath.splitext(name)
                if is_folder and self.is_package(posixpath.join(folder, name)):
                    names.append(name)
                elif suffix == ".py" and stem.isidentifier() and not stem.startswith("__"):
                    names.append(stem)
            self._module_names[folder] = names
        return self._module_names[folder]

    def is_meant_by_import(self, namespace: Module, name: str, wanted: Sequence[str]) -> bool:
        """Return whether a folder with no __init__.py is what `from NAME import WANTED` means.

        Any installed package wins over such a folder. So it may as well hold logs, as `wandb`
        does, or scripts, as `tensorflow` may, or be a clone that is to be installed, as in
        `ops/ops/__init__.py`.
        """
        if name not in wanted and self.is_package(f"{namespace.folders[0]}/{name}"):
            return False
        if any(self.find(submodule, namespace.folders) for submodule in wanted):
            return True
        modules = {module for folder in namespace.folders for module in self.modules_in(folder)}
        modules.discard("setup")
        taken = self._names_taken_from(name)
        # A bare `import NAME` would give an empty module, unless another import fills it.
        if _WHOLE in taken:
            return any(fnmatch.filter(modules, pattern) for pattern in taken)
        return bool(modules)

    def _names_taken_from(self, package: str) -> set[str]:
        """Return what any file imports from a top package. A computed name is a pattern."""
        if self._taken_names is None:
            self._taken_names = {}
            for file in self.python_files:
                for statement in self.source(file).statements:
                    top, *below = statement.module.split(".")
                    names = below[:1] or statement.names or [_WHOLE]
                    self._taken_names.setdefault(top, set()).update(names)
        return self._taken_names.get(package, set())

    def installable(self, package: str) -> list[str]:
        """Return the folders below the root that hold a package which has a setup.py of its own."""
        return self._installable.get(package, [])

    def homes_of(self, module: str) -> list[str]:
        """Return the folders below the root, outside any package, that hold such a module."""
        return self._homes.get(module, [])

    def _index_installable(self) -> dict[str, list[str]]:
        """Return, for each name, the folders that hold such a package with a setup.py."""
        projects = []
        for file in self.files:
            if file.endswith(("/setup.py", "/pyproject.toml")):
                project = posixpath.dirname(file)
                projects += [project, f"{project}/src"]
        # The setup.py lies beside the package's folder or, less often, inside it.
        places = []
        for project in projects:
            places += [(project, name) for name in self.modules_in(project)]
        places += [posixpath.split(project) for project in projects]

        index: dict[str, list[str]] = {}
        for folder, name in places:
            if folder and self.is_package(f"{folder}/{name}"):
                index.setdefault(name, []).append(folder)
        return index

    def _index_homes(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for file in self.python_files:
            is_init = posixpath.basename(file) == INIT
            module_path = posixpath.dirname(file) if is_init else file[: -len(".py")]
            folder, module = posixpath.split(module_path)
            if folder and not self.is_package(folder):
                index.setdefault(module, []).append(folder)
        return index

    def _rules_in(self, folder: str) -> list[str]:
        """Return the rules of a folder's .gitignore, as patterns for folders."""
        if folder not in self._ignore_rules:
            content = self.read(posixpath.join(folder, ".gitignore"))
            rules = [line.strip() for line in content.decode("utf-8-sig", "replace").splitlines()]
            self._ignore_rules[folder] = [
                re.sub(r"/\**$", "", rule) for rule in rules if rule and not rule.startswith("#")
            ]
        return self._ignore_rules[folder]

    def _list(self, folder: str) -> _Listing:
        """List the code, documents and settings in a folder and below it, but no data set."""
        entries = self.entries(folder)
        files = []
        subfolders = []
        for name, is_folder in entries.items():
            if is_folder:
                subfolders.append(posixpath.join(folder, name))
            elif name.endswith(_LISTED_SUFFIXES) and not name.startswith("."):
                files.append(posixpath.join(folder, name))

        entries_seen = len(entries)
        has_python = any(file.endswith(".py") for file in files)
        for subfolder in subfolders:
            if folder and entries_seen > _ENTRIES_WITHOUT_CODE and not has_python:
                break
            if self._may_hold_code(subfolder):
                listing = self._list(subfolder)
                files += listing.files
                entries_seen += listing.entries_seen
                has_python = has_python or listing.has_python
        return _Listing(files, entries_seen, has_python)

    def _may_hold_code(self, folder: str) -> bool:
        path = os.path.join(self.root, folder)
        name = posixpath.basename(folder)
        if os.path.islink(path):
            return False
        if self._is_ignored(folder) or _LEFT_BEHIND.fullmatch(name) or may_hold_copies(name):
            # A rule such as `data/` often matches a package of the project by accident.
            return name.isidentifier() and os.path.exists(os.path.join(path, INIT))
        return not any(os.path.exists(os.path.join(path, mark)) for mark in _GENERATED_MARKS)

    def _is_ignored(self, folder: str) -> bool:
        """Return whether git ignores a folder. The nearest .gitignore's last match decides."""
        parts = folder.split("/")
        for depth in reversed(range(len(parts))):
            for rule in reversed(self._rules_in("/".join(parts[:depth]))):
                pattern = re.sub(r"^!?(\*\*/)?", "", rule)
                subject = "/".join(parts[depth:]) if "/" in pattern else parts[-1]
                if fnmatch.fnmatchcase(subject, pattern.lstrip("/")):
                    return not rule.startswith("!")
        return False


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # `entry.is_dir()` is faster, but raises an error for a loop of links.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
