"""Follow imports from one script, with the `sys.path` that it has at each moment."""

from __future__ import annotations

import fnmatch
import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .modules import INIT, Module, ModuleFinder
from .statements import FALLBACK, GUARDED, IN_FUNCTION, PathEdit, Statement
from .values import UNKNOWN

# Where `setup.py develop` or PYTHONPATH has Python look, after the script's own search path.
ROOTS = ("", "src")
_WEAKEST = (GUARDED, FALLBACK)
# Modules of the standard library that the Python which runs this code may lack.
OTHER_STANDARD = {
    *("distutils", "imp", "cgi", "cPickle", "urllib2", "StringIO", "Queue", "__builtin__"),
    *("winreg", "msvcrt", "__main__"),
}


class Import(NamedTuple):
    """One import statement, as one script meets it."""

    # Never relative.
    module: str
    names: tuple[str, ...]
    file: str
    line: int
    # Why the project can do without it; empty if it is required.
    optional: str
    # Its top package is the project's. The module itself may be missing, or be a compiled one.
    is_own: bool
    # The checkout's folders on `sys.path` at that moment.
    path: tuple[str, ...]
    # The folder that holds it, if none of `path` does. One with a setup.py, below the root, holds
    # a package that is to be installed, which is not `is_own`.
    root: str | None = None

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_worth_trying(self) -> bool:
        """False for an import that serves another Python, or that stands in for a failed one."""
        return self.optional != FALLBACK and not (self.optional and self.top in OTHER_STANDARD)


