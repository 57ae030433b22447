"""Judge whether each package holds code that the target's GPUs can run."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from envbuild.binaries.fatbin import Fatbin
from envbuild.binaries.gpu_coverage import GpuCoverage, general_fatbins, reach, usual_architectures
from envbuild.core.report import Coverage, Finding, Severity
from envbuild.knowledge.compat.cuda import driver_meets, first_toolkit, own_driver
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.rules import library_stem, rules

Verdict = Literal["machine code", "ptx", "none"]
_BEST_FIRST: tuple[Verdict, ...] = ("machine code", "ptx", "none")


@dataclass(frozen=True)
class DeviceUnit:
    """A unit is device code that is judged together: a binary, or an NVIDIA library's parts."""

    # As findings name it.
    file: str
    package: str
    kind: Literal["torch", "nvidia", "extension"]
    fatbins: dict[Fatbin, int]
    # Whether something that must work is known to load it.
    is_needed: bool


def device_findings(
    session: AuditSession, gpus: Sequence[Gpu], target: AuditTarget
) -> tuple[list[Finding], list[Coverage]]:
    """Judge each package with device code against each GPU. Return findings and the whole table."""
    units_by_package: defaultdict[str, list[DeviceUnit]] = defaultdict(list)
    for unit in _device_units(session):
        units_by_package[unit.package].append(unit)
    findings, coverage = [], []
    for package, units in sorted(units_by_package.items()):
        for gpu in gpus:
            verdict, package_findings = _judge_package(units, gpu, target)
            coverage.append(Coverage(package=package, gpu=gpu.name, verdict=verdict))
            findings += package_findings
    return findings, coverage


def is_served(name: str, fatbins: Mapping[Fatbin, int], sm: int) -> bool:
    """Return whether the binary with this file name has all that the audit asks for this GPU."""
    if rules().cuda_library(name):
        return reach(fatbins, sm).reached > 0
    coverage = reach(general_fatbins(fatbins), sm)
    if rules().is_torch(name):
        return _is_mostly_reached(coverage)
    return coverage.reached == coverage.total


def _is_mostly_reached(coverage: GpuCoverage) -> bool:
    return 2 * coverage.reached > coverage.total


def _device_units(session: AuditSession) -> list[DeviceUnit]:
    """Collect the device code of the extensions, of torch, and of the libraries torch needs."""
    environment = session.environment
    units = []
    # By package and library, the files of an NVIDIA library. cuDNN has several.
    nvidia_parts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for path in dict.fromkeys([*session.loaded, *session.subject]):
        fatbins = environment.tree.binary(path).fatbins
        if not fatbins:
            continue
        package, entry = environment.package(path), session.loaded.get(path)
        name, file = posixpath.basename(path), environment.shown(path)
        if library := rules().cuda_library(name):
            if library.essential and entry and entry.is_core:
                nvidia_parts[package, library_stem(name)].append(path)
        elif rules().is_torch(name):
            if not name.endswith("_linalg.so"):  # mostly MAGMA, which keeps a list of its own
                units.append(
                    DeviceUnit(file, "torch", "torch", general_fatbins(fatbins), is_needed=True)
                )
        elif package != "torch":
            is_needed = entry is not None and not (entry.is_optional or entry.is_core)
            units.append(
                DeviceUnit(file, package, "extension", general_fatbins(fatbins), is_needed)
            )

    for (package, _), paths in nvidia_parts.items():
        together: Counter[Fatbin] = Counter()
        for path in paths:
            together.update(environment.tree.binary(path).fatbins)
        architectures: set[int] = set()
        for fatbin in together:
            architectures.update(code.sm for code in fatbin)
        # Newer cuFFTs pack their kernels their own way, and show only a stub for one old GPU.
        if len(architectures) > 1:
            file = environment.shown(min(paths))
            units.append(DeviceUnit(file, package, "nvidia", together, is_needed=True))
    return units


def _judge_package(
    units: list[DeviceUnit], gpu: Gpu, target: AuditTarget
) -> tuple[Verdict, list[Finding]]:
    """Return the worst verdict among a package's units, and at most one finding of each code."""
    all_units = [_UnitOnGpu(unit, gpu) for unit in units]
    judged = [on_gpu for on_gpu in all_units if on_gpu.unit.is_needed]
    if not judged:
        # Binaries that nothing is known to load are often variants, of which the package picks one.
        judged = [min(all_units, key=lambda on_gpu: _BEST_FIRST.index(on_gpu.verdict))]
    serves_gpu = any(on_gpu.verdict != "none" for on_gpu in judged)

    verdicts: list[Verdict] = []
    findings: dict[str, Finding] = {}
    for on_gpu in judged:
        finding: Finding | None
        # Beside binaries that serve this GPU, one for other GPUs alone is a faster path for those.
        if serves_gpu and on_gpu.is_extension_for_other_gpus:
            finding = on_gpu.partial_coverage()
        else:
            verdicts.append(on_gpu.verdict)
            finding = on_gpu.finding(target)
        if finding:
            findings.setdefault(finding.code, finding)
    return max(verdicts, key=_BEST_FIRST.index), list(findings.values())


