"""Make the imports of a group of scripts that share a search path, in a process of their own."""

from __future__ import annotations

import errno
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

from ..isolate import missing_module
from ..model import SKIPPED, Outcome, Skipped
from .names import MissingName, missing_names
from .problems import LACKS_GPU, REFUSED, ImportProblem, Stopped, problem_of

if TYPE_CHECKING:
    from envbuild.source.imports.graph import EntryScript, Import, ImportGraph


@dataclass
class ScriptResult:
    """What trying the imports of one script showed."""

    problems: list[ImportProblem] = field(default_factory=list)
    # The problems of the imports that the script can do without.
    optional: list[ImportProblem] = field(default_factory=list)
    # The checkout's folders that were put on the search path for it, beside PYTHONPATH.
    roots: list[str] = field(default_factory=list)
    # The names that its files use, and that the installed packages lack.
    names: list[MissingName] = field(default_factory=list)
    # Whether its imports needed a GPU, and got the fake one.
    has_fake_gpu: bool = False


@dataclass(frozen=True)
class ImportSettings:
    """These hold for all scripts of a checkout."""

    root: str
    # The scripts that start work, and that no import may set off.
    never_import: frozenset[str]
    has_gpu: bool
    # The installed modules that cannot be imported without a GPU, as the lock says.
    gpu_modules: Sequence[str]
    # Seconds for each module.
    timeout: int
    fakes_gpu: bool = False


