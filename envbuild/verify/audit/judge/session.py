"""Simulate a Python session: start Python, import torch, and then try each module by itself."""

import posixpath
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from envbuild.binaries.binary import Binary, split_names
from envbuild.verify.audit.environment import AuditedEnvironment
from envbuild.verify.audit.judge.loader import LoadedBinary, LoadResult, SimulatedProcess
from envbuild.verify.audit.rules import rules

_PYTHON_TAG = re.compile(r"\.cpython-(\d)(\d+)[a-z]*-[^/.]*\.so$")
# A symbol of c10 that takes a std::string of the C++11 ABI.
_NEW_ABI = re.compile(rb"(^|\0)_ZN3c10[^\0]*NSt7__cxx11")


@dataclass(frozen=True, eq=False)
class EntryBinary:
    """An entry is a binary that Python code opens, as against one that another binary needs."""

    path: str
    package: str
    load: LoadResult
    # Python or torch itself, without which nothing works.
    is_core: bool = False
    # Opened with RTLD_LAZY, so that a symbol that is never called may stay undefined.
    is_lazy: bool = False

    @property
    def uses_torch(self) -> bool:
        """Return whether it, or a library that it brings in, needs one of torch's libraries."""
        for loaded in self.load.added:
            if any(rules().is_torch(name) for name in loaded.needs):
                return True
        return False

    @property
    def is_optional(self) -> bool:
        """Return whether its package is known to work without it."""
        return not self.is_core and rules().is_optional(self.path)


def python_of(path: str) -> str | None:
    """Return the only Python version that will import a file of this name, if it names one."""
    tag = _PYTHON_TAG.search(path)
    return f"{tag[1]}.{tag[2]}" if tag else None


class AuditSession:
    """A session holds the result of loading each entry of an environment."""

    def __init__(self, environment: AuditedEnvironment, subject: list[str] | None = None) -> None:
        """Load everything. `subject` narrows the binaries that are judged to these paths."""
        self.environment = environment
        self.subject = environment.importable if subject is None else subject
        self.is_whole = subject is None
        self._process = SimulatedProcess(environment)
        self._definitions: dict[Binary, set[bytes]] = {}
        self._core = self._start_python_and_torch()

        opened_later = self._opened_at_first_use()
        core_paths = {*opened_later, *(entry.load.root.path for entry in self._core)}
        modules = []
        for path in self.subject:
            if path not in core_paths and self._is_entry(path):
                load = self._process.try_open(path)
                modules.append(EntryBinary(path, environment.package(path), load))
        # These come last, because they are not yet there when a module is imported.
        for path in opened_later:
            load = self._process.open(path)
            self._core.append(EntryBinary(path, "torch", load, is_core=True, is_lazy=True))
        self.entries = [*self._core, *modules] if self.is_whole else modules

    @cached_property
    def loaded(self) -> dict[str, EntryBinary]:
        """Map each loaded path to the first entry that adds it. Optional entries count last."""
        by_preference = sorted(self.entries, key=lambda entry: entry.is_optional)
        entry_of = {}
        for entry in reversed(by_preference):
            for loaded in entry.load.added:
                entry_of[loaded.path] = entry
        return entry_of

    @cached_property
    def torch_has_new_abi(self) -> bool | None:
        """Return whether torch has the C++11 ABI of std::string, or None without a torch."""
        for loaded in self._core_binaries():
            if loaded.binary.soname == "libc10.so":
                return bool(_NEW_ABI.search(loaded.binary.exports))
        return None

    def undefined(self, loaded: LoadedBinary, scope: list[LoadedBinary]) -> list[bytes]:
        """Return the symbols that a binary needs and that nothing in `scope` defines."""
        names = set(split_names(loaded.binary.imports))
        for provider in scope:
            if not names:
                break
            names = names - self.defined_by(provider.binary)
        return sorted(names)

    def defined_by(self, binary: Binary) -> set[bytes]:
        """Return the symbols that a binary defines, of those that anything loaded needs.

        Sets of all symbols would take hundreds of megabytes.
        """
        if binary not in self._definitions:
            exports = split_names(binary.exports)
            self._definitions[binary] = self._needed_symbols.intersection(exports)
        return self._definitions[binary]

    @cached_property
    def _needed_symbols(self) -> set[bytes]:
        names = set()
        for path in self.loaded:
            names.update(split_names(self.environment.tree.binary(path).imports))
        return names

    def _start_python_and_torch(self) -> list[EntryBinary]:
        """Load the interpreter, and what `import torch` loads, as far as they are there."""
        python, torch = self.environment.python, self.environment.torch
        core = []
        if python:
            core.append(EntryBinary(python, "python", self._process.start(python), is_core=True))
        if torch:
            global_deps = f"{torch.folder}/lib/libtorch_global_deps.so"
            for path in (global_deps, torch.module):
                if self.environment.tree.locate(path):
                    load = self._process.open(path, is_global=path == global_deps)
                    core.append(EntryBinary(path, "torch", load, is_core=True))
        return core

    def _core_binaries(self) -> list[LoadedBinary]:
        binaries = []
        for entry in self._core:
            binaries += entry.load.added
        return binaries

    def _opened_at_first_use(self) -> list[str]:
        """Return what torch's libraries open later, as cuDNN does at the first convolution."""
        wanted = set()
        for loaded in self._core_binaries():
            folder, name = posixpath.split(loaded.path)
            for row in rules().opened:
                if fnmatchcase(name, row.by):
                    wanted.add((folder, row.library))
        paths = []
        for folder, pattern in wanted:
            for path in self.environment.tree.binaries:
                if path.startswith(folder) and fnmatchcase(path[len(folder) + 1 :], pattern):
                    paths.append(path)
        return sorted(paths)

    def _is_entry(self, path: str) -> bool:
        """Return whether a binary is a Python module, or a library for `torch.ops.load_library`."""
        if not path.endswith(".so") or self._has_twin_for_this_python(path):
            return False
        if self.environment.is_foreign(path):
            return False
        binary = self.environment.tree.binary(path)
        module = posixpath.basename(path).partition(".")[0].encode(errors="replace")
        if binary.is_module and re.search(rb"PyInit_%b(\0|$)" % re.escape(module), binary.exports):
            return True
        is_part_of_torch = self.environment.package(path) == "torch"
        return not is_part_of_torch and any(rules().is_torch(name) for name in binary.needed)

    def _has_twin_for_this_python(self, path: str) -> bool:
        """Return whether this is a module for another Python, beside its build for this one."""
        version = self.environment.python_version
        if not version or python_of(path) in (None, version):
            return False
        return _PYTHON_TAG.sub("", path) in self._modules_for_this_python

    @cached_property
    def _modules_for_this_python(self) -> set[str]:
        version = self.environment.python_version
        return {_PYTHON_TAG.sub("", path) for path in self.subject if python_of(path) == version}
