"""A folder's files, by the names that messages and the recipe give them."""

import os
import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PurePosixPath

from envbuild.core import text
from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.core.events import warn

_SUFFIXES = ("", ".py", ".txt", ".yml", ".yaml", ".toml", ".cfg", ".md", ".rst", ".sh", ".in")
_STARTS_ANEW = re.compile(r"[`\[*\\]|(cd|bash|sh|conda|pip3?|python3?|git) ")
_INVISIBLE = re.compile("[\u200b\ufeff\x1a\0]")


def _is_readable(path: Path) -> bool:
    if not (readable := os.access(path, os.R_OK)):
        warn(f"{path} was skipped: it cannot be read")
    return readable


class Repository:
    def __init__(self, root: Path, remote: str = "") -> None:
        """`remote` is the address that it was cloned from, if that is known."""
        self.root, self.remote = root, remote
        paths = filter(_is_readable, text.walk(root, _SUFFIXES))
        found = (path.relative_to(root).as_posix() for path in paths)
        # Shallow files first: they speak for the whole project.
        self.files = dict.fromkeys(sorted(found, key=lambda name: (name.count("/"), name)))
        self._folders = {str(one) for name in self.files for one in PurePosixPath(name).parents}
        marks = self.matching(r".+/(requirements?\.txt|environment\.ya?ml|\.gitmodules)")
        carried = {posixpath.dirname(name) for name in marks}
        # With a README and a list of its own, a folder is another project.
        readmes = map(posixpath.dirname, self.matching(r".+/readme(\.\w+)?"))
        self._vendored = sorted(carried.intersection(readmes), key=len)

    def is_called(self, name: str) -> bool:
        """An archive's folder has the branch after the name."""
        names = self.root.resolve().name, self.remote.rstrip("/").rpartition("/")[2]
        plain = (re.sub(r"(-main|-master|\.git)$", "", one.lower()) for one in names if one)
        return name.lower() in plain

    def has(self, path: str) -> bool:
        return path == "." or path in self.files or path in self._folders

    def is_empty(self, folder: str) -> bool:
        path = self.root / folder
        return not (os.path.isdir(path) and os.access(path, os.R_OK) and os.listdir(path))

    def vendored_in(self, file: str) -> str | None:
        """The folder of the other project that holds this file."""
        return next((one for one in self._vendored if file.startswith(f"{one}/")), None)

    def project_above(self, file: str) -> bool:
        """Whether it is in a package below the root."""
        return any(self.is_installable(str(one)) for one in PurePosixPath(file).parents[:-1])

    def matching(self, pattern: str) -> list[str]:
        return [name for name in self.files if re.fullmatch(pattern, name, re.IGNORECASE)]

    def beside(self, file: str, path: str) -> str:
        """A path that `file` names, from the root."""
        joined = os.path.join(os.path.dirname(file), path.replace("\\", "/"))
        return Path(os.path.normpath(joined)).as_posix()

    def is_installable(self, path: str) -> bool:
        """Whether a project or a package's file is at this path inside the repository."""
        if path.endswith((".whl", ".tar.gz", ".zip")):
            file = os.path.realpath(self.root / path)
            return os.path.isfile(file) and Path(file).is_relative_to(self.root.resolve())
        files = (posixpath.normpath(f"{path}/{name}") for name in ("setup.py", "pyproject.toml"))
        return any(file in self.files for file in files)

    def read(self, name: str) -> str:
        content = _INVISIBLE.sub("", text.read(self.root / name).text).replace("\u00a0", " ")
        return re.sub(r"\r+\n?", "\n", content)

    def lines(self, name: str, *, fences: bool = False) -> Iterator[Text]:
        """With a line that ends in a backslash joined to the next.

        In Markdown, which has `fences`, a backslash may also only end a line of text or a command.
        """
        held: list[str] = []
        lines = [*self.read(name).split("\n"), ""]
        for number, (line, following) in enumerate(pairwise([*lines, ""]), 1):
            held.append(line.strip().removesuffix("\\"))
            is_apart = fences and _STARTS_ANEW.match(following.strip())
            if is_apart or not line.rstrip().endswith("\\"):
                yield Text.at(" ".join(held).strip(), Location(name, number - len(held) + 1))
                held = []
