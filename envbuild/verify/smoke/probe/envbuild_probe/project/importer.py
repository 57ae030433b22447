"""Make the imports of a group of scripts that share a search path, in a process of their own."""

from __future__ import annotations

import importlib
import os
import runpy
import signal
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

from ..model import SKIPPED, Outcome, Skipped
from .folders import pretend_to_make_folders
from .problems import LACKS_GPU, ImportProblem, Stopped, problem_of

if TYPE_CHECKING:
    from envbuild.source.imports.graph import EntryScript, Import


@dataclass
class Proof:
    """What trying the imports of one script showed."""

    problems: list[ImportProblem] = field(default_factory=list)
    # The problems of the imports that the script can do without.
    optional: list[ImportProblem] = field(default_factory=list)
    # The checkout's folders that were put on the search path for it, beside PYTHONPATH.
    roots: list[str] = field(default_factory=list)


@dataclass
class Importer:
    root: str
    scripts: Sequence[EntryScript]
    # The scripts that start work, and that no import may set off.
    never_import: frozenset[str]
    has_gpu: bool
    # The installed modules that cannot be imported without a GPU, as the lock says.
    gpu_modules: Sequence[str]
    timeout: int
    # A file that names the module being imported, to be read if the process dies.
    journal: Path
    # Whether to search the folders that a script finds only if the user adds them to PYTHONPATH.
    adds_roots: bool
    # The modules whose import ended an earlier process.
    fatal: dict[str, Stopped] = field(default_factory=dict)

    def run(self) -> Outcome:
        scratch = os.path.realpath(self.journal.parent)
        pretend_to_make_folders(self.root, scratch)
        sys.dont_write_bytecode = True
        os.environ.update(PYTHONDONTWRITEBYTECODE="1", TMPDIR=scratch)
        os.chdir(self.root)
        self._own = {one.top for script in self.scripts for one in script.imports if one.is_own}
        self._failed: dict[str, BaseException] = dict(self.fatal)
        self._raised: dict[str, BaseException] = {}
        self._tried: dict[tuple[str, str], ImportProblem | None] = {}
        self._stack: list[str] = []
        self._journal = os.open(self.journal, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        self._watch_imports()
        self._start_search_path()
        self._roots = self._add_roots() if self.adds_roots else set()
        proofs = {script.file: self._required(script) for script in self.scripts}
        for script in self.scripts:
            wanted = (one for one in script.imports if one.optional != script.optional)
            proofs[script.file].optional = self._each(script, wanted)
        return Outcome(data={"proofs": proofs})

    def _required(self, script: EntryScript) -> Proof:
        sys.argv = [script.file]
        os.environ.update(script.variables)
        proof = Proof(roots=sorted(root or "." for root in self._roots & roots_of(script)))
        sure = [one for one in script.imports if one.optional == script.optional]
        direct = [one for one in sure if one.file == script.file or one.file not in script.files]
        syntax_error = self._attempt(partial(self._compile, script), (script.file, 1))
        proof.problems = ([syntax_error] if syntax_error else []) + self._each(script, direct)
        if proof.problems:
            # A module stops at its first fault. Its later imports still have to be tried.
            done = {getattr(module, "__dict__", {}).get("__file__") for module in _modules()}
            rest = (one for one in sure if os.path.join(self.root, one.file) not in done)
            proof.problems = list(dict.fromkeys(proof.problems + self._each(script, rest)))
        elif not script.starts_work:
            problem = self._attempt(partial(self._import_script, script), (script.file, 1))
            proof.problems = [problem] if problem else []
        return proof

    def _compile(self, script: EntryScript) -> None:
        """Find syntax errors, even in a script that cannot be imported as it would start work."""
        path = os.path.join(self.root, script.file)
        compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)

    def _start_search_path(self) -> None:
        """Search as Python does for a script that is started in the checkout."""
        given = os.environ.get("PYTHONPATH")
        folders = [self.scripts[0].folder, *(given.split(os.pathsep) if given else ())]
        sys.path[:0] = [os.path.normpath(os.path.join(self.root, folder)) for folder in folders]

    def _add_roots(self) -> set[str]:
        """Add the folders that the users of a project that is not installed put on PYTHONPATH."""
        is_installable = {"setup.py", "pyproject.toml"} & set(os.listdir(self.root))
        roots = set()
        for script in self.scripts:
            for found in script.imports:
                if not found.is_own or found.root is None or found.top in sys.modules:
                    continue
                folder = os.path.normpath(os.path.join(self.root, found.root))
                if folder not in sys.path and not (is_installable and find_spec(found.top)):
                    sys.path.insert(1, folder)
                    roots.add(found.root)
        return roots

    def _each(self, script: EntryScript, imports: Iterable[Import]) -> list[ImportProblem]:
        """Try each import. A package that the checkout carries is tested in its installed form."""
        installed = (one for one in script.imports if one.root and not one.is_own)
        carried = tuple({f"{one.root}/{one.top}/" for one in installed})
        found = []
        for one in imports:
            if one.file.startswith(carried) or not one.is_worth_trying:
                continue
            for name in one.names or ("",):
                if (one.module, name) not in self._tried:
                    self._add_path(one.path)
                    statement = partial(_import, one.module, name)
                    self._tried[one.module, name] = self._attempt(statement, (one.file, one.line))
                found.append(self._tried[one.module, name])
        return list(dict.fromkeys(filter(None, found)))

    def _add_path(self, folders: Sequence[str]) -> None:
        """Edit sys.path as the script would have by now. `folders` includes the script's own."""
        own = folders.index(self.scripts[0].folder)
        for rank, folder in enumerate(folders):
            path = os.path.join(self.root, folder).rstrip("/")
            if path not in sys.path:
                sys.path.insert(0 if rank < own else len(sys.path), path)

    def _import_script(self, script: EntryScript) -> None:
        if os.path.dirname(script.file) != script.folder:  # part of a package
            importlib.import_module(script.name)
        else:
            path = os.path.join(self.root, script.file)
            self._watched(script.file, lambda *_: runpy.run_path(path, run_name=script.name))

    def _attempt(
        self, statement: Callable[[], object], place: tuple[str, int]
    ) -> ImportProblem | None:
        self._raised.clear()
        try:
            statement()
        except BaseException as error:  # modules call sys.exit too
            # A second try would run half of the module again, and fail in some other way.
            absent = error.name if isinstance(error, ModuleNotFoundError) else None
            broken = [name for name, one in self._raised.items() if one is error and name != absent]
            self._failed.update(dict.fromkeys(broken, error))
            known = getattr(error, "envbuild_problem", None)
            problem = known or problem_of(error, place, self.root, self._own, self.has_gpu)
            if not (self.has_gpu or absent) and any(map(self._is_gpu_module, broken)):
                problem = replace(problem, status=SKIPPED, advice=LACKS_GPU, gap=False)
            vars(error)["envbuild_problem"] = problem
            return problem
        return None

    def _watch_imports(self) -> None:
        """Wrap importlib's private loader, because no public hook tells when an import ends."""
        bootstrap: Any = sys.modules["importlib._bootstrap"]
        load = bootstrap._find_and_load
        bootstrap._find_and_load = lambda name, *rest: self._watched(name, load, *rest)
        sys.setrecursionlimit(sys.getrecursionlimit() * 3 // 2)  # for the frames that this adds

    def _watched(self, name: str, load: Callable[..., Any], *rest: Any) -> Any:
        inside_package = self._stack and not self._is_own(self._stack[-1])
        if inside_package or name in sys.modules:
            return load(name, *rest)
        if name in self._failed:
            raise self._failed[name]
        if name in self.never_import and self._is_own(name):
            raise Skipped(f"importing {name} would start its work")
        self._stack.append(name)
        self._note()
        try:
            return load(name, *rest)
        except BaseException as error:
            self._raised[name] = error
            raise
        finally:
            self._stack.pop()
            self._note()

    def _is_own(self, name: str) -> bool:
        return name.endswith(".py") or name.partition(".")[0] in self._own

    def _is_gpu_module(self, name: str) -> bool:
        return any(f"{name}.".startswith(f"{module}.") for module in self.gpu_modules)

    def _note(self) -> None:
        os.pwrite(self._journal, os.fsencode("".join(self._stack[-1:])) + b"\n", 0)
        signal.alarm(self.timeout)


def roots_of(script: EntryScript) -> set[str]:
    """Return the checkout's folders that a script imports from, and does not search by itself."""
    return {found.root for found in script.imports if found.is_own and found.root is not None}


def _modules() -> list[object]:
    return list(sys.modules.values())


def _import(module: str, name: str) -> None:
    importlib.import_module(module)
    if name and all(part.isidentifier() for part in module.split(".")):
        exec(f"from {module} import {name}", {})
