"""Which checks apply to this environment."""

from __future__ import annotations

import sys
import types
from dataclasses import dataclass
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Tuple

from . import library
from .checks import basics, commands, distributed, export, imports, loading
from .checks.gpu import Machine, check_gpu
from .checks.points import check_fps, check_knn
from .checks.repeats import check_latency, check_memory
from .model import CPU, CUDA, Outcome, ProbeCheck
from .project.checks import ProjectChecks
from .spec import Spec

BOTH = (CPU, CUDA)

# The name, the module that must be present, the devices, and the check.
Row = Tuple[str, str, Tuple[str, ...], Callable[[str], Optional[Outcome]]]
FIRST: list[Row] = [
    ("numpy", "numpy", (CPU,), basics.check_numpy),
    ("convolution", "torch", BOTH, basics.check_convolution),
    ("matmul", "torch", BOTH, basics.check_matmul),
]
LAST: list[Row] = [
    ("dataloader", "torch", BOTH, loading.check_dataloader),
    ("distributed", "torch", BOTH, distributed.check_distributed),
    ("onnx", "onnxruntime", BOTH, export.check_onnx),
    ("tensorrt", "tensorrt", (CUDA,), export.check_tensorrt),
]


@dataclass(frozen=True)
class Suite:
    """The checks, in the stages in which they run."""

    torch: ProbeCheck
    gpu: ProbeCheck
    imports: list[ProbeCheck]
    work: list[ProbeCheck]
    repeats: list[ProbeCheck]
    project: ProjectChecks | None
    commands: list[ProbeCheck]

    @property
    def of_project(self) -> list[ProbeCheck]:
        return self.project.checks if self.project else []

    def all(self) -> list[ProbeCheck]:
        first = [self.torch, *self.imports, self.gpu, *self.work, *self.repeats]
        return [*first, *self.of_project, *self.commands]


def is_present(module: str) -> bool:
    """Return whether a module's package is installed, without importing it.

    It need have no `__init__.py`, as simple-knn has none. A folder with no code does not count.
    """
    top, *inner = module.split(".")
    found = find_spec(top)
    if found is None:
        return False
    if found.origin not in (None, "namespace"):
        return True
    folders = list(found.submodule_search_locations or ())
    # Several projects may share a namespace, such as `google`.
    if inner and PathFinder.find_spec(inner[0], folders) is None:
        return False
    return imports.holds_code(folders)


def _raise(error: BaseException, device: str) -> None:
    raise error


def _load(file: Path) -> dict[str, Any]:
    """The names in a library's check.py. One that is broken becomes a check that fails."""
    module = types.ModuleType(f"{file.stem}_check")
    sys.modules[module.__name__] = module
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
        return vars(module)
    except (Exception, SystemExit) as error:
        return {"check_file": library.cpu_only(partial(_raise, error))}


def _library_rows(libraries: dict[str, dict[str, Any]]) -> Iterator[Row]:
    for operator, run in (("knn", check_knn), ("fps", check_fps)):
        for module, names in libraries.items():
            way = names.get(operator.upper())
            if way:
                yield f"{operator} {module}", module, way.devices, partial(run, way)
    for module, names in libraries.items():
        for name, check in names.items():
            if name.startswith("check_"):
                title = name[len("check_") :].replace("_", "-")
                yield f"{title} {module}", module, getattr(check, "devices", BOTH), check


def suite(
    library_checks: Path,
    spec: Spec,
    scratch: Path,
    outcomes: dict[ProbeCheck, Outcome],
    project: ProjectChecks | None,
    machine: Machine,
) -> Suite:
    """`outcomes` fills as the stages run; later checks read what earlier ones found."""
    files = sorted(library_checks.glob("*.py"))
    libraries = {file.stem: _load(file) for file in files if is_present(file.stem)}
    declared = {
        **{name: modules for name, modules in spec.if_present.items() if is_present(modules[0])},
        **spec.imports,
    }
    return Suite(
        torch=ProbeCheck("import torch", CPU, lambda _: basics.check_torch(spec)),
        gpu=ProbeCheck("gpu", CUDA, partial(check_gpu, spec.slim_for, machine)),
        imports=[
            ProbeCheck(f"import {name}", CPU, partial(imports.check_import, name, modules, spec))
            for name, modules in declared.items()
            if name not in ("torch", "pytorch")
        ],
        work=[
            ProbeCheck(name, device, run)
            for name, module, devices, run in (*FIRST, *_library_rows(libraries), *LAST)
            if module == "torch" or is_present(module)
            for device in devices
        ],
        repeats=[
            ProbeCheck(name, device, partial(run, libraries, outcomes))
            for name, run in (("latency", check_latency), ("memory", check_memory))
            for device in BOTH
        ],
        project=project,
        commands=[
            ProbeCheck(f"command {number}", CPU, partial(commands.check_command, command, scratch))
            for number, command in enumerate(spec.commands, 1)
        ],
    )
