"""Check a plan against GPUs and a driver."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from envbuild.core.platform import Platform
from envbuild.core.report import Finding, Severity
from envbuild.knowledge.compat.builds import TorchBuild, reach
from envbuild.knowledge.compat.cuda import (
    compilable,
    driver_meets,
    first_toolkit,
    lowest_driver,
    own_driver,
)
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.machine_code import runs_on
from envbuild.solve.plan.advice import advice
from envbuild.solve.plan.choice import BuildQuery, choose, nvrtc_knows_gpu, serves
from envbuild.solve.plan.model import Plan


def _gpu_finding(gpu: Gpu, code: str, severity: Severity, cause: str, fix: str) -> Finding:
    return Finding(code=code, severity=severity, cause=cause, fix=fix, gpu=gpu.name)


@dataclass(frozen=True)
class DeviceCheck:
    """This finds what keeps torch, or the extensions, from running on the query's GPUs."""

    plan: Plan
    build: TorchBuild
    # The recipe's own query, with the GPUs and the driver that are being asked about.
    query: BuildQuery
    allow_ptx: bool

    def _advice(self) -> str:
        """Name a build that works: one that the recipe allows already, or else the nearest."""
        fresh = choose(self.query)
        if fresh and fresh.build.cuda and serves(fresh.build, self.query.gpus, self.query.driver):
            return (
                f"The recipe also allows {fresh.build}, which works: have these GPUs and this "
                "driver in the recipe, and run `envbuild lock RECIPE --upgrade`."
            )
        build = self.build
        return advice(
            replace(self.query, torch=f"=={build.torch}", cuda=build.cuda, python=self.plan.python)
        )

    def _check_ptx(self, gpu: Gpu, owner: str, cuda: str) -> Iterator[Finding]:
        """Yield an error if the driver is too old to compile the PTX that this CUDA writes."""
        driver, needed = self.query.driver, own_driver(cuda)
        if driver and not driver_meets(driver, needed):
            cause = (
                f"driver {driver} cannot compile the CUDA {cuda} PTX by which {owner} reaches {gpu}"
            )
            fix = f"Upgrade the driver to {needed}, or build machine code for this GPU."
            yield _gpu_finding(gpu, "ptx-newer-than-driver", "error", cause, fix)

    def _check_torch(self, gpu: Gpu, cuda: str) -> Iterator[Finding]:
        """Yield a finding if torch lacks machine code for the GPU, or its CUDA predates the GPU."""
        reached_by = self.build.reach(gpu.sm)
        if reached_by == "none":
            has = " ".join(f"sm_{sm}" for sm in self.build.machine_code)
            cause = f"{self.build} has no code for {gpu}, only for {has}"
            if not self.build.measured:
                cause += " (by its build scripts)"
            severity: Severity = "error" if self.build.listed else "warning"
            yield _gpu_finding(gpu, "torch-lacks-gpu-arch", severity, cause, self._advice())
        elif reached_by == "ptx":
            cause = (
                f"{self.build} has no machine code for {gpu}: "
                "at best the driver compiles its older PTX, slowly, at first use"
            )
            severity = "warning" if self.allow_ptx else "error"
            fix = self._advice() + ("" if self.allow_ptx else " --allow-ptx accepts the PTX.")
            yield _gpu_finding(gpu, "torch-ptx-only", severity, cause, fix)
            yield from self._check_ptx(gpu, "torch", cuda)
        elif not nvrtc_knows_gpu(cuda, gpu) and (first := first_toolkit(gpu.sm)):
            cause = (
                f"CUDA {cuda} is older than {gpu}, so the operators that torch compiles "
                "at run time with NVRTC may fail"
            )
            fix = f"If they do, move to CUDA {first.version} or later."
            yield _gpu_finding(gpu, "nvrtc-too-old-for-gpu", "warning", cause, fix)

    def _check_extensions(self, gpu: Gpu, nvcc: str) -> Iterator[Finding]:
        """Yield a finding if the compiled packages will have no machine code for the GPU."""
        compiled = tuple(
            int(name.removesuffix("+PTX").replace(".", "")) for name in self.plan.architectures
        )
        reached_by = reach(compiled, compiled[-1:], gpu.sm)
        if reached_by == "machine code":
            return
        code, fix = "extension-lacks-gpu-arch", f"Add {gpu.name} to `gpus`."
        if not any(runs_on(sm, gpu.sm) for sm in compilable(self.plan.torch, nvcc)):
            first = first_toolkit(gpu.sm)
            code = "nvcc-lacks-gpu-arch"
            fix = f"nvcc {nvcc} cannot compile for it with torch {self.plan.torch}."
            if first:
                fix += f" The first nvcc that knows it is {first.version}."
        cause = f"extensions are compiled for {' '.join(self.plan.architectures)}, and so "
        if reached_by == "none":
            yield _gpu_finding(gpu, code, "error", f"{cause}have no code for {gpu}", fix)
        else:
            cause += f"reach {gpu} only through PTX, with a slow first call"
            yield _gpu_finding(gpu, "extension-ptx-only", "warning", cause, fix)
            yield from self._check_ptx(gpu, "an extension", nvcc)

    def _check_gpu(self, gpu: Gpu, cuda: str) -> Iterator[Finding]:
        """Check the driver, torch and the extensions against one GPU."""
        driver, first = self.query.driver, first_toolkit(gpu.sm)
        if driver and first and gpu.sm > 75 and not driver_meets(driver, first.driver):
            cause = f"driver {driver} is older than {gpu}"
            fix = f"Upgrade the driver to {first.driver} or later."
            yield _gpu_finding(gpu, "driver-too-old-for-gpu", "error", cause, fix)
        torch_findings = list(self._check_torch(gpu, cuda))
        yield from torch_findings
        torch_runs = all(finding.severity != "error" for finding in torch_findings)
        if self.plan.toolchain.nvcc and torch_runs:
            yield from self._check_extensions(gpu, self.plan.toolchain.nvcc)

    def findings(self) -> Iterator[Finding]:
        """Yield the findings about the driver, and then those about each GPU."""
        cuda, driver = self.build.cuda, self.query.driver
        if cuda and driver and not driver_meets(driver, needed := lowest_driver(cuda)):
            cause = f"CUDA {cuda} needs driver {needed} or later, and the targets have {driver}"
            fix = f"Upgrade the driver, or change the recipe. {self._advice()}"
            yield Finding(code="driver-too-old", severity="error", cause=cause, fix=fix)
        for gpu in self.query.gpus:
            if gpu.arm and self.plan.platform is not Platform.AARCH64:
                cause = f"{gpu} comes with an ARM processor, and this environment is for x86-64"
                fix = (
                    "Give it a recipe of its own. If all of the recipe's GPUs are in ARM "
                    f"machines, write `platform: {Platform.AARCH64}`."
                )
                yield _gpu_finding(gpu, "gpu-needs-arm", "error", cause, fix)
            elif cuda is None:
                cause = f"{self.build} cannot use {gpu}"
                yield _gpu_finding(gpu, "torch-lacks-cuda", "error", cause, self._advice())
            else:
                yield from self._check_gpu(gpu, cuda)
