"""Follow `git clone`, `cd`, `git checkout` and `export`, to learn what later commands install."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.init.claims import Trust
from envbuild.init.repository import Repository
from envbuild.solve.recipe import origins
from envbuild.source.packaging.requirements_file import name_beside
from envbuild.source.shell import ShellCommand, arguments

_BRANCH_OPTIONS = ("-b", "--branch")
_CLONE_OPTIONS = (*_BRANCH_OPTIONS, "--depth", "-j", "--jobs", "-c", "--config", "-o", "--origin")
_CLONE = re.compile(r"git +clone\b(.*)")
_CHANGE_FOLDER = re.compile(r"(?:cd|pushd|WORKDIR) +[\"']?([^\s\"']+)[\"']? *")
_CHECKOUT = re.compile(r"git +(?:checkout|switch|reset +--hard)\b(.*)")
_EXPORT = re.compile(r"(?:export|ENV) +(\w+)[= ][\"']?(.*?)[\"']? *")
# The start of a path on the author's machine: /, ~/ or a variable.
_ABSOLUTE_START = re.compile(r"^(\$\{?\w+\}?|~)?/|^\$\{?\w+\}?$")


@dataclass
class Clone:
    """A git repository that the instructions clone."""

    address: Text
    rev: str | None
    # That of the line which clones it.
    trust: Trust
    # It is the repository that is being read.
    is_own: bool
    # It is cloned first and at no revision, so it may be this repository under another name.
    may_be_own: bool
    is_installed: bool = False


class PlaceInClone(NamedTuple):
    """A folder in the clone of another project. `subdir` is None for its root."""

    clone: Clone
    subdir: str | None


@dataclass
class ShellState:
    """What a shell would remember between the commands of one file."""

    repository: Repository
    folder: str = "."
    # By the name of their folder.
    clones: dict[str, Clone] = field(default_factory=dict)
    # In order, with those whose folder a later clone has taken.
    all_clones: list[Clone] = field(default_factory=list)
    exported: dict[str, str] = field(default_factory=dict)

    def follow(self, command: ShellCommand, trust: Trust) -> bool:
        """Apply a command that only changes this state, and return whether it was one."""
        if clone := _CLONE.match(command.text):
            self._clone(clone[1], command.where, trust)
        elif change := _CHANGE_FOLDER.fullmatch(command.text):
            self.folder = self.resolve(change[1], command.where.file)
        elif checkout := _CHECKOUT.match(command.text):
            self._check_out(checkout[1])
        elif export := _EXPORT.fullmatch(command.text):
            self.exported[export[1]] = export[2]
        else:
            return False
        return True

    def resolve(self, written: str, file: str) -> str:
        """Return a command's path from the repository's root, or else from some clone.

        READMEs leave out many a `cd ..`. So a path is judged by the last folder in it that is
        known, and may also count from the root or from `file`, which holds the command.
        """
        repository = self.repository
        relative = _ABSOLUTE_START.sub("", written)
        start = self.folder if relative == written else "."
        path = posixpath.normpath(posixpath.join(start, relative))
        from_root = posixpath.normpath(relative)

        parts = path.split("/")
        for index in reversed(range(len(parts))):
            if repository.has(path):
                break
            clone = self.clones.get(parts[index])
            inner = "/".join(parts[index + 1 :]) or "."
            if clone and clone.may_be_own and self._shows_own_clone(inner):
                clone.is_own = True
            if clone and not clone.is_own:
                if not relative or relative.startswith(".") or not repository.has(from_root):
                    return path
            elif clone or repository.is_called(parts[index]):
                path = inner

        for candidate in (path, from_root, name_beside(file, relative)):
            if repository.has(candidate):
                return candidate
        return path

    def clone_at(self, path: str) -> PlaceInClone | None:
        """Find the clone of another project that holds this path."""
        if self.repository.is_installable(path):
            return None
        parts = path.split("/")
        for index in reversed(range(len(parts))):
            clone = self.clones.get(parts[index])
            if clone and not clone.is_own:
                return PlaceInClone(clone, "/".join(parts[index + 1 :]) or None)
        return None

    def _shows_own_clone(self, path: str) -> bool:
        """Return whether a path inside a clone shows that the clone is this repository.

        If the git remote has another name, the path must hold a setup.py or a pyproject.toml here.
        With no remote, it need only exist.
        """
        if path == ".":
            return False
        if self.repository.remote:
            return self.repository.is_installable(path)
        return self.repository.has(path)

    def _check_out(self, text: str) -> None:
        revs = [word for option, word in arguments(text, ("-b", "-c")) if not option]
        place = self.clone_at(self.folder)
        if revs and place:
            place.clone.rev = revs[0].removeprefix("tags/").removeprefix("origin/")

    def _clone(self, text: str, where: Location, trust: Trust) -> None:
        """Remember what `git clone` fetches, and into which folder."""
        address = folder = rev = None
        for option, word in arguments(text, _CLONE_OPTIONS):
            if option in _BRANCH_OPTIONS:
                rev = rev or word
            elif option:
                continue
            elif address:
                folder = folder or word
            elif "://" in word or "@" in word:
                address = word
        if address is None:
            return

        default_folder = address.rstrip("/").rpartition("/")[2].removesuffix(".git")
        names = (default_folder, origins.name_in(address) or address)
        is_own = any(self.repository.is_called(name) for name in names)
        may_be_own = not self.clones and not rev
        clone = Clone(Text.at(address, where), rev, trust, is_own, may_be_own)
        self.clones[posixpath.basename((folder or default_folder).rstrip("/"))] = clone
        self.all_clones.append(clone)
