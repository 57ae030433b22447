"""Follow the imports of a script, with the `sys.path` that it has at each moment.

Most scripts of a project import the same modules. So a `Walker` remembers each file that it has
followed to the end, and passes over it when a later script arrives there with the same `sys.path`.
The work for all scripts together then grows with the project, and not with scripts times modules.
"""

from __future__ import annotations

import fnmatch
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .modules import INIT, Module, ModuleFinder
from .reasons import Reason, weakest, weakness
from .statements import PathEdit, Statement
from .values import UNKNOWN

# Where `setup.py develop` or PYTHONPATH has Python look, after the script's own search path.
_USUAL_ROOTS = ("", "src")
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
    # Why the script can do without it, if it can.
    reason: Reason | None
    # Whether its top package is the project's. The module itself may be missing, or be compiled.
    is_own: bool
    # The checkout's folders on `sys.path` at that moment.
    path: tuple[str, ...]
    # The folder that holds it, if none of `path` does. One with a setup.py, below the root, holds
    # a package that is to be installed, which is not `is_own`.
    root: str | None = None
    # In words, why the project can do without it: its own reason, or else that of its script.
    optional: str = ""

    @property
    def top(self) -> str:
        """Return the name of its top package."""
        return self.module.partition(".")[0]

    @property
    def is_worth_trying(self) -> bool:
        """Return False for an import that serves another Python, or stands in for a failed one."""
        if self.reason is Reason.FALLBACK:
            return False
        return not (self.optional and self.top in OTHER_STANDARD)


class SearchPath(NamedTuple):
    """What is known of `sys.path` at one moment."""

    # The checkout's folders on it.
    folders: tuple[str, ...]
    # Whether any code has changed it.
    is_edited: bool = False
    # Whether some change could not be worked out, so that any folder may be on it.
    is_open: bool = False


class ConfiguredImport(NamedTuple):
    """A settings file, such as Hydra's, makes this import for the script."""

    file: str
    statement: Statement


class _Reached(NamedTuple):
    """An import leads to this file."""

    file: str
    # Its name as a module, from which its relative imports count.
    name: str
    reason: Reason | None


class _Visit(NamedTuple):
    """These decide what following a file finds."""

    file: str
    name: str
    search_path: SearchPath
    weakness: int


class _TopModule(NamedTuple):
    module: Module
    # As `Import.root`.
    root: str | None


@dataclass
class _SharedWork:
    """Scripts with the same `sys.path` have found this so far."""

    # The finished visits, each with the search path that it left behind.
    visits: dict[_Visit, SearchPath] = field(default_factory=dict)
    # For each file, the files that it is sure to import.
    required_by_file: dict[str, set[str]] = field(default_factory=dict)
    # The same for each script. A file imports more as a script, because of its main guard.
    required_by_script: dict[str, set[str]] = field(default_factory=dict)


class Walker:
    """This follows one script after another, and repeats nothing that an earlier walk has done."""

    def __init__(self, finder: ModuleFinder) -> None:
        self._finder = finder
        self._trials: dict[object, _SharedWork] = {}
        self._shared: dict[object, _SharedWork] = {}

    def walk(self, script: str, side_note: str, configured: Sequence[ConfiguredImport]) -> Walk:
        """Follow a script. `side_note` says why it is no main script, and is empty if it is one."""
        # A file's optional imports are followed last, so what it leads to also depends on the
        # search path with which the script ends. A first walk, over all work so far, tells that.
        group: tuple[object, ...] = (bool(side_note), posixpath.dirname(script))
        trial = Walk(self._finder, script, side_note, self._trials.setdefault(group, _SharedWork()))
        trial.run(configured)
        shared = self._shared.setdefault((*group, trial.search_path), _SharedWork())
        walk = Walk(self._finder, script, side_note, shared)
        walk.run(configured)
        return walk

    def count_required_files(self) -> dict[str, int]:
        """Return, for each script so far, how many other files it is sure to import."""
        counts = {}
        for shared in self._shared.values():
            counts.update(_count_required_files(shared))
        return counts


def walk_alone(
    finder: ModuleFinder, script: str, side_note: str, configured: Sequence[ConfiguredImport]
) -> Walk:
    """Follow a script as `Walker.walk` does, but pass over nothing."""
    walk = Walk(finder, script, side_note, _SharedWork())
    walk.run(configured)
    return walk


