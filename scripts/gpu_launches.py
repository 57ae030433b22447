"""Compile one kernel in every form that nvcc knows, and hold the audit's verdict to a launch."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from torch.utils.cpp_extension import CUDA_HOME

from envbuild.binaries.fatbin import read_fatbins
from envbuild.binaries.file_range import FileRange
from envbuild.binaries.gpu_coverage import reach
from envbuild.build.slim.binary import device_code
from envbuild.core.parallel import cores

NVCC = f"{CUDA_HOME}/bin/nvcc"
REHEARSED_SM = 80
PROGRAM = """
#include <cstdio>
__global__ void answer(int* place) { *place = 42; }
int main() {
  int *place, found = 0;
  cudaMalloc(&place, sizeof found);
  answer<<<1, 1>>>(place);
  cudaError_t error = cudaGetLastError();
  if (!error) error = cudaMemcpy(&found, place, sizeof found, cudaMemcpyDeviceToHost);
  puts(error ? cudaGetErrorName(error) : found == 42 ? "runs" : "a wrong answer");
}
"""
REFUSALS = ("cudaErrorNoKernelImageForDevice", "cudaErrorInvalidDeviceFunction")
# The audit judges these only when it is told the driver's version.
OLD_DRIVER = ("cudaErrorUnsupportedPtxVersion", "cudaErrorJitCompilerNotFound")


def forms() -> list[str]:
    """Not every architecture has an `a` or an `f` form, and nvcc does not list those that do."""
    listed = subprocess.check_output([NVCC, "--list-gpu-arch"], text=True)
    numbers = sorted({int(one.removeprefix("compute_").rstrip("af")) for one in listed.split()})
    suffixes = {"": 0, "a": 90, "f": 100}
    names = [f"{sm}{suffix}" for sm in numbers for suffix in suffixes if sm >= suffixes[suffix]]
    return [f"{kind}_{name}" for name in names for kind in ("sm", "compute")]


def compiled(source: Path, form: str) -> Path | None:
    program, target = source.with_name(form), f"arch=compute_{form.partition('_')[2]},code={form}"
    command = [NVCC, f"-gencode={target}", "--no-device-link", source, "-o", program]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode and form[-1].isdigit():
        sys.exit(f"{form} did not compile:\n{result.stderr}")
    return None if result.returncode else program


def verdict(program: Path, sm: int) -> str:
    with program.open("rb") as file:
        found = reach(read_fatbins(device_code(FileRange.of(file))), sm)
    return "runs" if found.reached == found.total else "is refused"


def main() -> None:
    has_gpu = torch.cuda.is_available()
    if not has_gpu and "--rehearse" not in sys.argv:
        sys.exit("No GPU, so nothing was launched.")
    sm = int("{}{}".format(*torch.cuda.get_device_capability())) if has_gpu else REHEARSED_SM
    wrong = []
    print(f"{'code':14}{f'audit, for sm_{sm}':20}launch")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores()) as pool:
        (source := Path(folder, "answer.cu")).write_text(PROGRAM)
        for program in filter(None, pool.map(partial(compiled, source), forms())):
            expected, launch = verdict(program, sm), "skipped: no GPU"
            if has_gpu:
                said = subprocess.check_output([program], text=True).strip()
                launch = "is refused" if said in REFUSALS else said
                if said in OLD_DRIVER:
                    launch = f"skipped: {said}"
                elif launch != expected:
                    wrong.append(program.name)
            print(f"{program.name:14}{expected:20}{launch}", flush=True)
    if wrong:
        sys.exit(f"The audit is wrong about {', '.join(wrong)}.")


if __name__ == "__main__":
    main()
