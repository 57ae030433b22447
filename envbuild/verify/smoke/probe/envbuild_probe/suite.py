"""Choose the checks that apply to this environment."""

from __future__ import annotations

import sys
import types
from dataclasses import dataclass
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .checks import basics, commands, distributed, export, imports, loading
from .checks.gpu import Machine, check_gpu
from .checks.points import check_fps, check_knn
from .checks.repeats import Libraries, check_latency, check_memory
from .library import cpu_only
from .model import COMMAND_PREFIX, CPU, CUDA, IMPORT_PREFIX, Outcome, ProbeCheck
from .project.checks import ProjectChecks
from .spec import Spec

BOTH = (CPU, CUDA)


@dataclass(frozen=True)
class Suite:
    """These are the checks, in the stages in which they run."""

    torch: ProbeCheck
    gpu: ProbeCheck
    imports: list[ProbeCheck]
    # Those that compute something, and compare it with the right answer.
    work: list[ProbeCheck]
    # Those that call the operators of `work` again, for their time and memory.
    repeats: list[ProbeCheck]
    project: ProjectChecks | None
    commands: list[ProbeCheck]

    @property
    def of_project(self) -> list[ProbeCheck]:
        """Return the checks of the checkout, if one is tested."""
        return self.project.checks if self.project else []

    def all(self) -> list[ProbeCheck]:
        """Return every check, in the order in which the results are shown."""
        of_environment = [self.torch, *self.imports, self.gpu, *self.work, *self.repeats]
        return [*of_environment, *self.of_project, *self.commands]


def build_suite(
    library_checks: Path,
    spec: Spec,
    scratch: Path,
    outcomes: dict[ProbeCheck, Outcome],
    project: ProjectChecks | None,
    machine: Machine,
) -> Suite:
    """Make the suite. `outcomes` fills as it runs, so that later checks can read earlier ones."""
    libraries = {}
    for file in _check_files(library_checks):
        if is_present(file.stem):
            libraries[file.stem] = _load_check_file(file)
    command_checks = []
    for number, command in enumerate(spec.commands, 1):
        run = partial(commands.check_command, command, scratch)
        command_checks.append(ProbeCheck(f"{COMMAND_PREFIX}{number}", CPU, run))
    return Suite(
        torch=ProbeCheck(f"{IMPORT_PREFIX}torch", CPU, lambda _: basics.check_torch(spec)),
        gpu=ProbeCheck("gpu", CUDA, partial(check_gpu, spec.slim_for, machine)),
        imports=_import_checks(spec),
        work=_work_checks(libraries),
        repeats=[
            *_on_devices("latency", BOTH, partial(check_latency, libraries, outcomes)),
            *_on_devices("memory", BOTH, partial(check_memory, libraries, outcomes)),
        ],
        project=project,
        commands=command_checks,
    )


def is_present(module: str) -> bool:
    """Return whether a module's package is installed, without importing it.

    It need have no `__init__.py`, as simple-knn has none. A folder with no code does not count.
    """
    top, *submodules = module.split(".")
    module_spec = find_spec(top)
    if module_spec is None:
        return False
    if module_spec.origin not in (None, "namespace"):
        return True
    folders = list(module_spec.submodule_search_locations or ())
    # Several projects may share a namespace, such as `google`.
    if submodules and PathFinder.find_spec(submodules[0], folders) is None:
        return False
    return imports.holds_code(folders)


def _on_devices(name: str, devices: tuple[str, ...], run: Any) -> list[ProbeCheck]:
    return [ProbeCheck(name, device, run) for device in devices]


def _import_checks(spec: Spec) -> list[ProbeCheck]:
    packages = {
        name: modules for name, modules in spec.if_present.items() if is_present(modules[0])
    }
    packages.update(spec.imports)
    checks = []
    for name, modules in packages.items():
        if name not in ("torch", "pytorch"):
            run = partial(imports.check_import, name, modules, spec)
            checks.append(ProbeCheck(IMPORT_PREFIX + name, CPU, run))
    return checks


def _work_checks(libraries: Libraries) -> list[ProbeCheck]:
    checks = []
    if is_present("numpy"):
        checks += _on_devices("numpy", (CPU,), basics.check_numpy)
    checks += _on_devices("convolution", BOTH, basics.check_convolution)
    checks += _on_devices("matmul", BOTH, basics.check_matmul)
    checks += _library_checks(libraries)
    checks += _on_devices("dataloader", BOTH, loading.check_dataloader)
    checks += _on_devices("distributed", BOTH, distributed.check_distributed)
    if is_present("onnxruntime"):
        checks += _on_devices("onnx", BOTH, export.check_onnx)
    if is_present("tensorrt"):
        checks += _on_devices("tensorrt", (CUDA,), export.check_tensorrt)
    return checks


def _check_files(folder: Path) -> list[Path]:
    """Return the libraries' check files. In a bundle, only those that it lists count."""
    files = sorted(folder.glob("*.py"))
    sums = folder.parent / "SHA256SUMS"
    if not sums.is_file():
        return files
    listed = sums.read_text("utf-8")
    return [file for file in files if f"  {folder.name}/{file.name}\n" in listed]


def _library_checks(libraries: Libraries) -> list[ProbeCheck]:
    """Return a check for each `KNN`, each `FPS` and each function `check_*` of the libraries."""
    checks = []
    for title, verify in (("knn", check_knn), ("fps", check_fps)):
        for module, names in libraries.items():
            operator = names.get(title.upper())
            if operator:
                run = partial(verify, operator)
                checks += _on_devices(f"{title} {module}", operator.devices, run)
    for module, names in libraries.items():
        for name, function in names.items():
            if name.startswith("check_"):
                title = name[len("check_") :].replace("_", "-")
                devices = getattr(function, "devices", BOTH)
                checks += _on_devices(f"{title} {module}", devices, function)
    return checks


def _load_check_file(file: Path) -> dict[str, Any]:
    """Return the names in a library's check.py. A broken file becomes a check that fails."""
    module = types.ModuleType(f"{file.stem}_check")
    sys.modules[module.__name__] = module
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        return {"check_file": cpu_only(partial(_raise, error))}
    return vars(module)


def _raise(error: BaseException, device: str) -> None:
    raise error
