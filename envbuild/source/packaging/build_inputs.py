"""Walk a folder, and follow a package's setup files to all that they name."""

import os
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from envbuild.source.checkout import (
    entries_of,
    holds_data,
    is_code,
    is_folder,
    is_native,
    suffix_of,
)
from envbuild.source.ignored import GitIgnores
from envbuild.source.packaging.referenced_files import mentions_of

_SETUP_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "MANIFEST.in", "Makefile", "meson.build")
_OTHER_BUILD_FILE = re.compile(
    r"CMakeLists\.txt|.*\.(cmake|a)|lib.*\.so(\.\d+)*|Cargo\.(toml|lock)"
)
_SCRIPTS = (".py", ".sh", ".cmake", ".mk", ".txt", ".toml", ".cfg", ".in", ".build", "")
# What is larger, and is neither code nor named in full, is data.
_SMALL = 16 << 20
_INIT = "__init__.py"
# Checkpoints and logs, which a training run writes into the checkout.
_TRAINING_OUTPUT = re.compile(
    r".*\.(pth|pth\.tar|pt|ckpt|safetensors|log)|events\.out\.tfevents\..*"
)


def is_under(name: str, folder: str) -> bool:
    return not folder or name.startswith(f"{folder}/")


class Survey:
    """`whole` is the folder that is copied whole, if any. Of the rest, only what is needed is."""

    def __init__(self, root: Path, folder: str, whole: str | None) -> None:
        self.root, self.folder, self.whole = root, folder, whole
        self.found: dict[str, Path] = {}
        self.links: dict[str, str] = {}
        self.taken: set[str] = set()
        self.needed: set[str] = set()
        # Every part of every path that the needed files name.
        self.words: set[str] = set()
        # Those of the paths that hold a wildcard, such as `flags/*`.
        self.patterns: set[re.Pattern[str]] = set()
        self.upward: set[Path] = set()
        self._ignores = GitIgnores(root, root / folder)
        self._folders: set[str] = set()
        self._put_off: list[str] = []
        self._imported: set[str] = set()
        self._imports: set[tuple[str, str]] = set()
        self._read: set[str] = set()

    def walk(self, name: str, *, take: bool = False) -> None:
        take = take or name == self.whole
        for entry in entries_of(self.root / name):
            inner, path = posixpath.join(name, entry.name), Path(entry.path)
            if entry.is_symlink() and self._stays_inside(inner, path):
                self.links[inner] = os.readlink(path)
            elif is_folder(entry):
                self._enter(inner, path, take)
            elif os.path.isfile(path) and inner not in self.found:
                self.found[inner] = path
                if take and not (entry.is_symlink() and path.stat().st_size > _SMALL):
                    self.taken.add(inner)

    def _stays_inside(self, name: str, link: Path) -> bool:
        home = self.folder if self.whole is None else self.whole
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), os.readlink(link)))
        inside = Path(os.path.realpath(link)).is_relative_to(os.path.realpath(self.root / home))
        relative = not target.startswith(("/", "../")) and is_under(f"{target}/", home)
        # Where only needed files are staged, a link to a file could dangle.
        return (
            is_under(name, home)
            and relative
            and inside
            and (self.whole is not None or link.is_dir())
        )

    def _enter(self, name: str, path: Path, take: bool) -> None:
        if not os.access(path, os.R_OK | os.X_OK):
            return
        if path.is_symlink():
            real = os.path.realpath(path)
            above = (Path(os.path.realpath(one)) for one in path.parents)
            if any(one.is_relative_to(real) for one in above):  # a loop
                return
            take = take and (path / _INIT).exists()
        self._folders.add(name)
        if take or is_under(f"{self.folder}/", name):
            self.walk(name, take=take)
        elif self._ignores.match(path, is_folder=True):
            self._put_off.append(name)
        elif not holds_data(path):
            self.walk(name)

    def settle(self) -> None:
        """Follow the setup files to all that they name."""
        while True:
            named = [one for one in self._put_off if posixpath.basename(one) in self.words]
            for name in named:
                self._put_off.remove(name)
                if not holds_data(self.root / name):
                    self.walk(name)
            self._imported = set(self._modules())
            self.needed = set(filter(self._is_needed, self.found))
            unread = [one for one in self.needed - self._read if self._is_read(one)]
            if not (named or unread):
                return
            for name in unread:
                self._follow(name)

    def _is_read(self, name: str) -> bool:
        """setup.py often looks for the version in an __init__.py, and runs none of it."""
        base = posixpath.basename(name)
        if base == _INIT:
            return name in self._imported
        is_prose = base.upper().startswith(("README", "LICENSE", "COPYING", "CHANGE"))
        return is_native(name) or (suffix_of(name) in _SCRIPTS and not is_prose)

    def _follow(self, name: str) -> None:
        self._read.add(name)
        mentions, here = mentions_of(self.found[name]), posixpath.dirname(name)
        self._imports.update((here, module) for module in mentions.imports)
        for path in mentions.paths:
            self.words.update(path.split("/"))
            if "*" in path and path.strip("*/."):
                pattern = re.escape(posixpath.normpath(path)).replace(r"\*", "[^/]*")
                self.patterns.add(re.compile(f"(^|/){pattern}$"))
            if path.startswith("../"):
                self.upward.add(Path(os.path.normpath(self.root / here / path.partition("*")[0])))

    def _modules(self) -> Iterator[str]:
        folders = {posixpath.dirname(name) for name in self.found if name.endswith(".py")}
        added = [
            folder
            for folder in folders
            if posixpath.basename(folder) in self.words and f"{folder}/{_INIT}" not in self.found
        ]
        for here, module in self._imports:
            dots = len(module) - len(module.lstrip("."))
            starts = (
                [posixpath.join(here, *[".."] * (dots - 1))] if dots else [self.folder, "", *added]
            )
            for start in {*starts, *([] if dots or f"{here}/{_INIT}" in self.found else [here])}:
                parts = module.lstrip(".").split(".")
                for depth in range(1, len(parts) + 1):
                    stem = posixpath.normpath(posixpath.join(start, *parts[:depth]))
                    yield from (f"{stem}.py", f"{stem}/{_INIT}")

    def is_named(self, name: str) -> bool:
        """Return whether the build compiles or imports this file, or names it in full."""
        folder, base = posixpath.split(name)
        if folder == self.folder and base in _SETUP_FILES:
            return True
        if is_native(name) or _OTHER_BUILD_FILE.fullmatch(base) or name in self._imported:
            return True
        if base in self.words:
            in_named_folder = (
                folder in (self.folder, "") or posixpath.basename(folder) in self.words
            )
            return in_named_folder or not base.endswith(".py")
        return False

    def _is_needed(self, name: str) -> bool:
        if self.is_named(name):
            return True
        if is_code(name) or not is_under(name, self.folder):
            return False
        # A bare suffix is the end of a computed name, as in `kind + ".flag"`.
        suffix = suffix_of(name)
        by_suffix = suffix and not self.words.isdisjoint((suffix, f"*{suffix}"))
        by_pattern = by_suffix or any(pattern.search(name) for pattern in self.patterns)
        return bool(by_pattern) and self.found[name].stat().st_size <= _SMALL

    def named_folders(self) -> set[str]:
        """Return the package's folders that the setup files name, and may test for."""
        named = [name for name in self._folders if posixpath.basename(name) in self.words]
        return {name for name in named if is_under(name, self.folder) and self._is_near(name)}

    def _is_near(self, name: str) -> bool:
        """Return whether the setup files name each folder between the package's top and `name`."""
        above = posixpath.relpath(name, self.folder or ".").split("/")[:-1]
        return all(part in self._module_names or part == "src" for part in above)

    @cached_property
    def _module_names(self) -> set[str]:
        return {part for word in self.words for part in word.split(".")}

    def package_files(self) -> set[str]:
        """Behind a link out of the folder: Python, and the small files of a Python package."""
        packages = {one.removesuffix(_INIT) for one in self.found if one.endswith(f"/{_INIT}")}
        starts = tuple(packages - {f"{self.folder}/"})
        return {
            name
            for name, path in self.found.items()
            if self.whole is not None and name not in self.taken and is_under(name, self.whole)
            if name.endswith(".py") or (name.startswith(starts) and path.stat().st_size <= _SMALL)
        }

    def training_outputs(self) -> set[str]:
        """Checkpoints and logs that nothing would put into the wheel.

        Such a file lies apart from the package's Python, and no link leads to it. The setup files
        name neither the file nor its folders, and have no wildcard that matches one of them.
        """
        python = [one for one in self.found if one.endswith(".py")]
        code_folders = {posixpath.dirname(one) for one in python} - {self.folder}
        is_package = posixpath.join(self.folder, _INIT) in self.found
        named = {part for word in self.words for part in (word, *word.split("."))}
        wildcards = [word for word in self.words if "*" in word]
        linked = [os.path.realpath(self.root / link) for link in self.links]

        def is_output(name: str) -> bool:
            parts = posixpath.relpath(name, self.folder or ".").split("/")
            top = posixpath.join(self.folder, parts[0])
            return not (
                any(is_under(f"{folder}/", top) for folder in code_folders)
                or named.intersection(parts)
                or any(fnmatch(part, wildcard) for part in parts for wildcard in wildcards)
                or any(map(self.found[name].resolve().is_relative_to, linked))
            )

        names = (one for one in self.taken if _TRAINING_OUTPUT.fullmatch(posixpath.basename(one)))
        inside = (one for one in names if is_under(one, self.folder) and one not in self.needed)
        return set() if is_package else set(filter(is_output, inside))

    def stubs(self) -> tuple[set[str], set[str], set[str]]:
        """All of them, those at the top, and the folders of packages that have no __init__.py."""
        python = [one for one in self.found if one.endswith(".py") and is_under(one, self.folder)]
        packages = {posixpath.dirname(one) for one in python if posixpath.basename(one) == _INIT}
        inner = packages - {self.folder}
        tops = {one for one in inner if posixpath.dirname(one) not in inner and self._is_near(one)}
        modules = {
            one
            for one in python
            if posixpath.basename(one)[:-3] in self.words
            and posixpath.dirname(one) not in inner
            and self._is_near(one)
        }
        top = modules | {posixpath.join(one, _INIT) for one in tops | (packages - inner)}
        nested = {f"{one}/{_INIT}" for one in inner if any(is_under(one, each) for each in tops)}
        bare = {posixpath.dirname(one) for one in python if self._is_near(one)} - packages
        return (top | nested) - self.needed, top - self.needed, bare