class Importer:
    """This tries the imports of some scripts. `run` changes the process for good, so fork first."""

    def __init__(
        self,
        graph: ImportGraph,
        files: Sequence[str],
        settings: ImportSettings,
        journal: Path,
        adds_roots: bool,
    ) -> None:
        """Prepare to try the scripts in `files`.

        `journal` always names the module being imported, so that it can be read after a crash.
        `adds_roots` also searches the folders that users would have to put on PYTHONPATH.
        """
        self.files = files
        # The modules whose import ended an earlier process.
        self.fatal: dict[str, Stopped] = {}
        self._graph = graph
        self._settings = settings
        self._root = settings.root
        self._journal = journal
        self._adds_roots = adds_roots
        self._own_modules: set[str] = set()
        # The modules that are being imported, the innermost last.
        self._stack: list[str] = []
        # The modules that raised an error during the current statement, and during earlier ones.
        self._raised: dict[str, BaseException] = {}
        self._failed: dict[str, BaseException] = {}
        self._tried: dict[tuple[str, str], ImportProblem | None] = {}

    def last_module(self) -> str:
        """Return the module that the process was importing when it ended, if there was one."""
        return os.fsdecode(self._journal.read_bytes().partition(b"\n")[0])

    def run(self) -> Outcome:
        """Try all required imports, then all optional ones. The outcome's data has the results."""
        scripts = self._graph.follow_together(self.files)
        for script in scripts:
            self._own_modules.update(entry.top for entry in script.imports if entry.is_own)
        self._failed.update(self.fatal)
        if self._settings.fakes_gpu:
            _activate_fake_gpu()
        self._prepare_process(scripts[0].folder)
        added_roots = self._add_roots(scripts) if self._adds_roots else set()

        results = {script.file: ScriptResult(self._try_required(script)) for script in scripts}
        for script in scripts:
            optional = [entry for entry in script.imports if entry.reason]
            results[script.file].optional = self._try_imports(script, optional)
            if added_roots:
                roots = added_roots & extra_roots(self._graph.follow_alone(script.file))
                results[script.file].roots = sorted(root or "." for root in roots)
        for script in scripts:
            results[script.file].names = self._look_up_names(script)
        return Outcome(data={"results": results})

    def _look_up_names(self, script: EntryScript) -> list[MissingName]:
        """Look up what a script's files use. By now the project has made its own patches."""
        missing: list[MissingName] = []
        for file in script.files:
            self._note_progress()
            source = self._graph.checkout.read(file)
            missing += missing_names(file, source, self._own_modules, script.is_main)
        return missing

    def _prepare_process(self, script_folder: str) -> None:
        """Make this process like a script's that is started in the checkout, but write nothing."""
        scratch = os.path.realpath(self._journal.parent)
        _pretend_to_make_folders(self._root, scratch)
        sys.dont_write_bytecode = True
        os.environ.update(PYTHONDONTWRITEBYTECODE="1", TMPDIR=scratch)
        os.chdir(self._root)
        self._journal_handle = os.open(self._journal, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        self._watch_imports()
        folders = [script_folder]
        if os.environ.get("PYTHONPATH"):
            folders += os.environ["PYTHONPATH"].split(os.pathsep)
        sys.path[:0] = [self._absolute(folder) for folder in folders]

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._root, path))

    def _add_roots(self, scripts: Sequence[EntryScript]) -> set[str]:
        """Add the folders that the users of a project that is not installed put on PYTHONPATH."""
        is_installable = {"setup.py", "pyproject.toml"} & set(os.listdir(self._root))
        added = set()
        for script in scripts:
            for entry in script.imports:
                if not entry.is_own or entry.root is None or entry.top in sys.modules:
                    continue
                folder = self._absolute(entry.root)
                if folder not in sys.path and not (is_installable and find_spec(entry.top)):
                    sys.path.insert(1, folder)
                    added.add(entry.root)
        return added

    def _try_required(self, script: EntryScript) -> list[ImportProblem]:
        """Try the script's own required imports, and then the script, unless it starts work."""
        sys.argv = [script.file]
        os.environ.update(script.variables)
        problems = []
        syntax_error = self._attempt(partial(self._compile, script), script.file, 1)
        if syntax_error:
            problems.append(syntax_error)
        # A settings file's imports count as the script's own.
        direct = [
            entry
            for entry in script.imports
            if not entry.reason and (entry.file == script.file or entry.file not in script.files)
        ]
        problems += self._try_imports(script, direct)
        if problems:
            return list(dict.fromkeys(problems + self._try_imports_after_fault(script)))
        if script.starts_work:
            return []
        problem = self._attempt(partial(self._import_script, script), script.file, 1)
        return [problem] if problem else []

    def _try_imports_after_fault(self, script: EntryScript) -> list[ImportProblem]:
        """Try the required imports of unfinished modules, since each stops at its first fault."""
        modules = list(sys.modules.values())
        finished = {getattr(module, "__dict__", {}).get("__file__") for module in modules}
        script = self._graph.follow_alone(script.file)
        remaining = [
            entry
            for entry in script.imports
            if not entry.reason and os.path.join(self._root, entry.file) not in finished
        ]
        return self._try_imports(script, remaining)

    def _try_imports(self, script: EntryScript, imports: Iterable[Import]) -> list[ImportProblem]:
        """Try each import. A package that the checkout carries is tested in its installed form."""
        installed = [entry for entry in script.imports if entry.root and not entry.is_own]
        carried_folders = tuple({f"{entry.root}/{entry.top}/" for entry in installed})
        problems = []
        for entry in imports:
            if entry.file.startswith(carried_folders) or not entry.is_worth_trying:
                continue
            for name in entry.names or ("",):
                key = entry.module, name
                if key not in self._tried:
                    self._extend_search_path(script, entry.path)
                    statement = partial(_import, entry.module, name)
                    self._tried[key] = self._attempt(statement, entry.file, entry.line)
                problem = self._tried[key]
                if problem:
                    problems.append(problem)
        return list(dict.fromkeys(problems))

    def _extend_search_path(self, script: EntryScript, folders: Sequence[str]) -> None:
        """Edit sys.path as the script would have by now. `folders` includes the script's own."""
        own_position = folders.index(script.folder)
        for position, folder in enumerate(folders):
            path = os.path.join(self._root, folder).rstrip("/")
            if path in sys.path:
                continue
            if position < own_position:
                sys.path.insert(0, path)
            else:
                sys.path.append(path)

    def _compile(self, script: EntryScript) -> None:
        """Find syntax errors, even in a script that cannot be imported as it would start work."""
        path = os.path.join(self._root, script.file)
        compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)

    def _import_script(self, script: EntryScript) -> None:
        if os.path.dirname(script.file) != script.folder:  # part of a package
            importlib.import_module(script.name)
        else:
            path = os.path.join(self._root, script.file)
            self._load_watched(script.file, lambda *_: runpy.run_path(path, run_name=script.name))

    def _attempt(self, action: Callable[[], object], file: str, line: int) -> ImportProblem | None:
        """Run the action that stands for a line of a file, and return its problem if it fails."""
        self._raised.clear()
        try:
            action()
        except BaseException as error:  # modules call sys.exit too
            return self._record_failure(error, file, line)
        return None

    def _record_failure(self, error: BaseException, file: str, line: int) -> ImportProblem:
        """Judge an error, and see to it that its modules raise this very error from now on.

        A second try would run half of such a module again, and fail in some other way.
        """
        absent = missing_module(error)
        broken = [name for name in self._raised if self._raised[name] is error and name != absent]
        self._failed.update(dict.fromkeys(broken, error))
        has_gpu = self._settings.has_gpu
        problem: ImportProblem | None = getattr(error, "envbuild_problem", None)
        if problem is None:
            problem = problem_of(error, file, line, self._root, self._own_modules, has_gpu)
        if not has_gpu and not absent and any(self._is_gpu_module(name) for name in broken):
            problem = replace(problem, status=SKIPPED, advice=LACKS_GPU, gap=False)
        vars(error)["envbuild_problem"] = problem
        return problem

    def _watch_imports(self) -> None:
        """Wrap importlib's private loader, because no public hook tells when an import ends."""
        bootstrap: Any = sys.modules["importlib._bootstrap"]
        load = bootstrap._find_and_load
        bootstrap._find_and_load = lambda name, *rest: self._load_watched(name, load, *rest)
        sys.setrecursionlimit(sys.getrecursionlimit() * 3 // 2)  # for the frames that this adds

    def _load_watched(self, name: str, load: Callable[..., Any], *rest: Any) -> Any:
        """Load a module, and keep track of it if it is the project's code that asks for it."""
        is_inside_library = self._stack and not self._is_own(self._stack[-1])
        if is_inside_library or name in sys.modules:
            return load(name, *rest)
        if name in self._failed:
            raise self._failed[name]
        if name in self._settings.never_import and self._is_own(name):
            raise Skipped(f"importing {name} would start its work")
        self._stack.append(name)
        self._note_progress()
        try:
            return load(name, *rest)
        except BaseException as error:
            self._raised[name] = error
            raise
        finally:
            self._stack.pop()
            self._note_progress()

    def _note_progress(self) -> None:
        """Write the innermost module to the journal, and give it the whole timeout."""
        module = self._stack[-1] if self._stack else ""
        os.pwrite(self._journal_handle, os.fsencode(module) + b"\n", 0)
        signal.alarm(self._settings.timeout)

    def _is_own(self, name: str) -> bool:
        """Return whether a module, or a script that goes by its file's name, is the project's."""
        return name.endswith(".py") or name.partition(".")[0] in self._own_modules

    def _is_gpu_module(self, name: str) -> bool:
        return any(f"{name}.".startswith(f"{module}.") for module in self._settings.gpu_modules)


def _activate_fake_gpu() -> None:
    """Turn on the fake GPU, which the probe carries. It leaves a torch before 1.13 as it is."""
    package = __name__.partition(".")[0]
    importlib.import_module(f"{package}.envbuild_fake_gpu").activate(strict=False)


def extra_roots(script: EntryScript) -> set[str]:
    """Return the checkout's folders that a script imports from, and does not search by itself."""
    return {entry.root for entry in script.imports if entry.is_own and entry.root is not None}


def _import(module: str, name: str) -> None:
    """Run `import MODULE`, or `from MODULE import NAME` if there is a name."""
    importlib.import_module(module)
    if name and all(part.isidentifier() for part in module.split(".")):
        exec(f"from {module} import {name}", {})


def _pretend_to_make_folders(root: str, scratch: str) -> None:
    """Tell a module that it made a folder in the checkout, or one that the sandbox refused.

    Many modules make their output folders as they are imported, and write there only later.
    """

    def is_in_checkout(path: Any) -> bool:
        absolute = os.path.abspath(os.fsdecode(path))
        return absolute.startswith(f"{root}/") and not absolute.startswith(f"{scratch}/")

    def pretending(real_mkdir: Callable[..., None]) -> Callable[..., None]:
        def mkdir(path: Any, *arguments: Any, **options: Any) -> None:
            if is_in_checkout(path):
                return
            try:
                real_mkdir(path, *arguments, **options)
            except OSError as error:
                # A folder that was only pretended cannot hold another.
                if error.errno not in (*REFUSED, errno.ENOENT):
                    raise

        return mkdir

    # Before Python 3.11, pathlib has its own reference to os.mkdir.
    for owner in (os, Path):
        setattr(owner, "mkdir", pretending(owner.mkdir))  # noqa: B010
