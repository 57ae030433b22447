"""Import a declared package: the modules named for it, else those that its metadata lists."""

from __future__ import annotations

import csv
import importlib
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from ..model import Failed, Outcome, Skipped, expect
from ..spec import Spec

# Folders that packages install by accident, or that run programs when imported.
STRAYS = {"benchmarks", "conftest", "doc", "docs", "examples", "scripts", "setup", "test", "tests"}
MODULE_FILE = re.compile(r"(\w+)(\.py|\.so|\.abi3\.so|\.cpython-[\w-]+\.so)")


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8", "replace").splitlines() if path.is_file() else []


def _modules_in(files: Sequence[str]) -> Iterator[str]:
    """Yield the outermost real module above each file, so `google.protobuf` and never `google`."""
    packages = {file[: -len("/__init__.py")] for file in files if file.endswith("/__init__.py")}
    for file in files:
        *folders, basename = file.split("/")
        match = MODULE_FILE.fullmatch(basename)
        if not match or not all(folder.isidentifier() for folder in folders):
            continue
        stem, suffix = match.groups()
        for depth in range(1, len(folders) + 1):
            if "/".join(folders[:depth]) in packages:
                yield ".".join(folders[:depth])
                break
        else:
            is_shared_library = suffix == ".so" and stem.startswith("lib")
            if not is_shared_library:
                yield ".".join([*folders, stem])


def _modules_from_pip(package: str) -> list[str] | None:
    """Return the modules in a package's metadata, or None if it has none."""
    # importlib.metadata would do this from Python 3.8 on.
    for folder in sys.path:
        for metadata in sorted(Path(folder).glob("*.*-info")):
            if _canonical(metadata.stem.split("-")[0]) != _canonical(package):
                continue
            files = [row[0] for row in csv.reader(_read_lines(metadata / "RECORD")) if row]
            modules = [name for name in _modules_in(files) if not name.startswith("__editable__")]
            modules = modules or _read_lines(metadata / "top_level.txt")
            return modules or _modules_from_conda(package) or []
    return None


def _modules_from_conda(package: str) -> list[str] | None:
    """Return the modules that conda installed for a package, or None if it did not install it."""
    for record in Path(sys.prefix, "conda-meta").glob("*.json"):
        if _canonical(record.stem.rsplit("-", 2)[0]) == _canonical(package):
            paths = json.loads(record.read_bytes()).get("files", [])
            files = [path.partition("site-packages/")[2] for path in paths]
            return list(_modules_in(files))
    return None


def _modules_to_import(package: str) -> list[str]:
    """Return the module that is named like the package, or else all of its public modules."""
    installed = _modules_from_pip(package)
    if installed is None:
        installed = _modules_from_conda(package)
    if installed is None:
        raise Failed(f"{package} is declared, but not installed in {sys.prefix}")
    modules = sorted({name for name in installed if name})
    namesakes = [name for name in modules if _canonical(name) == _canonical(package)]
    return namesakes or [name for name in modules if _is_public(name)]


def _is_public(module: str) -> bool:
    return not module.startswith("_") and STRAYS.isdisjoint(module.split("."))


def holds_code(folders: Iterable[str]) -> bool:
    """Return whether a namespace package has a module, be it Python or compiled."""
    for folder in folders:
        if any(MODULE_FILE.fullmatch(path.name) for path in Path(folder).rglob("*")):
            return True
    return False


def _sees_a_gpu() -> bool:
    import torch

    return bool(torch.cuda.is_available())


def check_import(package: str, modules: Sequence[str], spec: Spec, device: str) -> Outcome:
    """Import a package's modules. Skip it if they need a GPU, and there is none."""
    modules = modules or _modules_to_import(package)
    if not modules:
        raise Skipped("it is installed, but has no Python module")
    if set(modules) & set(spec.gpu_modules) and not _sees_a_gpu():
        expect(find_spec(modules[0].partition(".")[0]), f"{package} is not installed")
        # Its compiled module may lie beside the one that needs a GPU, as fused-ssim's does.
        for module in modules:
            if not {module, module.partition(".")[0]} & set(spec.gpu_modules):
                importlib.import_module(module)
        raise Skipped("it cannot be imported without a GPU")
    for module in modules:
        imported = importlib.import_module(module)
        if getattr(imported, "__file__", None):
            continue
        # Python imports any folder, even one that an uninstalled package left behind.
        folders = list(getattr(imported, "__path__", []))
        if folders and not holds_code(folders):
            raise Failed(f"{module} is not installed: {folders[0]} holds no Python code")
    shown = [*modules[:4], "..."] if len(modules) > 4 else modules
    return Outcome(reason=", ".join(shown))
