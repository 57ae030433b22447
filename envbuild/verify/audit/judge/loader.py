"""glibc's search for libraries, followed on paper."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from envbuild.binaries.binary import Binary
from envbuild.verify.audit.environment import AuditedEnvironment
from envbuild.verify.audit.rules import rules

_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN\}")


@dataclass(eq=False)
class Loaded:
    path: str
    binary: Binary
    # Its RPATH and those of the binaries that brought it in, which its own needs inherit.
    rpath: tuple[str, ...]
    runpath: tuple[str, ...]
    # None for a library that was not found.
    needs: dict[str, "Loaded | None"] = field(default_factory=dict)
    # Libraries that lie in a wheel's folder that no search path names.
    off_path: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Load:
    """One dlopen: what it added to the process, and where those binaries' symbols may come from."""

    root: Loaded
    added: list[Loaded]
    scope: list[Loaded]

    @cached_property
    def absent(self) -> set[str]:
        return {name for loaded in self.scope for name, found in loaded.needs.items() if not found}


class LoadedProcess:
    def __init__(self, environment: AuditedEnvironment) -> None:
        self._environment = environment
        self._tree = environment.tree
        self._known: dict[str, Loaded] = {}  # by real path, and by each name that it answers to
        self._global: list[Loaded] = []
        self._program_rpath: tuple[str, ...] = ()
        self._in_wheels: dict[str, str] = {}
        for path in environment.importable:
            for name in (self._tree.binary(path).soname or "", posixpath.basename(path)):
                self._in_wheels.setdefault(name, path)

    def start(self, program: str) -> Load:
        load = self.open(program, is_global=True)
        self._program_rpath = load.root.rpath
        return load

    def open(self, path: str, *, is_global: bool = False) -> Load:
        """Load a binary for good, so that later ones find its libraries by name."""
        load = self._load(path, self._known)
        if is_global:
            self._global = load.scope
        return load

    def try_open(self, path: str) -> Load:
        """What loading a binary would do, leaving the process as it is."""
        return self._load(path, dict(self._known))

    def _load(self, path: str, known: dict[str, Loaded]) -> Load:
        added: list[Loaded] = []

        def admit(found: str, rpath: tuple[str, ...]) -> Loaded:
            real = self._tree.resolve(found)
            if real not in known:
                added.append(loaded := self._describe(found, real, rpath))
                known[real] = loaded
                known.setdefault(loaded.binary.soname or real, loaded)
            return known[real]

        root = admit(path, self._program_rpath)
        for loaded in added:  # it grows meanwhile: the loader goes breadth first
            for name in loaded.binary.needed:
                if name not in known and (found := self._search(name, loaded)):
                    known[name] = admit(found, loaded.rpath)
                loaded.needs[name] = known.get(name)
        return Load(root, added, list(dict.fromkeys([*self._global, *closure(root)])))

    def _describe(self, found: str, real: str, inherited: tuple[str, ...]) -> Loaded:
        binary = self._tree.binary(real)
        origin = posixpath.dirname(found)  # of the link, if a link was found

        def expanded(folders: tuple[str, ...]) -> tuple[str, ...]:
            filled = (_ORIGIN.sub(lambda _: origin, folder) for folder in folders)
            return tuple(self._tree.resolve(path) for path in filled if path.startswith("/"))

        own = () if binary.runpath else expanded(binary.rpath)
        rpath = tuple(dict.fromkeys((*own, *inherited)))
        return Loaded(real, binary, rpath, expanded(binary.runpath))

    def _search(self, name: str, needer: Loaded) -> str | None:
        if rules().is_driver(name):
            return None  # only the target has the real one; a copy here is a stub for linking
        for path in self._candidates(name, needer):
            if (real := self._tree.locate(path)) and not self._tree.binary(real).foreign:
                return path
        # Wheels often open such a library with ctypes before they import what needs it.
        if name in self._in_wheels and not rules().is_system(name):
            needer.off_path.append(name)
            return self._in_wheels[name]
        return None

    def _candidates(self, name: str, needer: Loaded) -> Iterator[str]:
        if "/" in name:
            yield _ORIGIN.sub(lambda _: posixpath.dirname(needer.path), name)
            return
        rpath = () if needer.binary.runpath else needer.rpath
        environment = self._environment
        for folder in (*rpath, *environment.library_path, *needer.runpath):
            yield f"{folder}/{name}"
        for folder in environment.system_folders:
            yield f"{folder}/{name}"


def closure(root: Loaded) -> list[Loaded]:
    found, seen = [root], {root}
    for loaded in found:
        for needed in loaded.needs.values():
            if needed and needed not in seen:
                seen.add(needed)
                found.append(needed)
    return found