class _UnitOnGpu:
    """This judges one unit against one GPU."""

    def __init__(self, unit: DeviceUnit, gpu: Gpu) -> None:
        self.unit = unit
        self._gpu = gpu
        self._coverage = reach(unit.fatbins, gpu.sm)
        self._failure: Severity = "error" if unit.is_needed else "warning"

    @property
    def is_extension_for_other_gpus(self) -> bool:
        return self.unit.kind == "extension" and self._coverage.specialised == self._coverage.total

    @property
    def verdict(self) -> Verdict:
        """Say how the unit runs on the GPU. How many fatbins must fit depends on its kind."""
        coverage = self._coverage
        if self.unit.kind == "nvidia":  # it chooses among its kernels at run time, so one will do
            if coverage.machine_code:
                return "machine code"
            return "ptx" if coverage.ptx else "none"
        if self.unit.kind == "torch":  # libraries that are linked into it bring all sorts
            if not _is_mostly_reached(coverage):
                return "none"
            return "ptx" if coverage.ptx > coverage.machine_code else "machine code"
        half_are_stranded = 2 * coverage.stranded >= coverage.total
        hardly_any_fit = 10 * coverage.reached < coverage.total
        if half_are_stranded or hardly_any_fit:
            return "none"
        return "ptx" if coverage.ptx else "machine code"

    def finding(self, target: AuditTarget) -> Finding | None:
        """Return what is wrong with the unit on this GPU, if anything."""
        if self.verdict == "none":
            subject = f"{self._unreached()} have" if self._coverage.reached else "it has"
            cause = f"{subject} no code for {self._gpu}, only {self._architectures()}"
            return self._make_finding("no-kernel-image", self._failure, cause)
        if self.verdict == "ptx":
            return self._ptx_finding(target)
        is_partial = self._coverage.reached < self._coverage.total
        if self.unit.kind == "extension" and self.unit.is_needed and is_partial:
            return self.partial_coverage()
        return None

    def partial_coverage(self) -> Finding:
        """Return the warning that some of the unit's kernels would fail."""
        cause = (
            f"{self._unreached()} have no code for {self._gpu}, only {self._architectures()}: "
            "a call of one of their kernels would fail"
        )
        return self._make_finding("partial-coverage", "warning", cause)

    def _ptx_finding(self, target: AuditTarget) -> Finding | None:
        """Judge a unit whose PTX the driver has to compile, which takes a driver as new as it."""
        cuda = rules().cuda_of_ptx(self._coverage.isa)
        driver = own_driver(cuda)
        cause = f"it reaches {self._gpu} only through PTX ({self._architectures()})"
        if target.driver and not driver_meets(target.driver, driver):
            cause += f" of CUDA {cuda}, which takes driver {driver}, not {target.driver}"
            other_fix = "Or upgrade the driver."
            return self._make_finding("ptx-newer-than-driver", self._failure, cause, other_fix)
        if self.unit.kind == "nvidia":
            return None
        cause += f", which a driver from {driver} compiles slowly at first use"
        if self.unit.kind == "torch" and not target.allow_ptx:
            return self._make_finding(
                "ptx-only", "error", cause, "--allow-ptx accepts it as it is."
            )
        return self._make_finding("ptx-only", "warning", cause)

    def _unreached(self) -> str:
        total = self._coverage.total
        return f"{total - self._coverage.reached} of its {total} fatbins"

    def _architectures(self) -> str:
        return usual_architectures(self.unit.fatbins, self._gpu.sm)

    def _make_finding(
        self, code: str, severity: Severity, cause: str, other_fix: str = ""
    ) -> Finding:
        """Return a finding whose fix is to get code for this GPU."""
        gpu = self._gpu
        first = first_toolkit(gpu.sm)
        toolkit = f"CUDA {first.version} or later" if first else "a CUDA that knows it"
        if self.unit.kind == "extension":
            fix = f"Build it with {gpu.name} among the recipe's `gpus`, which takes {toolkit}."
        else:
            fix = f"Use a torch that was built for sm_{gpu.sm}, which takes {toolkit}."
        return Finding(
            code=code,
            severity=severity,
            cause=cause,
            fix=f"{fix} {other_fix}".strip(),
            file=self.unit.file,
            package=self.unit.package,
            gpu=gpu.name,
        )
