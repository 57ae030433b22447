"""Walk a user's folder, past what is no source: litter, envbuild's own files and data sets."""

import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

COMPILED = frozenset({".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".pyx", ".rs", ".f", ".f90"})
INCLUDED = frozenset({".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".pxd", ".pxi"})
# A folder that shows no code among this many entries holds data.
_ENTRIES_WITHOUT_CODE = 2000
_LITTER = frozenset({".git", ".hg", ".svn", "__pycache__", ".DS_Store", ".pytest_cache"})
_PACKAGE_FILES = ("setup.py", "pyproject.toml", "envbuild.yaml")
# Left beside a setup.py by a build for another environment, or by envbuild itself.
_BUILT = frozenset({"build", "dist", ".eggs"})
# What setuptools and CMake put into such a folder.
_BUILD_TREE = re.compile(r"(lib|temp|bdist|scripts|src)[.-].+|lib|.*\.egg|CMakeFiles|_deps")
_BUILD_PRODUCTS = (".o", ".pyc", ".so")
# An environment, a cache, an unpacked bundle, and what `render` wrote.
_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "envbuild_probe", ".rendered.json")
_OWN_FILE = re.compile(r"[0-9a-f]{16}\.tar|envbuild\.ya?ml|\..*\.(partial|writing)")
# A package's own data may have these endings too, so the file's first lines decide.
_OWN_STARTS = {
    ".lock.json": re.compile(rb'"format": \d+,.*"recipe": "', re.DOTALL),
    ".report.json": re.compile(rb'"format": \d+,\s*"name": '),
    ".report.html": re.compile(rb'content="envbuild report'),
}
_BUNDLE_PART = re.compile(r"(.+)\.(tar(\.\d{3})?|join\.sh)")
# The time of every file in a bundle.
_BUNDLE_TIME = 946_684_800


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def is_native(name: str) -> bool:
    return suffix_of(name) in COMPILED or suffix_of(name) in INCLUDED


def is_code(name: str) -> bool:
    return is_native(name) or name.endswith(".py")


def _is_bundle(folder: Path, name: str) -> bool:
    if part := _BUNDLE_PART.fullmatch(name):
        for start in (folder / f"{part[1]}.tar", folder / f"{part[1]}.tar.001"):
            with suppress(OSError, tarfile.TarError), start.open("rb") as file:
                first = tarfile.TarInfo.frombuf(file.read(tarfile.BLOCKSIZE), "utf-8", "replace")
                return first.mtime == _BUNDLE_TIME and first.name.startswith(f"{part[1]}/")
    return False


def _is_lock_or_report(file: Path) -> bool:
    for ending, start in _OWN_STARTS.items():
        if file.name.endswith(ending) and os.path.isfile(file):
            with suppress(OSError), file.open("rb") as content:
                return bool(start.search(content.read(4096)))
    return False


def _is_envbuilds(folder: Path, name: str, beside: set[str]) -> bool:
    """Recognise a recipe, a lock or an output. Each would make a build change its own source."""
    stem, suffix = os.path.splitext(name)
    # A recipe is known by its lock, and a published file by its report.
    witness = f"{stem}.lock.json" if suffix in (".yaml", ".yml") else f"{name}.report.json"
    return (
        bool(_OWN_FILE.fullmatch(name))
        or (witness in beside and _is_lock_or_report(folder / witness))
        or (name.endswith(tuple(_OWN_STARTS)) and _is_lock_or_report(folder / name))
        or _is_bundle(folder, name)
    )


def entries_of(folder: Path) -> list["os.DirEntry[str]"]:
    """Sorted by name."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    names = {entry.name for entry in entries}
    is_package = not names.isdisjoint(
        _PACKAGE_FILES[:2] if "__init__.py" in names else _PACKAGE_FILES
    )
    is_build_folder = folder.name in _BUILT and any(
        (folder.parent / name).exists() for name in _PACKAGE_FILES
    )

    def is_source(entry: "os.DirEntry[str]") -> bool:
        if entry.name in _LITTER or entry.name.endswith(".egg-info"):
            return False
        if not is_folder(entry):
            return not _is_envbuilds(folder, entry.name, names)
        # `render --out .` may have written into a folder of the user's code.
        marks = _MARKS[:-1] if os.path.exists(f"{entry.path}/__init__.py") else _MARKS
        marked = any(os.path.exists(f"{entry.path}/{mark}") for mark in marks)
        if marked or entry.name.endswith(".partial"):
            return False
        if is_build_folder and _BUILD_TREE.fullmatch(entry.name):
            return False
        # `dist` may as well hold the sources of distance functions.
        return not (is_package and entry.name in _BUILT) or _holds_sources(Path(entry.path))

    return list(filter(is_source, entries))


def _holds_sources(folder: Path) -> bool:
    """Return whether a folder named like a build's output holds code that a person wrote."""
    if not os.access(folder, os.R_OK | os.X_OK) or (folder / "CMakeCache.txt").exists():
        return False
    for entry in entries_of(folder):
        if entry.is_dir(follow_symlinks=False):
            if _holds_sources(Path(entry.path)):
                return True
        elif is_code(entry.name):
            return True
    return False


def is_build_output(root: Path, name: str) -> bool:
    """Return whether the path `name` is something that no fresh checkout of `root` would hold."""
    if name.endswith(_BUILD_PRODUCTS):
        return True
    folder = root
    for part in name.split("/"):
        if part not in {entry.name for entry in entries_of(folder)}:
            return True
        folder /= part
    return False


def is_folder(entry: "os.DirEntry[str]") -> bool:
    """Or a link to one. A loop of links is none."""
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def holds_data(folder: Path) -> bool:
    """Whether it is large and starts with no code."""

    def names() -> Iterator[str]:
        for _, folders, files in os.walk(folder):
            folders.sort()
            yield from sorted(files, key=is_code, reverse=True)
            yield from folders

    seen = 0
    for seen, name in enumerate(islice(names(), _ENTRIES_WITHOUT_CODE), 1):  # noqa: B007
        if is_code(name):
            return False
    return seen == _ENTRIES_WITHOUT_CODE


def repository_of(folder: Path) -> Path | None:
    """Find the top of the nearest git checkout that holds the folder."""
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)


class GitIgnores:
    """The rules of .gitignore files, whether or not git or a repository is at hand."""

    def __init__(self, root: Path, package: Path) -> None:
        """Those two are wanted, so a rule that ignores either as a whole does not count."""
        self._tops = [repository_of(root) or root]
        self._wanted = [root, package]
        self._rules: dict[Path, GitIgnoreSpec | None] = {}

    def _rules_in(self, folder: Path) -> "GitIgnoreSpec | None":
        from pathspec import GitIgnoreSpec

        if folder not in self._rules:
            files = filter(os.path.isfile, (folder / ".git/info/exclude", folder / ".gitignore"))
            lines = [line for file in files for line in os.fsdecode(file.read_bytes()).splitlines()]
            self._rules[folder] = None
            with suppress(ValueError):  # git passes over a bad pattern too
                self._rules[folder] = GitIgnoreSpec.from_lines(lines) if lines else None
        return self._rules[folder]

    def match(self, path: Path, *, is_folder: bool) -> bool:
        wanted, self._wanted = self._wanted, []
        for folder in wanted:
            self._tops += [folder] if self.match(folder, is_folder=True) else []
        top = next(one for one in self._tops[::-1] if path.is_relative_to(one))
        for folder in (one for one in path.parents if one.is_relative_to(top)):
            if rules := self._rules_in(folder):
                name = path.relative_to(folder).as_posix() + "/" * is_folder
                if (ignored := rules.check_file(name).include) is not None:
                    return ignored
        return False
