"""Guess which files a package's build reads, by following its setup files to all that they name.

This is what lets a user edit Python, or train in the checkout, with nothing compiled again. The
guess decides a source's hash, which locks record: any change to these rules makes locks stale.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from envbuild.source.checkout import Checkout, is_code, is_native, suffix_of
from envbuild.source.ignored import GitIgnores
from envbuild.source.packaging.referenced_files import references_of

_INIT = "__init__.py"
_SETUP_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "MANIFEST.in", "Makefile", "meson.build")
_OTHER_BUILD_FILE = re.compile(
    r"CMakeLists\.txt|.*\.(cmake|a)|lib.*\.so(\.\d+)*|Cargo\.(toml|lock)"
)
_SCRIPT_SUFFIXES = (".py", ".sh", ".cmake", ".mk", ".txt", ".toml", ".cfg", ".in", ".build", "")
_PROSE = ("README", "LICENSE", "COPYING", "CHANGE")
# A file that is larger, and is neither code nor named in full, is data.
_SMALL = 16 << 20
# Checkpoints and logs, which a training run writes into the checkout.
_TRAINING_OUTPUT = re.compile(
    r".*\.(pth|pth\.tar|pt|ckpt|safetensors|log)|events\.out\.tfevents\..*"
)


def is_under(name: str, folder: str) -> bool:
    """Return whether a name lies below a folder. Every name lies below "", the root."""
    return not folder or name.startswith(f"{folder}/")


class Stubs(NamedTuple):
    """These stand in for the Python that an editable build lists, but does not read."""

    # The Python files to stage without their content.
    files: frozenset[str] = frozenset()
    # Those of them that decide the names of the top-level packages and modules.
    top_level: frozenset[str] = frozenset()
    # The folders of Python files that have no `__init__.py`.
    namespace_folders: frozenset[str] = frozenset()


class BuildInputs:
    """This collects the files around one package. Call `collect`, then `follow_references`.

    All names count from the checkout's root.
    """

    def __init__(self, checkout: Checkout, package: str, copied_folder: str | None) -> None:
        """Start with no files. `package` is the folder of the setup files.

        `copied_folder` is staged whole. An editable package has none, and gets only what it needs.
        """
        self.root = checkout.root
        self.package = package
        self._checkout = checkout
        self._copied_folder = copied_folder
        self._ignores = GitIgnores(self.root, self.root / package)

        # Every file that was seen, whether or not the build gets it.
        self.files: dict[str, Path] = {}
        # The links that are staged as links, with their targets.
        self.links: dict[str, str] = {}
        # The files of the copied folder.
        self.copied: set[str] = set()
        # The files that the build reads, as far as can be told.
        self.needed: set[str] = set()
        # The paths that the needed files name with `../`.
        self.paths_above: set[Path] = set()

        self._folders: set[str] = set()
        # These are entered only once a needed file names them.
        self._ignored_folders: list[str] = []
        # The needed files whose references are known, and those references:
        self._followed: set[str] = set()
        # every part of every path,
        self._words: set[str] = set()
        # the paths that hold a wildcard, such as `flags/*`,
        self._patterns: set[re.Pattern[str]] = set()
        # and each import, with the folder of the file that has it.
        self._imports: set[tuple[str, str]] = set()
        self._imported_files: set[str] = set()

    # Collecting the files

    def collect(self, folder: str, *, is_copied: bool = False) -> None:
        """Add the files of a folder, and of those below it that may hold code."""
        is_copied = is_copied or folder == self._copied_folder
        for entry in self._checkout.build_entries(folder):
            path = self.root / entry.name
            if entry.is_link and self._can_stay_a_link(entry.name):
                self.links[entry.name] = os.readlink(path)
            elif entry.is_folder:
                self._enter(entry.name, is_copied=is_copied)
            elif entry.is_file and entry.name not in self.files:
                self.files[entry.name] = path
                is_linked_data = entry.is_link and not self._is_small(entry.name)
                if is_copied and not is_linked_data:
                    self.copied.add(entry.name)

    def _is_small(self, name: str) -> bool:
        return self.files[name].stat().st_size <= _SMALL

    def _can_stay_a_link(self, name: str) -> bool:
        """Return whether a link would still lead to its target in the staged copy."""
        link = self.root / name
        home = self.package if self._copied_folder is None else self._copied_folder
        if not is_under(name, home):
            return False
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), os.readlink(link)))
        if target.startswith(("/", "../")) or not is_under(f"{target}/", home):
            return False
        if not Path(os.path.realpath(link)).is_relative_to(os.path.realpath(self.root / home)):
            return False
        # Where only the needed files are staged, a link to a file could dangle.
        return self._copied_folder is not None or link.is_dir()

    def _enter(self, folder: str, *, is_copied: bool) -> None:
        """Collect a folder's files, unless it holds data or git ignores it."""
        path = self.root / folder
        if not os.access(path, os.R_OK | os.X_OK):
            return
        if path.is_symlink():
            if _leads_to_ancestor(path):
                return
            # Anything but a Python package behind a link is probably a data set.
            is_copied = is_copied and (path / _INIT).exists()
        self._folders.add(folder)
        leads_to_package = is_under(f"{self.package}/", folder)
        if is_copied or leads_to_package:
            self.collect(folder, is_copied=is_copied)
        elif self._ignores.match(path, is_folder=True):
            self._ignored_folders.append(folder)
        elif not self._checkout.holds_data(folder):
            self.collect(folder)

    # Following references

    def follow_references(self) -> None:
        """Fill `needed`: the setup files, what they name, what that names, and so on."""
        while True:
            named_folders = [name for name in self._ignored_folders if self._has_named_base(name)]
            for folder in named_folders:
                self._ignored_folders.remove(folder)
                if not self._checkout.holds_data(folder):
                    self.collect(folder)
            self._imported_files = set(self._files_for_imports())
            self.needed = {name for name in self.files if self._is_needed(name)}
            unread = [name for name in self.needed - self._followed if self._may_refer(name)]
            if not (named_folders or unread):
                return
            for name in unread:
                self._follow(name)

    def _has_named_base(self, name: str) -> bool:
        """Return whether the last part of a name is part of a path that a needed file names."""
        return posixpath.basename(name) in self._words

    def _may_refer(self, name: str) -> bool:
        """Return whether a needed file may lead the build to further files."""
        basename = posixpath.basename(name)
        if basename == _INIT:
            # setup.py often looks for the version in an __init__.py, and runs none of it.
            return name in self._imported_files
        if is_native(name):
            return True
        return suffix_of(name) in _SCRIPT_SUFFIXES and not basename.upper().startswith(_PROSE)

    def _follow(self, name: str) -> None:
        """Record the paths and imports in one file."""
        self._followed.add(name)
        folder = posixpath.dirname(name)
        references = references_of(self.files[name])
        self._imports.update((folder, module) for module in references.imports)
        for path in references.paths:
            self._words.update(path.split("/"))
            if "*" in path and path.strip("*/."):
                pattern = re.escape(posixpath.normpath(path)).replace(r"\*", "[^/]*")
                self._patterns.add(re.compile(f"(^|/){pattern}$"))
            if path.startswith("../"):
                before_wildcard = path.partition("*")[0]
                self.paths_above.add(Path(os.path.normpath(self.root / folder / before_wildcard)))

    def _files_for_imports(self) -> Iterator[str]:
        """Yield every name that one of the recorded imports could load, existing or not."""
        python_folders = {posixpath.dirname(name) for name in self.files if name.endswith(".py")}
        # A named folder that is no package may have been added to `sys.path`.
        search_path = [self.package, ""]
        for folder in python_folders:
            if self._has_named_base(folder) and f"{folder}/{_INIT}" not in self.files:
                search_path.append(folder)

        for importer_folder, module in self._imports:
            if module.startswith("."):
                levels_up = len(module) - len(module.lstrip(".")) - 1
                starts = [posixpath.join(importer_folder, "../" * levels_up)]
            elif f"{importer_folder}/{_INIT}" in self.files:
                starts = search_path
            else:
                starts = [*search_path, importer_folder]
            for start in starts:
                stem = start
                for part in module.lstrip(".").split("."):
                    stem = posixpath.normpath(posixpath.join(stem, part))
                    yield f"{stem}.py"
                    yield f"{stem}/{_INIT}"

    def is_named(self, name: str) -> bool:
        """Return whether the build compiles or imports this file, or names it in full."""
        folder, basename = posixpath.split(name)
        if folder == self.package and basename in _SETUP_FILES:
            return True
        if is_native(name) or _OTHER_BUILD_FILE.fullmatch(basename):
            return True
        if name in self._imported_files:
            return True
        if basename not in self._words:
            return False
        # Many folders have a `version.py`, so for Python the folder must be named too.
        is_in_named_folder = folder in (self.package, "") or self._has_named_base(folder)
        return is_in_named_folder or not basename.endswith(".py")

    def _is_needed(self, name: str) -> bool:
        """Return whether a file is named in full, or is small and matches a wildcard."""
        if self.is_named(name):
            return True
        if is_code(name) or not is_under(name, self.package):
            return False
        # A bare suffix is the end of a computed name, as in `kind + ".flag"`.
        suffix = suffix_of(name)
        has_named_suffix = bool(suffix) and not self._words.isdisjoint((suffix, f"*{suffix}"))
        matches = has_named_suffix or any(pattern.search(name) for pattern in self._patterns)
        return matches and self._is_small(name)

    # What else the staged copy has or lacks. Ask these after `follow_references`.

    @cached_property
    def _named_modules(self) -> set[str]:
        """Split the words at their dots, since `pkg.ops._C` names the folders `pkg` and `ops`."""
        parts: set[str] = set()
        for word in self._words:
            parts.update(word.split("."))
        return parts

    def _has_named_parents(self, name: str) -> bool:
        """Return whether the setup files name each folder between the package's top and `name`."""
        parents = posixpath.relpath(name, self.package or ".").split("/")[:-1]
        return all(parent in self._named_modules or parent == "src" for parent in parents)

    def named_folders(self) -> set[str]:
        """Return the package's folders that the setup files name, and may test for."""
        folders = set()
        for folder in self._folders:
            is_own = is_under(folder, self.package)
            if is_own and self._has_named_base(folder) and self._has_named_parents(folder):
                folders.add(folder)
        return folders

    def python_packages(self) -> set[str]:
        """Return the folders below the root that have an `__init__.py`."""
        return {posixpath.dirname(name) for name in self.files if name.endswith(f"/{_INIT}")}

    def linked_package_files(self) -> set[str]:
        """Return what a copied folder needs from behind its links, beyond what is copied.

        That is all Python, and the small files of Python packages.
        """
        if self._copied_folder is None:
            return set()
        in_packages = tuple(f"{folder}/" for folder in self.python_packages() - {self.package})
        linked = set()
        for name in self.files.keys() - self.copied:
            if not is_under(name, self._copied_folder):
                continue
            if name.endswith(".py") or (name.startswith(in_packages) and self._is_small(name)):
                linked.add(name)
        return linked

    def training_outputs(self) -> set[str]:
        """Return the copied checkpoints and logs that nothing would put into the wheel.

        Such a file lies apart from the package's Python, and no link leads to it. The setup files
        name neither the file nor its folders, and have no wildcard that matches one of them.
        """
        if posixpath.join(self.package, _INIT) in self.files:  # all of it is a Python package
            return set()
        python = [name for name in self.files if name.endswith(".py")]
        python_folders = {posixpath.dirname(name) for name in python} - {self.package}
        named = self._words | self._named_modules
        wildcards = [word for word in self._words if "*" in word]
        link_targets = [os.path.realpath(self.root / link) for link in self.links]

        def may_be_in_wheel(name: str) -> bool:
            parts = posixpath.relpath(name, self.package or ".").split("/")
            top = posixpath.join(self.package, parts[0])
            if any(is_under(f"{folder}/", top) for folder in python_folders):
                return True
            for part in parts:
                if part in named or any(fnmatch(part, wildcard) for wildcard in wildcards):
                    return True
            real_path = self.files[name].resolve()
            return any(real_path.is_relative_to(target) for target in link_targets)

        outputs = set()
        for name in self.copied - self.needed:
            looks_like_output = _TRAINING_OUTPUT.fullmatch(posixpath.basename(name))
            if looks_like_output and is_under(name, self.package) and not may_be_in_wheel(name):
                outputs.add(name)
        return outputs

    def stubs(self) -> Stubs:
        """Return the stubs that let `find_packages` and `py_modules` see the package's layout."""
        python = [n for n in self.files if n.endswith(".py") and is_under(n, self.package)]
        packages = {posixpath.dirname(name) for name in python if posixpath.basename(name) == _INIT}
        subpackages = packages - {self.package}

        def is_top_level(name: str) -> bool:
            return posixpath.dirname(name) not in subpackages and self._has_named_parents(name)

        top_packages = {folder for folder in subpackages if is_top_level(folder)}
        top_level = {posixpath.join(folder, _INIT) for folder in top_packages}
        if self.package in packages:
            top_level.add(posixpath.join(self.package, _INIT))
        for name in python:
            if self._has_named_base(name.removesuffix(".py")) and is_top_level(name):
                top_level.add(name)

        below_top = tuple(f"{folder}/" for folder in top_packages)
        nested = {f"{folder}/{_INIT}" for folder in subpackages if folder.startswith(below_top)}
        folders = {posixpath.dirname(name) for name in python if self._has_named_parents(name)}
        return Stubs(
            files=frozenset((top_level | nested) - self.needed),
            top_level=frozenset(top_level - self.needed),
            namespace_folders=frozenset(folders - packages),
        )


def _leads_to_ancestor(link: Path) -> bool:
    """Return whether following a link to a folder would go round in a loop."""
    target = os.path.realpath(link)
    return any(Path(os.path.realpath(parent)).is_relative_to(target) for parent in link.parents)
