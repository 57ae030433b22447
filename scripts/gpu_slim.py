"""Slim a copy of this Python's torch for the GPU, and compute with each of NVIDIA's libraries."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from envbuild.binaries.gpu_coverage import reach
from envbuild.build.slim.binary import slim_binary

REHEARSED_SM = 80


def blas(matrix):
    return matrix @ matrix


def convolution(matrix):
    kernel = matrix[:8, :9].reshape(8, 1, 3, 3).requires_grad_()
    torch.nn.functional.conv2d(matrix.expand(4, 1, -1, -1), kernel).square().mean().backward()
    return kernel.grad


def solver(matrix):
    return torch.linalg.svdvals(matrix) + torch.linalg.cholesky(matrix @ matrix.T).diagonal()


def sparse(matrix):
    return torch.sparse.mm(matrix.relu().to_sparse(), matrix)


def collective(matrix):
    backend = "nccl" if matrix.is_cuda else "gloo"
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    # With one process, a sum is a mere copy. A scaled sum runs a kernel.
    operation = torch.distributed._make_nccl_premul_sum(2.0) if matrix.is_cuda else None
    torch.distributed.all_reduce(matrix, operation or torch.distributed.ReduceOp.SUM)
    torch.distributed.destroy_process_group()
    return matrix if operation else 2 * matrix


WORK = {
    "libcublas": blas,
    "libcudnn": convolution,
    "libcusolver": solver,
    "libcusparse": sparse,
    "libnccl": collective,
}


def compute(slimmed: list[str]) -> None:
    """This runs in the copy. Each answer is held to the CPU's."""
    torch.backends.cudnn.allow_tf32 = False
    matrix = torch.randn(64, 64, generator=torch.Generator().manual_seed(0)) + 20 * torch.eye(64)
    for library, work in WORK.items():
        wanted, status = work(matrix.clone()), "skipped: no GPU"
        if torch.cuda.is_available():
            torch.testing.assert_close(work(matrix.cuda()).cpu(), wanted, rtol=1e-3, atol=1e-3)
            status = "passed"
        loaded = Path("/proc/self/maps").read_text()
        if not any(path in loaded for path in slimmed if Path(path).name.startswith(library)):
            status = "skipped: torch loaded no slim copy of it"
        print(f"{library:14}{status}", flush=True)


def main() -> None:
    has_gpu = torch.cuda.is_available()
    if not has_gpu and "--rehearse" not in sys.argv:
        sys.exit("No GPU, so nothing was computed.")
    sm = int("{}{}".format(*torch.cuda.get_device_capability())) if has_gpu else REHEARSED_SM
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder).resolve()
        for name in ("torch", "nvidia", "cusparselt"):
            spec = importlib.util.find_spec(name)
            for place in spec.submodule_search_locations if spec else ():
                unused = shutil.ignore_patterns("include", "*.a")
                shutil.copytree(place, site / name, ignore=unused, dirs_exist_ok=True)
        slimmed = [
            str(library)
            for library in site.rglob("*.so*")
            if slim_binary(library, [sm], lambda fatbins, sm: reach(fatbins, sm).reached > 0)
        ]
        print(f"Slimmed {len(slimmed)} libraries for sm_{sm}.", flush=True)
        search = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
        command = [sys.executable, __file__, "--compute", *slimmed]
        sys.exit(subprocess.call(command, env={**os.environ, "PYTHONPATH": search}))


if __name__ == "__main__":
    compute(sys.argv[2:]) if sys.argv[1:2] == ["--compute"] else main()