class Walk:
    """Required imports are followed first, so a file is optional only if nothing requires it."""

    def __init__(self, checkout: ModuleFinder, start: str, optional: str) -> None:
        self._checkout, self._start = checkout, start
        self.imports: list[Import] = []
        self.files = {start: optional}
        self.name, self.folder = _import_name(checkout, start)
        self._path: tuple[str, ...] = (self.folder,)
        # Some edit of the path could not be worked out, so any folder may be on it.
        self._is_open = False
        self.edits_path = False
        self._tops: dict[str, tuple[Module, str | None]] = {}
        self._later: list[tuple[str, str, Statement, str]] = []

    def run(self, more: Iterable[tuple[str, Statement]] = ()) -> Walk:
        """`more` are the imports that settings files, such as Hydra's, make for the script."""
        optional = self.files[self._start]
        self._drain(self._enter(self._start, self.name, optional))
        for file, statement in more:
            self._drain(self._step(file, "", statement, optional))
        for turn in ("", *_WEAKEST):
            for file, name, statement, reason in self._later:  # which grows meanwhile
                if turn == (reason if reason in _WEAKEST else ""):
                    self._drain(self._follow(file, name, statement, reason))
        return self

    def _drain(self, first: Iterator[tuple[str, str, str]]) -> None:
        """Depth first, as Python imports, and with no limit on the depth."""
        stack = [first]
        while stack:
            reached = next(stack[-1], None)
            if reached is None:
                stack.pop()
            elif reached[0] and reached[0] not in self.files:
                self.files[reached[0]] = reached[2]
                stack.append(self._enter(*reached))

    def _enter(self, file: str, name: str, optional: str) -> Iterator[tuple[str, str, str]]:
        for step in self._checkout.source(file).steps:
            if step.when.as_script and file != self._start:
                continue
            if isinstance(step, PathEdit):
                self._edit_path(step)
            else:
                yield from self._step(file, name, step, optional)

    def _step(
        self, file: str, name: str, step: Statement, optional: str
    ) -> Iterator[tuple[str, str, str]]:
        if step.when.optional:
            reasons = (step.when.optional, optional)
            reason = next((one for one in reversed(_WEAKEST) if one in reasons), reasons[0])
            self._later.append((file, name, step, reason))
        else:
            yield from self._follow(file, name, step, optional)

    def _edit_path(self, edit: PathEdit) -> None:
        self.edits_path = True
        # A function that does this is as a rule loading a settings file from a temporary folder.
        self._is_open |= UNKNOWN in edit.folder and edit.when.optional != IN_FUNCTION
        # A relative entry counts from where the user stands: beside the script, or at the root.
        for start in (posixpath.dirname(self._start), ""):
            folder = self._checkout.folder_at(edit.folder, start)
            if folder is not None and (edit.in_front or folder not in self._path):
                rest = tuple(one for one in self._path if one != folder)
                self._path = (folder, *rest) if edit.in_front else (*rest, folder)

    def _top(self, parts: list[str], names: tuple[str, ...]) -> tuple[Module, str | None] | None:
        known = self._tops.get(parts[0])
        if known and known[0].file:  # as sys.modules keeps it
            return known
        searches = [(self._path, None), *(((*self._path, root), root) for root in ROOTS)]
        searches += (((folder,), folder) for folder in self._checkout.installable(parts[0]))
        if self._is_open:
            searches += (((folder,), folder) for folder in self._checkout.homes_of(parts[0]))
        for path, root in searches:
            found = self._checkout.find(parts[0], path)
            wanted = parts[1:2] or names
            if found and (found.file or self._checkout.holds_modules(found, parts[0], wanted)):
                self._tops[parts[0]] = found, root
                return found, root
        return None

    def _follow(
        self, file: str, name: str, step: Statement, optional: str
    ) -> Iterator[tuple[str, str, str]]:
        module = _absolute(step.module, name, file)
        parts = module.split(".")
        top = self._top(parts, step.names) if module else None
        if UNKNOWN in module:
            for one in self._matches(top[0] if top else None, parts):
                yield from self._follow(file, name, step._replace(module=one), optional)
            return
        found, root = top or (None, None)
        if module and (found or not step.is_guess):
            is_own = bool(found) and (not root or root not in self._checkout.installable(parts[0]))
            self.imports.append(
                Import(module, step.names, file, step.line, optional, is_own, self._path, root)
            )
        for depth in range(1, len(parts) + 1):
            if found is None:
                return
            yield found.file, ".".join(parts[:depth]), optional
            if depth < len(parts):
                found = self._checkout.find(parts[depth], found.folders)
        for one in step.names:
            inner = self._checkout.find(one, found.folders) if found else None
            if inner:
                yield inner.file, f"{module}.{one}", optional

    def _matches(self, top: Module | None, parts: list[str]) -> list[str]:
        """The own modules that fit a name such as `models.*`."""
        level = [(parts[0], top)] if top else []
        for pattern in parts[1:]:
            level = [
                (f"{name}.{inner}", found)
                for name, module in level
                for inner in (
                    fnmatch.filter(self._checkout.modules_in(module.folders), pattern)
                    if UNKNOWN in pattern
                    else [pattern]
                )
                for found in [self._checkout.find(inner, module.folders)]
                if found
            ]
        return [name for name, _ in level]


def _import_name(checkout: ModuleFinder, file: str) -> tuple[str, str]:
    """A file's name as a module, and the folder that Python must search for it.

    One that imports from its own package is started with `python -m`.
    """
    folder, name = posixpath.split(file)
    parts = [] if name == INIT else [name[: -len(".py")]]
    modules = (step.module for step in checkout.source(file).steps if isinstance(step, Statement))
    levels = max((len(one) - len(one.lstrip(".")) for one in modules), default=0)
    as_module = levels or name in (INIT, "__main__.py")
    while folder and as_module and (levels > 0 or checkout.is_package(folder)):
        folder, above = posixpath.split(folder)
        parts, levels = [above, *parts], levels - 1
    return ".".join(parts), folder


def _absolute(module: str, importer: str, file: str) -> str:
    """Empty if it leads above the importer's top package."""
    level = len(module) - len(module.lstrip("."))
    if not level:
        return module
    package = importer.split(".") if posixpath.basename(file) == INIT else importer.split(".")[:-1]
    kept = package[: max(len(package) - level + 1, 0)]
    return ".".join(filter(None, [*kept, module[level:]])) if kept else ""
