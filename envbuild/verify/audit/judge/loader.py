"""Simulate glibc's dynamic loader: which file would each needed library turn out to be?"""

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
class LoadedBinary:
    """A binary in the simulated process, with the libraries that were found for it."""

    path: str
    binary: Binary
    # Its RPATH and those of the binaries that brought it in, which its own needs inherit.
    rpath: tuple[str, ...]
    runpath: tuple[str, ...]
    # By name, each library that it needs. None stands for one that was not found.
    needs: dict[str, "LoadedBinary | None"] = field(default_factory=dict)
    # Those of its needs that lie in a wheel's folder which no search path names.
    off_path: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LoadResult:
    """The result of one dlopen."""

    root: LoadedBinary
    # The binaries that were not in the process before.
    added: list[LoadedBinary]
    # The binaries in which their symbols are looked up, in order.
    scope: list[LoadedBinary]

    @cached_property
    def absent(self) -> set[str]:
        """Collect the names of the libraries that were needed and not found."""
        names: set[str] = set()
        for loaded in self.scope:
            names.update(name for name, library in loaded.needs.items() if library is None)
        return names


class SimulatedProcess:
    """A process into which binaries are loaded, though nothing is run."""

    def __init__(self, environment: AuditedEnvironment) -> None:
        self._environment = environment
        self._tree = environment.tree
        # The loaded binaries by real path, and by each name that they answer to.
        self._known: dict[str, LoadedBinary] = {}
        self._global_scope: list[LoadedBinary] = []
        self._program_rpath: tuple[str, ...] = ()
        self._libraries_in_wheels: dict[str, str] = {}
        for path in environment.importable:
            if environment.is_foreign(path):
                continue
            for name in (self._tree.binary(path).soname or "", posixpath.basename(path)):
                self._libraries_in_wheels.setdefault(name, path)

    def start(self, program: str) -> LoadResult:
        """Load the main program, whose symbols and RPATH serve all that is loaded later."""
        load = self.open(program, is_global=True)
        self._program_rpath = load.root.rpath
        return load

    def open(self, path: str, *, is_global: bool = False) -> LoadResult:
        """Load a binary for good, so that later ones find its libraries by name."""
        load = self._load(path, self._known)
        if is_global:
            self._global_scope = load.scope
        return load

    def try_open(self, path: str) -> LoadResult:
        """Return what loading a binary would do, and leave the process as it is."""
        return self._load(path, dict(self._known))

    def _load(self, path: str, known: dict[str, LoadedBinary]) -> LoadResult:
        """Load a binary and all that it needs into `known`."""
        added: list[LoadedBinary] = []

        def add_once(found_at: str, inherited_rpath: tuple[str, ...]) -> LoadedBinary:
            """Return the binary at this path, and add it to the process if it is new."""
            real_path = self._tree.resolve(found_at)
            if real_path not in known:
                new = self._new_binary(found_at, real_path, inherited_rpath)
                added.append(new)
                known[real_path] = new
                known.setdefault(new.binary.soname or real_path, new)
            return known[real_path]

        root = add_once(path, self._program_rpath)
        for loaded in added:  # the list grows meanwhile: the loader goes breadth first
            for name in loaded.binary.needed:
                if name not in known and (found_at := self._search(name, loaded)):
                    known[name] = add_once(found_at, loaded.rpath)
                loaded.needs[name] = known.get(name)
        scope = list(dict.fromkeys([*self._global_scope, *_in_load_order(root)]))
        return LoadResult(root, added, scope)

    def _new_binary(
        self, found_at: str, real_path: str, inherited_rpath: tuple[str, ...]
    ) -> LoadedBinary:
        """Work out a binary's search paths. If it was found by a link, $ORIGIN is the link's."""
        binary = self._tree.binary(real_path)
        own_rpath = () if binary.runpath else self._real_folders(binary.rpath, found_at)
        rpath = tuple(dict.fromkeys((*own_rpath, *inherited_rpath)))
        return LoadedBinary(real_path, binary, rpath, self._real_folders(binary.runpath, found_at))

    def _real_folders(self, folders: tuple[str, ...], found_at: str) -> tuple[str, ...]:
        """Resolve a search path. A relative folder depends on the user's own, and is left out."""
        expanded = [_expand_origin(folder, found_at) for folder in folders]
        return tuple(self._tree.resolve(folder) for folder in expanded if folder.startswith("/"))

    def _search(self, name: str, needer: LoadedBinary) -> str | None:
        """Return the path at which a needed library is found, if it is."""
        if rules().is_driver(name):
            return None  # only the target has the real one; a copy here is a stub for linking
        for path in self._candidates(name, needer):
            real_path = self._tree.locate(path)
            if real_path and not self._environment.is_foreign(real_path):
                return path
        # Wheels often open such a library with ctypes before they import what needs it.
        if name in self._libraries_in_wheels and not rules().is_system(name):
            needer.off_path.append(name)
            return self._libraries_in_wheels[name]
        return None

    def _candidates(self, name: str, needer: LoadedBinary) -> Iterator[str]:
        """Yield the paths that the loader tries, in its order. A RUNPATH turns off every RPATH."""
        if "/" in name:
            yield _expand_origin(name, needer.path)
            return
        rpath = () if needer.binary.runpath else needer.rpath
        environment = self._environment
        for folder in (*rpath, *environment.library_path, *needer.runpath):
            yield f"{folder}/{name}"
        for folder in environment.system_folders:
            yield f"{folder}/{name}"


def _expand_origin(text: str, binary_path: str) -> str:
    return _ORIGIN.sub(lambda _: posixpath.dirname(binary_path), text)


def _in_load_order(root: LoadedBinary) -> list[LoadedBinary]:
    """Return a binary and all that it needs, breadth first, as symbols are looked up."""
    ordered = [root]
    seen = {root}
    for loaded in ordered:
        for library in loaded.needs.values():
            if library and library not in seen:
                seen.add(library)
                ordered.append(library)
    return ordered