class Walk:
    """This follows one script, and holds what it found beyond the earlier walks of its Walker.

    Required imports are followed first, so a file is optional only if nothing requires it.
    """

    def __init__(
        self, finder: ModuleFinder, script: str, side_note: str, shared: _SharedWork
    ) -> None:
        self._finder = finder
        self._script = script
        self._side_note = side_note
        self.name, self.folder = _name_and_folder(finder, script)
        self.search_path = SearchPath((self.folder,))
        self.imports: list[Import] = []
        # The script and the files that it reaches, each with the reason why it is optional.
        self.files: dict[str, Reason | None] = {script: None}
        self._top_modules: dict[str, _TopModule] = {}
        self._postponed: list[tuple[_Reached, Statement]] = []
        self._shared = shared
        self._finished: dict[_Visit, SearchPath] = {}
        self._imports_itself = False

    def run(self, configured: Sequence[ConfiguredImport]) -> None:
        """Follow all imports that the shared work lacks, and add them to it."""
        self._shared.required_by_script[self._script] = set()
        self._descend(self._read_file(_Reached(self._script, self.name, None)))
        for file, statement in configured:
            self._descend(self._follow_or_postpone(_Reached(file, "", None), statement))
        for reason in (Reason.CONDITIONAL, Reason.GUARDED, Reason.FALLBACK):
            for importer, statement in self._postponed:  # which grows meanwhile
                if weakness(importer.reason) == weakness(reason):
                    self._descend(self._follow(importer, statement))
        # Otherwise a later script that passes over these files would not be seen to import this.
        if not self._imports_itself:
            self._shared.visits.update(self._finished)

    def _descend(self, first: Iterator[_Reached]) -> None:
        """Enter each file that is reached, depth first as Python does, but with no recursion."""
        stack: list[tuple[_Visit | None, Iterator[_Reached]]] = [(None, first)]
        while stack:
            importer, pending = stack[-1]
            reached = next(pending, None)
            if reached is None:
                stack.pop()
                if importer:
                    self._finished[importer] = self.search_path
            elif reached.file:  # a namespace package has none
                if reached.reason is None:
                    self._record_requirement(importer, reached.file)
                visit = self._begin_visit(reached)
                if visit:
                    stack.append((visit, self._read_file(reached)))

    def _record_requirement(self, importer: _Visit | None, file: str) -> None:
        if importer:
            self._shared.required_by_file.setdefault(importer.file, set()).add(file)
        else:
            self._shared.required_by_script[self._script].add(file)

    def _begin_visit(self, reached: _Reached) -> _Visit | None:
        """Mark a file as reached. Return None if this walk or an earlier one has followed it."""
        if reached.file == self._script:
            self._imports_itself = True
        if reached.file in self.files:
            return None
        self.files[reached.file] = reached.reason
        visit = _Visit(reached.file, reached.name, self.search_path, weakness(reached.reason))
        if visit in self._shared.visits:
            self.search_path = self._shared.visits[visit]
            return None
        return visit

    def _read_file(self, importer: _Reached) -> Iterator[_Reached]:
        """Yield the files that a file is sure to import, and apply its edits of the path."""
        for step in self._finder.source(importer.file).steps:
            if step.when.as_script and importer.file != self._script:
                continue
            if isinstance(step, PathEdit):
                self._edit_path(step)
            else:
                yield from self._follow_or_postpone(importer, step)

    def _follow_or_postpone(self, importer: _Reached, statement: Statement) -> Iterator[_Reached]:
        if statement.when.optional is None:
            yield from self._follow(importer, statement)
        else:
            reason = weakest(statement.when.optional, importer.reason)
            self._postponed.append((importer._replace(reason=reason), statement))

    def _edit_path(self, edit: PathEdit) -> None:
        folders = self.search_path.folders
        # A relative entry counts from where the user stands: beside the script, or at the root.
        for start in (posixpath.dirname(self._script), ""):
            folder = self._finder.folder_at(edit.folder, start)
            if folder is None:
                continue
            if edit.in_front:
                folders = (folder, *(earlier for earlier in folders if earlier != folder))
            elif folder not in folders:
                folders = (*folders, folder)
        # A function that adds an unknown folder is as a rule loading a temporary settings file.
        opens = UNKNOWN in edit.folder and edit.when.optional is not Reason.IN_FUNCTION
        is_open = self.search_path.is_open or opens
        self.search_path = SearchPath(folders, is_edited=True, is_open=is_open)

    def _follow(self, importer: _Reached, statement: Statement) -> Iterator[_Reached]:
        """Record one import, and yield the project's files that Python runs for it."""
        name = _absolute_name(statement.module, importer)
        if not name:
            return
        parts = name.split(".")
        top = self._find_top_module(parts[0], wanted=tuple(parts[1:2]) or statement.names)
        if UNKNOWN in name:
            for match in self._modules_matching(parts, top.module) if top else ():
                yield from self._follow(importer, statement._replace(module=match))
            return
        if top or not statement.is_guess:
            self._record_import(importer, statement, name, top)
        if top:
            for file, module_name in self._files_run_by(parts, statement.names, top.module):
                yield _Reached(file, module_name, importer.reason)

    def _record_import(
        self, importer: _Reached, statement: Statement, module: str, top: _TopModule | None
    ) -> None:
        root = top.root if top else None
        is_to_be_installed = root in self._finder.installable(module.partition(".")[0])
        self.imports.append(
            Import(
                module=module,
                names=statement.names,
                file=importer.file,
                line=statement.line,
                reason=importer.reason,
                is_own=top is not None and not is_to_be_installed,
                path=self.search_path.folders,
                root=root,
                optional=importer.reason.value if importer.reason else self._side_note,
            )
        )

    def _files_run_by(
        self, parts: list[str], names: tuple[str, ...], top: Module
    ) -> Iterator[tuple[str, str]]:
        """Yield the file and name of `a`, `a.b` and `a.b.c`, for `from a.b import c`."""
        module, dotted_name = top, parts[0]
        yield module.file, dotted_name
        for part in parts[1:]:
            submodule = self._finder.find(part, module.folders)
            if submodule is None:
                return
            module, dotted_name = submodule, f"{dotted_name}.{part}"
            yield module.file, dotted_name
        for name in names:
            submodule = self._finder.find(name, module.folders)
            if submodule:
                yield submodule.file, f"{dotted_name}.{name}"

    def _find_top_module(self, name: str, wanted: tuple[str, ...]) -> _TopModule | None:
        """Find a top module in the checkout. `wanted` are the names that are taken from it."""
        if name in self._top_modules:
            return self._top_modules[name]
        for folders, root in self._places_to_search(name):
            module = self._finder.find(name, folders)
            if module and module.file:
                # As with sys.modules, later edits of the path do not change what the name means.
                self._top_modules[name] = _TopModule(module, root)
                return self._top_modules[name]
            if module and self._finder.is_meant_by_import(module, name, wanted):
                return _TopModule(module, root)
        return None

    def _places_to_search(self, name: str) -> Iterator[tuple[tuple[str, ...], str | None]]:
        """Yield lists of folders, the likeliest first, each with the one that is off the path."""
        folders = self.search_path.folders
        yield folders, None
        for root in _USUAL_ROOTS:
            yield (*folders, root), root
        for root in self._finder.installable(name):
            yield (root,), root
        if self.search_path.is_open:
            for root in self._finder.homes_of(name):
                yield (root,), root

    def _modules_matching(self, parts: list[str], top: Module) -> list[str]:
        """Return the project's modules that fit a name such as `models.*`."""
        matches = [(parts[0], top)]
        for pattern in parts[1:]:
            parents, matches = matches, []
            for parent_name, parent in parents:
                for name in self._names_matching(pattern, parent):
                    module = self._finder.find(name, parent.folders)
                    if module:
                        matches.append((f"{parent_name}.{name}", module))
        return [name for name, _ in matches]

    def _names_matching(self, pattern: str, package: Module) -> list[str]:
        if UNKNOWN not in pattern:
            return [pattern]
        names = []
        for folder in package.folders:
            names += fnmatch.filter(self._finder.modules_in(folder), pattern)
        return names


