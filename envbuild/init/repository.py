"""A checkout as `init` asks about it: by the relative names that messages and recipes use."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from envbuild.core import text
from envbuild.core.document import Text
from envbuild.core.errors import InputError
from envbuild.core.platform import Platform
from envbuild.init.usage import Usage, usage_of
from envbuild.source.checkout import Checkout
from envbuild.source.packaging.requirements_file import clean_text, logical_lines

_SUFFIXES = ("", ".py", ".txt", ".yml", ".yaml", ".toml", ".cfg", ".md", ".rst", ".sh", ".in")
_LOCK_SUFFIXES = (".lock", ".freeze")
_PROJECT_FILES = ("setup.py", "pyproject.toml")


class Repository:
    """The text files of a checkout. Readers only ask it questions, and never change it."""

    def __init__(
        self, checkout: Checkout, remote: str = "", platform: Platform = Platform.X86_64
    ) -> None:
        """List the files. `remote` is the address that it was cloned from, if that is known.

        Markers in its files are judged for `platform`.
        """
        self.platform = platform
        self.checkout = checkout
        self.root = checkout.root
        self.remote = remote
        # An ordered set. Shallow files come first, because they speak for the whole project.
        names = checkout.names(_SUFFIXES + _LOCK_SUFFIXES)
        names.sort(key=lambda name: (name.count("/"), name))
        self.files = dict.fromkeys(names)
        self._folders: set[str] = set()
        for folder in {posixpath.dirname(name) for name in names}:
            self._folders.update(map(str, [PurePosixPath(folder), *PurePosixPath(folder).parents]))
        self._texts: dict[str, str] = {}

    @cached_property
    def usage(self) -> Usage:
        """Find what the scripts import."""
        return usage_of(self.checkout)

    def is_called(self, name: str) -> bool:
        """Return whether the folder or the git remote has this name.

        An unpacked archive has the branch after the name, as in "paper-main".
        """
        for own_name in (self.root.resolve().name, self.remote.rstrip("/").rpartition("/")[2]):
            if own_name and re.sub(r"(-main|-master|\.git)$", "", own_name.lower()) == name.lower():
                return True
        return False

    def has(self, path: str) -> bool:
        """Return whether the path is the root, a text file, or a folder that holds one."""
        return path == "." or path in self.files or path in self._folders or self._is_project(path)

    def matching(self, pattern: str) -> list[str]:
        """List the files whose whole name matches a regular expression, in any case of letters."""
        compiled = re.compile(pattern, re.IGNORECASE)
        return [name for name in self.files if compiled.fullmatch(name)]

    def is_installable(self, path: str) -> bool:
        """Return whether pip could install this path: it is a project, a wheel or an archive."""
        if path.endswith((".whl", ".tar.gz", ".zip")):
            return self._has_file(path)
        return self._is_project(path)

    def is_in_subproject(self, file: str) -> bool:
        """Return whether a file belongs to an installable project below the root."""
        return any(self._is_project(str(folder)) for folder in PurePosixPath(file).parents[:-1])

    def _is_project(self, folder: str) -> bool:
        """Ask the disk, because authors often make git ignore a project that they clone."""
        return any(self._has_file(posixpath.join(folder, name)) for name in _PROJECT_FILES)

    def _has_file(self, path: str) -> bool:
        """Return whether a readable file is at this path, and the path stays inside the root."""
        file = self.root / path
        if not (os.path.isfile(file) and os.access(file, os.R_OK)):
            return False
        is_relative = not posixpath.normpath(path).startswith(("/", "../"))
        return is_relative and file.resolve().is_relative_to(self.root.resolve())

    def read(self, name: str) -> str:
        """Return a file's text, with "\\n" for every line end and without invisible characters."""
        if name not in self._texts:
            self._texts[name] = clean_text(text.read(self.root / name).text)
        return self._texts[name]

    def read_if_there(self, name: str) -> str | None:
        """Return the text of any readable file inside the root, even one that git ignores."""
        try:
            return self.read(name) if name in self.files or self._has_file(name) else None
        except InputError:  # it is too large
            return None

    def lines(self, name: str) -> Iterator[Text]:
        """Yield a file's stripped lines. One that ends in a backslash is joined to the next."""
        return logical_lines(self.read(name), name)
