"""Find what a project's entry scripts import, without running anything.

This is the one definition of what a project requires. An import is required if a main script is
sure to make it, by itself or through the project's own modules. `init` reads that to choose
packages, and the smoke test to tell a failure from a warning. The probe carries this package, so
it uses only relative imports and the standard library of Python 3.7.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from .entry_scripts import (
    ScriptKind,
    choose_main_scripts,
    configured_imports,
    find_scripts,
    with_started_scripts,
)
from .frameworks import for_other_frameworks
from .modules import ModuleFinder
from .reasons import Reason
from .walk import OTHER_STANDARD, ConfiguredImport, Import, SearchPath, Walk, Walker, walk_alone

__all__ = ["EntryScript", "Import", "ImportGraph", "Reason", "import_graph"]

_STANDARD = {*getattr(sys, "stdlib_module_names", ()), *OTHER_STANDARD}


@dataclass(frozen=True)
class EntryScript:
    """A file that users start. Paths count from the project's root.

    `imports` and `files` leave out what an earlier script with the same `sys.path` has led to.
    So all scripts together hold everything, but one may not: see `ImportGraph.follow_alone`.
    """

    file: str
    # Its name as a module, and the folder that Python first searches for it.
    name: str
    folder: str
    # In words, why the project can do without it. Empty for a main script.
    optional: str
    # Whether importing it would start work, so that only its imports can be tried.
    starts_work: bool
    # What it puts into os.environ as it starts.
    variables: dict[str, str]
    # Its own imports and those of the files that it reaches, in order.
    imports: tuple[Import, ...]
    # Itself and those files, each with the reason why the script can do without it.
    files: dict[str, Reason | None]
    # As it is when all of them have run.
    search_path: SearchPath

    @property
    def is_main(self) -> bool:
        """Return whether the project requires all that this script is sure to import."""
        return not self.optional


class ImportGraph:
    """This holds a project's entry scripts, main scripts first, and all that they import."""

    def __init__(self, checkout: ModuleFinder, main: Sequence[str] = ()) -> None:
        self.checkout = checkout
        kinds = find_scripts(checkout)
        if main:
            for file, kind in kinds.items():
                if kind is ScriptKind.MAIN:
                    kinds[file] = ScriptKind.OTHER
        named = [posixpath.normpath(file) for file in main]
        mains = with_started_scripts(checkout, named or choose_main_scripts(checkout, kinds))
        self._side_notes = dict.fromkeys(mains, "")
        if not named:
            for file, framework in for_other_frameworks(checkout, list(self._side_notes)).items():
                del self._side_notes[file]  # main scripts come first
                self._side_notes[file] = f"only the {framework} script {file} needs it"
        for file, kind in kinds.items():
            self._side_notes.setdefault(file, f"only the {kind.value} {file} needs it")
        # Nothing says which script reads the settings files, so the first one answers for them.
        self._configured: dict[str, list[ConfiguredImport]] = {}
        for file in list(self._side_notes)[:1]:
            self._configured[file] = list(configured_imports(checkout))
        self._walker = Walker(checkout)
        self.scripts = tuple(self._follow(file, self._walker.walk) for file in self._side_notes)

    def follow_together(self, files: Iterable[str]) -> list[EntryScript]:
        """Follow some of the scripts again, so that together they hold all that they import."""
        walker = Walker(self.checkout)
        return [self._follow(file, walker.walk) for file in files]

    def follow_alone(self, file: str) -> EntryScript:
        """Follow one of the scripts again, so that it holds all that it imports."""
        return self._follow(file, partial(walk_alone, self.checkout))

    def _follow(
        self, file: str, run_walk: Callable[[str, str, Sequence[ConfiguredImport]], Walk]
    ) -> EntryScript:
        walk = run_walk(file, self._side_notes[file], self._configured.get(file, ()))
        source = self.checkout.source(file)
        return EntryScript(
            file=file,
            name=walk.name,
            folder=walk.folder,
            optional=self._side_notes[file],
            starts_work=source.starts_work,
            variables=source.variables,
            imports=tuple(walk.imports),
            files=walk.files,
            search_path=walk.search_path,
        )

    def count_required_files(self) -> dict[str, int]:
        """Return, for each script, how many of the project's other files it is sure to import."""
        return self._walker.count_required_files()

    def file_reasons(self) -> dict[str, Reason | None]:
        """Return each reached file, with the reason why the project can do without it."""
        reasons = {}
        for file, script in self._script_for_each_file().items():
            reasons[file] = script.files[file] or (None if script.is_main else Reason.SIDE_SCRIPT)
        return reasons

    def _script_for_each_file(self) -> dict[str, EntryScript]:
        """Return a main script that requires each file, or else the first that reaches it."""
        scripts: dict[str, EntryScript] = {}
        for script in self.scripts:
            for file, reason in script.files.items():
                if file not in scripts or (script.is_main and reason is None):
                    scripts[file] = script
        return scripts

    def unreached_files(self) -> list[str]:
        """Return the Python files that no script reaches, but for setup.py and the manual's."""
        reached = self._script_for_each_file()
        files = []
        for file in self.checkout.python_files:
            is_apart = posixpath.basename(file) == "setup.py" or file.startswith(("doc/", "docs/"))
            if file not in reached and not is_apart:
                files.append(file)
        return files

    def digest(self) -> str:
        """Hash the code that is reached. No checkpoint, log or document changes the result."""
        digest = hashlib.sha256()
        for script in self.scripts:
            digest.update(ascii((script.file, script.optional, script.imports)).encode())
        for file in sorted(self._script_for_each_file()):
            digest.update(ascii(file).encode() + hashlib.sha256(self.checkout.read(file)).digest())
        return digest.hexdigest()

    def outside(self) -> dict[str, Import]:
        """Return each top module, in any file, that is neither Python's nor the project's.

        It comes with its first required import, or else with its first optional one.
        """
        required: list[Import] = []
        optional: list[Import] = []
        for script in self.scripts:
            for statement in script.imports:
                is_required = script.is_main and statement.reason is None
                (required if is_required else optional).append(statement)
        first_imports: dict[str, Import] = {}
        for statement in (*required, *optional, *self._unreached_imports()):
            if not statement.is_own and statement.top not in _STANDARD:
                first_imports.setdefault(statement.top, statement)
        return first_imports

    def _unreached_imports(self) -> Iterator[Import]:
        """Yield what the unreached files import from outside the project.

        With no script to give a search path, the name of any file or folder counts as its own.
        """
        own_names = {""}  # the top of a relative import
        for file in self.checkout.python_files:
            own_names.update(file[: -len(".py")].split("/"))
        for file in self.unreached_files():
            for statement in self.checkout.source(file).statements:
                if statement.module.partition(".")[0] not in own_names:
                    yield Import(
                        module=statement.module,
                        names=statement.names,
                        file=file,
                        line=statement.line,
                        reason=Reason.UNREACHED,
                        is_own=False,
                        path=(),
                        optional=Reason.UNREACHED.value,
                    )


def import_graph(root: str | os.PathLike[str], main: Sequence[str] = ()) -> ImportGraph:
    """Read the checkout in this folder. `main` names its main scripts, in place of a guess."""
    return ImportGraph(ModuleFinder(os.fspath(root)), main)
