"""A checkout's files, and the module that a name means among them. Names count from the root."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .statements import ParsedModule

INIT = "__init__.py"
_LARGEST_FILE = 5_000_000
# A folder that shows no Python among this many entries, its own and those below, holds data.
_ENTRIES_WITHOUT_CODE = 2000
# What tools and training runs leave behind. Runs often keep a copy of the code beside their logs.
_LEFT_BEHIND = re.compile(
    r"\..*|__pycache__|__MACOSX|node_modules|site-packages|.*\.(egg|dist)-info|_?build|dist|wandb"
    r"|(logs?|outputs?|runs|results?|checkpoints?|ckpts?|work_dirs?|lightning_logs)([_-].*)?"
)
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "envbuild_probe"}


class Module(NamedTuple):
    # Empty for a folder with no __init__.py.
    file: str
    # Where its submodules are.
    folders: tuple[str, ...]


class ModuleFinder:
    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        self._entries: dict[str, dict[str, bool]] = {}
        self._sources: dict[str, ParsedModule] = {}
        text = self.read(".gitignore").decode("utf-8-sig", errors="replace")
        lines = filter(None, map(str.strip, text.splitlines()))
        self._ignored = [line.rstrip("*").rstrip("/") for line in lines if line[0] not in "#!"]
        # Files near the root come first, because they say most about the whole project.
        self.files = sorted(self._walk("")[0], key=lambda name: (name.count("/"), name))
        self._projects = [
            posixpath.join(posixpath.dirname(file), inner).rstrip("/")
            for file in self.files
            if file.endswith(("/setup.py", "/pyproject.toml"))
            for inner in ("", "src")
        ]

    def entries(self, folder: str) -> dict[str, bool]:
        """Each name in a folder, and whether it is a folder too."""
        if folder not in self._entries:
            try:
                with os.scandir(os.path.join(self.root, folder)) as scan:
                    found = {
                        one.name: os.path.isdir(one) if one.is_symlink() else one.is_dir()
                        for one in scan
                    }
            except OSError:
                found = {}
            self._entries[folder] = dict(sorted(found.items()))
        return self._entries[folder]

    def read(self, file: str) -> bytes:
        path = os.path.join(self.root, file)
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return b""
        with open(path, "rb") as opened:
            return opened.read(_LARGEST_FILE)

    def source(self, file: str) -> ParsedModule:
        if file not in self._sources:
            self._sources[file] = ParsedModule(posixpath.join(self.root, file), self.read(file))
        return self._sources[file]

    def is_package(self, folder: str) -> bool:
        return INIT in self.entries(folder)

    def installable(self, package: str) -> list[str]:
        """The folders below the root with this package, and a setup.py beside it or inside it."""
        above = (posixpath.split(folder) for folder in self._projects)
        return [
            folder
            for folder in (*self._projects, *(one for one, name in above if name == package))
            if folder and package in self.entries(folder) and self.is_package(f"{folder}/{package}")
        ]

    def homes_of(self, module: str) -> list[str]:
        """The folders, outside any package, that have a module of this name."""
        ends = (f"/{module}.py", f"/{module}/{INIT}")
        homes = (file[: -len(end)] for file in self.files for end in ends if file.endswith(end))
        return [folder for folder in homes if not self.is_package(folder)]

    def _walk(self, folder: str) -> tuple[list[str], int]:
        """The Python, shell, Markdown and settings files, and how many entries were looked at."""
        entries = self.entries(folder)
        suffixes = (".py", ".sh", ".md", ".rst", ".yaml", ".yml", ".toml")
        names = (name for name, is_folder in entries.items() if not is_folder and name[0] != ".")
        files = [posixpath.join(folder, name) for name in names if name.endswith(suffixes)]
        seen, has_code = len(entries), not folder or any(one.endswith(".py") for one in files)
        for name in (name for name, is_folder in entries.items() if is_folder):
            if seen > _ENTRIES_WITHOUT_CODE and not has_code:
                break
            inner = posixpath.join(folder, name)
            if self._is_source(inner, name):
                found, count = self._walk(inner)
                has_code = has_code or any(one.endswith(".py") for one in found)
                files, seen = files + found, seen + count
        return files, seen

    def _is_source(self, folder: str, name: str) -> bool:
        path = os.path.join(self.root, folder)
        if os.path.islink(path):
            return False
        is_ignored = any(
            fnmatch.fnmatchcase(folder if "/" in pattern else name, pattern.lstrip("/"))
            for pattern in self._ignored
        )
        if is_ignored or _LEFT_BEHIND.fullmatch(name):
            return name.isidentifier() and os.path.exists(os.path.join(path, INIT))
        return not any(os.path.exists(os.path.join(path, mark)) for mark in _ENVIRONMENT_MARKS)

    def folder_at(self, path: str, start: str = "") -> str | None:
        """The checkout's name for a folder. A relative `path` counts from `start`."""
        whole = posixpath.normpath(posixpath.join(self.root, start, path))
        if whole == self.root:
            return ""
        inside = whole.startswith(self.root.rstrip("/") + "/") and os.path.isdir(whole)
        return posixpath.relpath(whole, self.root) if inside else None

    def find(self, name: str, folders: Sequence[str]) -> Module | None:
        """One part of a dotted name, as Python's own finder looks for it."""
        bare = []
        for folder in folders:
            entries, path = self.entries(folder), posixpath.join(folder, name)
            if entries.get(name) and self.is_package(path):
                return Module(f"{path}/{INIT}", (path,))
            if entries.get(f"{name}.py") is False:
                return Module(f"{path}.py", ())
            if entries.get(name):
                bare.append(path)
        return Module("", tuple(bare)) if bare else None

    def modules_in(self, folders: Sequence[str]) -> Iterator[str]:
        for folder in folders:
            for name, is_folder in self.entries(folder).items():
                if is_folder and self.is_package(posixpath.join(folder, name)):
                    yield name
                elif name.endswith(".py") and name[:-3].isidentifier() and name[:2] != "__":
                    yield name[:-3]

    def holds_modules(self, bare: Module, name: str, wanted: Sequence[str]) -> bool:
        """Whether a folder with no __init__.py is what `import name` means.

        Any installed package wins over it, so it may be logs, or a clone that is to be installed.
        """
        inner = set(self.modules_in(bare.folders)) - {"setup"}
        if name in inner and name not in wanted and self.is_package(f"{bare.folders[0]}/{name}"):
            return False
        return bool(inner) or any(self.find(one, bare.folders) for one in wanted)
