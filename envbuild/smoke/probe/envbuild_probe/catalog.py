"""Which checks apply to this environment."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Callable

from .checks import basics, commands, distributed, export, grouping, imports, loading, meshes
from .checks.points import FPS, KNN, check_fps, check_knn
from .checks.steadiness import check_latency, check_memory
from .model import CPU, CUDA, Check, Outcome
from .spec import Spec

BOTH = (CPU, CUDA)

# What is imported when no recipe declares anything, if it is there.
UNDECLARED = {
    "torchvision": ["torchvision"],
    "torchaudio": ["torchaudio"],
    "knn-cuda": ["knn_cuda"],
    "pointnet2-ops": ["pointnet2_ops"],
    "pytorch3d": ["pytorch3d.ops"],
    "torch-cluster": ["torch_cluster"],
}

# The name, the module that must be present, the devices, and the check.
WORK: list[tuple[str, str, tuple[str, ...], Callable[[str], Outcome | None]]] = [
    ("numpy", "numpy", (CPU,), basics.check_numpy),
    ("convolution", "torch", BOTH, basics.check_convolution),
    ("matmul", "torch", BOTH, basics.check_matmul),
    *((f"knn {way.module}", way.module, way.devices, partial(check_knn, way)) for way in KNN),
    *((f"fps {way.module}", way.module, way.devices, partial(check_fps, way)) for way in FPS),
    ("ball-query pointnet2_ops", "pointnet2_ops", BOTH, grouping.check_pointnet2_ball_query),
    ("grouping pointnet2_ops", "pointnet2_ops", BOTH, grouping.check_pointnet2_grouping),
    ("grouping pytorch3d", "pytorch3d", BOTH, grouping.check_pytorch3d_grouping),
    ("ply pytorch3d", "pytorch3d", (CPU,), meshes.check_pytorch3d_ply),
    ("obj pytorch3d", "pytorch3d", (CPU,), meshes.check_pytorch3d_obj),
    ("ply open3d", "open3d", (CPU,), meshes.check_open3d_ply),
    ("obj open3d", "open3d", (CPU,), meshes.check_open3d_obj),
    ("rasterizer pytorch3d", "pytorch3d", BOTH, meshes.check_rasterizer),
    ("dataloader", "torch", BOTH, loading.check_dataloader),
    ("distributed", "torch", BOTH, distributed.check_distributed),
    ("onnx", "onnxruntime", BOTH, export.check_onnx),
    ("tensorrt", "tensorrt", (CUDA,), export.check_tensorrt),
]


@dataclass(frozen=True)
class Catalog:
    """The checks, in the stages in which they run."""

    torch: Check
    gpu: Check
    imports: list[Check]
    work: list[Check]
    repeats: list[Check]
    commands: list[Check]

    def all(self) -> list[Check]:
        return [self.torch, *self.imports, self.gpu, *self.work, *self.repeats, *self.commands]


def is_present(module: str) -> bool:
    """Without importing it. A bare folder of that name does not count."""
    found = find_spec(module)
    return found is not None and found.origin not in (None, "namespace")


def catalog(spec: Spec | None, scratch: Path, outcomes: dict[Check, Outcome]) -> Catalog:
    """`outcomes` fills as the stages run; later checks read what earlier ones found."""
    if spec:
        declared = spec.imports
    else:
        declared = {
            name: modules
            for name, modules in UNDECLARED.items()
            if is_present(modules[0].split(".")[0])
        }
    return Catalog(
        torch=Check("import torch", CPU, lambda _: basics.check_torch(spec)),
        gpu=Check("gpu", CUDA, basics.check_gpu),
        imports=[
            Check(f"import {name}", CPU, partial(imports.check_import, name, modules))
            for name, modules in declared.items()
            if name not in ("torch", "pytorch")
        ],
        work=[
            Check(name, device, run)
            for name, module, devices, run in WORK
            if module == "torch" or is_present(module)
            for device in devices
        ],
        repeats=[
            Check(name, device, partial(run, is_present, outcomes))
            for name, run in (("latency", check_latency), ("memory", check_memory))
            for device in BOTH
        ],
        commands=[
            Check(f"command {number}", CPU, partial(commands.check_command, command, scratch))
            for number, command in enumerate(spec.commands if spec else (), 1)
        ],
    )
