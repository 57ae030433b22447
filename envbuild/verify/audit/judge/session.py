"""Start Python, import torch, then try each module: all on paper."""

import posixpath
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from envbuild.binaries.binary import Binary, split_names
from envbuild.verify.audit.environment import AuditedEnvironment
from envbuild.verify.audit.judge.loader import Load, Loaded, LoadedProcess
from envbuild.verify.audit.rules import rules

PYTHON_TAG = re.compile(r"\.cpython-(\d)(\d+)[a-z]*-[^/.]*\.so$")
_NEW_ABI = re.compile(rb"(^|\0)_ZN3c10[^\0]*NSt7__cxx11")


@dataclass(frozen=True, eq=False)
class Entry:
    """A binary that Python code opens, as against one that another binary needs."""

    path: str
    package: str
    load: Load
    # Python or torch itself, without which nothing works.
    is_core: bool = False
    # Opened with RTLD_LAZY, so that a symbol that is never called may stay undefined.
    is_lazy: bool = False

    @property
    def uses_torch(self) -> bool:
        return any(rules().is_torch(name) for one in self.load.added for name in one.needs)

    @property
    def is_optional(self) -> bool:
        return not self.is_core and rules().is_optional(self.path)


def python_of(path: str) -> str | None:
    """The only Python version that will import a file of this name."""
    return f"{tag[1]}.{tag[2]}" if (tag := PYTHON_TAG.search(path)) else None


class AuditSession:
    """`subject` narrows the modules that are tried, and so judged, to these paths."""

    def __init__(self, environment: AuditedEnvironment, subject: list[str] | None = None) -> None:
        self.environment = environment
        self.subject = environment.importable if subject is None else subject
        self.is_whole = subject is None
        self._process = LoadedProcess(environment)
        self._core = self._start()
        self._defined: dict[Binary, set[bytes]] = {}
        later = self._opened_later([loaded for entry in self._core for loaded in entry.load.added])
        torchs_own = {*later, *(entry.load.root.path for entry in self._core)}
        modules = [
            Entry(path, environment.package(path), self._process.try_open(path))
            for path in self.subject
            if path not in torchs_own and self._is_entry(path)
        ]
        # Only now: what torch opens at first use is not yet there when a module is imported.
        for path in later:
            load = self._process.open(path)
            self._core.append(Entry(path, "torch", load, is_core=True, is_lazy=True))
        self.entries = (self._core if self.is_whole else []) + modules

    @cached_property
    def loaded(self) -> dict[str, Entry]:
        """By path, each binary that an entry adds, and that entry. Optional ones come last."""
        entries = sorted(self.entries, key=lambda entry: entry.is_optional)
        return {one.path: entry for entry in reversed(entries) for one in entry.load.added}

    @cached_property
    def torch_has_new_abi(self) -> bool | None:
        for entry in self._core:
            for loaded in entry.load.added:
                if loaded.binary.soname == "libc10.so":
                    return bool(_NEW_ABI.search(loaded.binary.exports))
        return None

    def undefined(self, loaded: Loaded, scope: list[Loaded]) -> list[bytes]:
        names = set(split_names(loaded.binary.imports))
        for provider in scope:
            if not names:
                break
            names = names - self.defined_by(provider.binary)
        return sorted(names)

    def defined_by(self, binary: Binary) -> set[bytes]:
        """Of the names that any entry needs. Sets of all names would take hundreds of megabytes."""
        if binary not in self._defined:
            self._defined[binary] = self._wanted.intersection(split_names(binary.exports))
        return self._defined[binary]

    @cached_property
    def _wanted(self) -> set[bytes]:
        binaries = map(self.environment.tree.binary, self.loaded)
        return {name for binary in binaries for name in split_names(binary.imports)}

    def _start(self) -> list[Entry]:
        environment, process = self.environment, self._process
        core = []
        if python := environment.python:
            core.append(Entry(python, "python", process.start(python), is_core=True))
        if not (torch := environment.torch):
            return core
        preloaded = f"{torch.folder}/lib/libtorch_global_deps.so"
        for path in filter(environment.tree.locate, (preloaded, torch.module)):
            load = process.open(path, is_global=path == preloaded)
            core.append(Entry(path, "torch", load, is_core=True))
        return core

    def _opened_later(self, loaded: list[Loaded]) -> list[str]:
        patterns = {
            (posixpath.dirname(one.path), row.library)
            for row in rules().opened
            for one in loaded
            if fnmatchcase(posixpath.basename(one.path), row.by)
        }
        return sorted(
            path
            for folder, pattern in patterns
            for path in self.environment.tree.binaries
            if path.startswith(folder) and fnmatchcase(path[len(folder) + 1 :], pattern)
        )

    def _is_entry(self, path: str) -> bool:
        """A Python module, or a library of operators for `torch.ops.load_library`."""
        binary = self.environment.tree.binary(path)
        if not path.endswith(".so") or self._has_twin_for_this_python(path):
            return False
        if binary.is_module:
            module = posixpath.basename(path).partition(".")[0]
            if re.search(
                rb"PyInit_%b(\0|$)" % re.escape(module.encode(errors="replace")), binary.exports
            ):
                return True
        is_torchs_own = self.environment.package(path) == "torch"
        return not is_torchs_own and any(map(rules().is_torch, binary.needed))

    def _has_twin_for_this_python(self, path: str) -> bool:
        version = self.environment.python_version
        if not version or python_of(path) in (None, version):
            return False
        stem = PYTHON_TAG.sub("", path)
        return (stem, version) in self._tagged

    @cached_property
    def _tagged(self) -> set[tuple[str, str | None]]:
        return {(PYTHON_TAG.sub("", path), python_of(path)) for path in self.subject}
