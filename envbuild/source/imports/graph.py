"""What a project's entry scripts import, found without running anything.

This is the one definition of what a project requires. An import is required if a main script is
sure to make it, by itself or through the project's own modules. `init` reads that to choose
packages, and the smoke test to tell a failure from a warning. The probe carries these files, so
they use only the standard library of Python 3.7.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import sys
from dataclasses import dataclass

from . import entry_scripts as kinds
from .modules import ModuleFinder
from .statements import BY_NAME, Statement, When
from .walk import OTHER_STANDARD, Import, Walk

__all__ = ["UNREACHED", "EntryScript", "Import", "ImportGraph", "import_graph"]

UNREACHED = "no entry script reaches it"
_STANDARD = {*getattr(sys, "stdlib_module_names", ()), *OTHER_STANDARD}


@dataclass(frozen=True)
class EntryScript:
    """Paths count from the project's root."""

    file: str
    # Its name as a module, and the folder that Python first searches for it.
    name: str
    folder: str
    # Why the project can do without it; empty for a main script.
    optional: str
    # Importing it would start work, so only its imports can be tried.
    starts_work: bool
    variables: dict[str, str]
    # Its own, and those of every file that it reaches, in order.
    imports: tuple[Import, ...]
    # Itself and those files, each with the reason why it is optional, if it is.
    files: dict[str, str]
    # Whether it, or a file that it reaches, changes `sys.path`.
    edits_path: bool


@dataclass(frozen=True)
class ImportGraph:
    # Main scripts first.
    scripts: tuple[EntryScript, ...]
    checkout: ModuleFinder

    def files(self) -> dict[str, str]:
        """Each reached file, with the reason why it is optional; empty for a required one."""
        pairs = [pair for script in self.scripts for pair in script.files.items()]
        return {**dict(reversed(pairs)), **{file: "" for file, reason in pairs if not reason}}

    def digest(self) -> str:
        """Changes with the code that is reached, and with no checkpoint, log or document."""
        digest = hashlib.sha256()
        for script in self.scripts:
            digest.update(ascii((script.file, script.optional, script.imports)).encode())
        for file in sorted(self.files()):
            digest.update(ascii(file).encode() + hashlib.sha256(self.checkout.read(file)).digest())
        return digest.hexdigest()

    def outside(self) -> dict[str, Import]:
        """Each top module that is neither Python's nor the project's, in any of its files.

        It comes with its first required import, or else with its first optional one.
        """
        imports = [one for script in self.scripts for one in script.imports]
        found: dict[str, Import] = {}
        for one in sorted([*imports, *self._unreached()], key=lambda one: bool(one.optional)):
            if not one.is_own and one.top not in _STANDARD:
                found.setdefault(one.top, one)
        return found

    def _unreached(self) -> list[Import]:
        """With no script to give a search path, any name of the project's counts as its own."""
        reached = self.files()
        sources = [file for file in self.checkout.files if file.endswith(".py")]
        own = {part for file in sources for part in file[: -len(".py")].split("/")}
        return [
            Import(step.module, step.names, file, step.line, UNREACHED, False, ())
            for file in sources
            if file not in reached and posixpath.basename(file) != "setup.py"
            if not file.startswith(("doc/", "docs/"))
            for step in self.checkout.source(file).steps
            if isinstance(step, Statement) and step.module.partition(".")[0] not in {"", *own}
        ]


def _kinds(checkout: ModuleFinder) -> dict[str, str]:
    """A script is a file that the documents run, or one that runs and that no script imports."""
    files, documented = kinds.candidates(checkout)
    found = {file: kinds.kind_of(checkout, file, documented=file in documented) for file in files}
    scripts = {file: kind for file, kind in found.items() if kind}
    imported: set[str] = set()
    for file in sorted(scripts, key=lambda file: scripts[file] != kinds.MAIN):
        if file not in imported:
            reached = Walk(checkout, file, "").run().files
            # A main script stays one unless another is sure to import it.
            imported.update(
                other
                for other in reached.keys() & scripts.keys() - {file}
                if scripts[other] != kinds.MAIN
                or (scripts[file] == kinds.MAIN and not reached[other])
            )
    return {file: scripts[file] for file in scripts if file in documented or file not in imported}


def _main_scripts(checkout: ModuleFinder, scripts: dict[str, str]) -> list[str]:
    """The scripts that train or test. If there are none, the next best kind of script is used."""

    def of_kind(kind: str) -> list[str]:
        return [file for file in scripts if scripts[file] == kind]

    return (
        of_kind(kinds.MAIN)
        or of_kind(kinds.OTHER)
        or [file for file in of_kind(kinds.DEMO) if "/" not in file]
        or kinds.library_modules(checkout)
        or of_kind(kinds.DEMO)
        or list(scripts)
    )


def import_graph(root: str | os.PathLike[str]) -> ImportGraph:
    checkout = ModuleFinder(os.fspath(root))
    scripts = _kinds(checkout)
    reasons = dict.fromkeys(_main_scripts(checkout, scripts), "")
    for file, kind in scripts.items():
        reasons.setdefault(file, f"only the {kind} {file} needs it")
    configured = [
        (file, Statement(module, (name,), line, When(BY_NAME if is_side else ""), is_guess=True))
        for file, line, module, name in kinds.configured(checkout)
        for is_side in [kinds.side_kind(module.replace(".", "/") + ".py")]
    ]
    found: list[EntryScript] = []
    for file, optional in reasons.items():
        walk = Walk(checkout, file, optional).run(() if found else configured)
        source, imports = checkout.source(file), tuple(walk.imports)
        found.append(
            EntryScript(
                file,
                walk.name,
                walk.folder,
                optional,
                source.starts_work,
                source.variables,
                imports,
                walk.files,
                walk.edits_path,
            )
        )
    return ImportGraph(tuple(found), checkout)
