"""Follow `git clone`, `cd` and `git checkout`, to learn what a later command installs."""

import posixpath
import re
from dataclasses import dataclass, field

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.init.repository import Repository
from envbuild.solve.recipe import origins
from envbuild.source.shell import ShellCommand, arguments

_VALUED = ("-b", "--branch", "--depth", "-j", "--jobs", "-c", "--config", "-o", "--origin")


@dataclass
class Clone:
    address: Text
    rev: str | None
    # It is the repository itself.
    is_own: bool
    # The notes clone it first, at no revision, and the folder or a fork may have been renamed.
    may_be_own: bool
    is_installed: bool = False

    @property
    def where(self) -> Location:
        return self.address.where


@dataclass
class Shell:
    """Notes leave out many a `cd ..`, so a path is known by the last folder in it that is known."""

    repository: Repository
    folder: str = "."
    # By the name of their folder.
    clones: dict[str, Clone] = field(default_factory=dict)
    exported: dict[str, str] = field(default_factory=dict)

    def follow(self, command: ShellCommand) -> bool:
        """Whether it is a command that only changes this state."""
        text = command.text
        if clone := re.match(r"git +clone\b(.*)", text):
            self._clone(list(arguments(clone[1], _VALUED)), command.where)
        elif moved := re.fullmatch(r"(?:cd|pushd|WORKDIR) +[\"']?([^\s\"']+)[\"']? *", text):
            self.folder = self.path(moved[1], command.where.file)
        elif checkout := re.match(r"git +(?:checkout|switch|reset +--hard)\b(.*)", text):
            revs = [word for option, word in arguments(checkout[1], ("-b", "-c")) if not option]
            if revs and (found := self.clone_at(self.folder)):
                found[0].rev = revs[0].removeprefix("tags/").removeprefix("origin/")
        elif export := re.fullmatch(r"(?:export|ENV) +(\w+)[= ][\"']?(.*?)[\"']? *", text):
            self.exported[export[1]] = export[2]
        else:
            return False
        return True

    def path(self, written: str, file: str) -> str:
        """From the repository's root, if it leads there; else in some clone or elsewhere."""
        relative = re.sub(r"^(\$\{?\w+\}?|~)?/|^\$\{?\w+\}?$", "", written)
        start = self.folder if relative == written else "."
        joined = posixpath.normpath(posixpath.join(start, relative))
        parts = joined.split("/")
        for index, part in reversed(list(enumerate(parts))):
            clone = self.clones.get(part)
            if self.repository.has(joined):
                break
            inner = "/".join(parts[index + 1 :]) or "."
            if clone and clone.may_be_own and inner != "." and self._is_proof(inner):
                clone.is_own = True
            if clone and not clone.is_own:
                if relative[:1] in "." or not self.repository.has(posixpath.normpath(relative)):
                    return joined
            elif clone or self.repository.is_called(part):
                joined = inner
        places = (joined, posixpath.normpath(relative), self.repository.beside(file, relative))
        return next(filter(self.repository.has, places), joined)

    def clone_at(self, path: str) -> tuple[Clone, str | None] | None:
        """The other project that holds this path, and the folder inside it."""
        parts = [] if self.repository.is_installable(path) else path.split("/")
        for index, part in reversed(list(enumerate(parts))):
            if (clone := self.clones.get(part)) and not clone.is_own:
                return clone, "/".join(parts[index + 1 :]) or None
        return None

    def _is_proof(self, path: str) -> bool:
        """That a clone with this path is the repository. A remote of another name takes more."""
        repository = self.repository
        return repository.is_installable(path) if repository.remote else repository.has(path)

    def _clone(self, given: list[tuple[str, str]], where: Location) -> None:
        words = [word for option, word in given if not option]
        address = next((word for word in words if "://" in word or "@" in word), None)
        if address is None:
            return
        name = origins.name_in(address) or address
        cloned = address.rstrip("/").rpartition("/")[2].removesuffix(".git")
        target = next(iter(words[words.index(address) + 1 :]), cloned)
        rev = next((word for option, word in given if option in _VALUED[:2]), None)
        is_own = self.repository.is_called(cloned) or self.repository.is_called(name)
        may_be_own = not (self.clones or rev)
        clone = Clone(Text.at(address, where), rev, is_own, may_be_own)
        self.clones[posixpath.basename(target.rstrip("/"))] = clone