def _count_required_files(shared: _SharedWork) -> dict[str, int]:
    """Return, for each script, how many other files it is sure to import.

    A set of files is held as the bits of an integer, so that joining two takes one step.
    """
    files = dict.fromkeys(shared.required_by_script)
    for imported in (*shared.required_by_script.values(), *shared.required_by_file.values()):
        files.update(dict.fromkeys(imported))
    bit_of = {file: 1 << number for number, file in enumerate(files)}

    # Each file with all that it leads to. Cycles of imports need several passes, both ways.
    closure = dict(bit_of)
    importers = list(shared.required_by_file)
    has_grown = True
    while has_grown:
        has_grown = False
        importers.reverse()
        for importer in importers:
            before = closure[importer]
            for file in shared.required_by_file[importer]:
                closure[importer] |= closure[file]
            has_grown = has_grown or closure[importer] != before

    counts = {}
    for script, imported in shared.required_by_script.items():
        bits = 0
        for file in imported:
            bits |= closure[file]
        counts[script] = bin(bits & ~bit_of[script]).count("1")
    return counts


def _leading_dots(module: str) -> int:
    return len(module) - len(module.lstrip("."))


def _name_and_folder(finder: ModuleFinder, script: str) -> tuple[str, str]:
    """Return a script's name as a module, and the folder that Python must search for it.

    A script that imports from its own package is started with `python -m`, from above the package.
    """
    folder, basename = posixpath.split(script)
    parts = [] if basename == INIT else [basename[: -len(".py")]]
    statements = finder.source(script).statements
    levels = max((_leading_dots(statement.module) for statement in statements), default=0)
    if levels or basename in (INIT, "__main__.py"):
        while folder and (levels > 0 or finder.is_package(folder)):
            folder, package = posixpath.split(folder)
            parts.insert(0, package)
            levels -= 1
    return ".".join(parts), folder


def _absolute_name(module: str, importer: _Reached) -> str:
    """Resolve a relative name. Return "" if it leads above the importer's top package."""
    level = _leading_dots(module)
    if not level:
        return module
    package = importer.name.split(".")
    if posixpath.basename(importer.file) != INIT:
        package.pop()
    if level > len(package):
        return ""
    parts = [*package[: len(package) - level + 1], module[level:]]
    return ".".join(part for part in parts if part)
