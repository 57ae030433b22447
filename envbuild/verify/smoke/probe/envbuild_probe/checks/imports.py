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


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8", "replace").splitlines() if path.is_file() else []


def _modules_in(files: Sequence[str]) -> Iterator[str]:
    """The outermost real module above each file, so `google.protobuf` and never `google`."""
    packages = {file[: -len("/__init__.py")] for file in files if file.endswith("/__init__.py")}
    for file in files:
        *folders, last = file.split("/")
        match = MODULE_FILE.fullmatch(last)
        if not match or not all(folder.isidentifier() for folder in folders):
            continue
        above = ("/".join(folders[:depth]) for depth in range(1, len(folders) + 1))
        package = next((path for path in above if path in packages), None)
        if package:
            yield package.replace("/", ".")
        elif match[2] != ".so" or not match[1].startswith("lib"):  # not a plain shared library
            yield ".".join([*folders, match[1]])


def _from_pip(package: str) -> list[str] | None:
    # importlib.metadata would do this from Python 3.8 on.
    for folder in map(Path, sys.path):
        for record in sorted(folder.glob("*.*-info")):
            if _normal(record.stem.split("-")[0]) == _normal(package):
                files = [row[0] for row in csv.reader(_lines(record / "RECORD")) if row]
                found = [name for name in _modules_in(files) if not name.startswith("__editable__")]
                return found or _lines(record / "top_level.txt") or _from_conda(package) or []
    return None


def _from_conda(package: str) -> list[str] | None:
    for record in Path(sys.prefix, "conda-meta").glob("*.json"):
        if _normal(record.stem.rsplit("-", 2)[0]) == _normal(package):
            paths = json.loads(record.read_bytes()).get("files", [])
            files = [path.split("site-packages/", 1) for path in paths]
            return list(_modules_in([parts[1] for parts in files if len(parts) == 2]))
    return None


def modules_of(package: str) -> list[str]:
    found = _from_pip(package)
    if found is None:
        found = _from_conda(package)
    if found is None:
        raise Failed(f"{package} is declared, but not installed in {sys.prefix}")
    modules = sorted({name for name in found if name})
    namesakes = [name for name in modules if _normal(name) == _normal(package)]
    public = [name for name in modules if name[0] != "_" and not STRAYS & set(name.split("."))]
    return namesakes or public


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
    modules = modules or modules_of(package)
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
        # Python imports any folder, even one that an uninstalled package left behind.
        folders = [] if getattr(imported, "__file__", None) else getattr(imported, "__path__", [])
        if folders and not holds_code(folders):
            raise Failed(f"{module} is not installed: {next(iter(folders))} holds no Python code")
    return Outcome(reason=", ".join(modules[:4]) + (", ..." if modules[4:] else ""))
