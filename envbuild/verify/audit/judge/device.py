"""Does each package hold code that the target's GPUs can run?"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from envbuild.binaries.fatbin import Fatbin
from envbuild.binaries.gpu_coverage import GpuCoverage, general, reach, usual_architectures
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
    """Device code that is judged together: a binary, or the parts of an NVIDIA library."""

    path: str
    package: str
    kind: Literal["torch", "nvidia", "extension"]
    fatbins: dict[Fatbin, int]
    # Whether something that must work is known to load it.
    is_needed: bool


def device_findings(
    session: AuditSession, gpus: Sequence[Gpu], target: AuditTarget
) -> tuple[list[Finding], list[Coverage]]:
    packages: defaultdict[str, list[DeviceUnit]] = defaultdict(list)
    for unit in _units(session):
        packages[unit.package].append(unit)
    findings, coverage = [], []
    for package, units in sorted(packages.items()):
        for gpu in gpus:
            verdict, found = _judge_package(units, gpu, target)
            coverage.append(Coverage(package=package, gpu=gpu.name, verdict=verdict))
            findings += found
    shown = session.environment.shown
    return [one.model_copy(update={"file": shown(one.file or "")}) for one in findings], coverage


def is_served(name: str, fatbins: Mapping[Fatbin, int], sm: int) -> bool:
    """Whether the binary with this file name has all the code that the audit asks for this GPU."""
    if rules().cuda_library(name):
        return reach(fatbins, sm).reached > 0
    found = reach(general(fatbins), sm)
    if rules().is_torch(name):
        return 2 * found.reached > found.total
    return found.reached == found.total


def _units(session: AuditSession) -> Iterator[DeviceUnit]:
    environment = session.environment
    nvidia: defaultdict[tuple[str, str], dict[str, Counter[Fatbin]]] = defaultdict(dict)
    for path in dict.fromkeys([*session.loaded, *session.subject]):
        if not (fatbins := environment.tree.binary(path).fatbins):
            continue
        package, entry = environment.package(path), session.loaded.get(path)
        name = posixpath.basename(path)
        if library := rules().cuda_library(name):
            if library.essential and entry and entry.is_core:
                nvidia[package, library_stem(name)][path] = Counter(fatbins)
        elif rules().is_torch(name):
            if not name.endswith("_linalg.so"):  # mostly MAGMA, which keeps a list of its own
                yield DeviceUnit(path, "torch", "torch", general(fatbins), is_needed=True)
        elif package != "torch":
            is_needed = entry is not None and not (entry.is_optional or entry.is_core)
            yield DeviceUnit(path, package, "extension", general(fatbins), is_needed)
    for (package, _), parts in nvidia.items():
        together = sum(parts.values(), Counter())
        # Newer cuFFTs pack their kernels their own way, and show only a stub for one old GPU.
        if len({entry.sm for fatbin in together for entry in fatbin}) > 1:
            yield DeviceUnit(min(parts), package, "nvidia", together, is_needed=True)


def _judge_package(
    units: list[DeviceUnit], gpu: Gpu, target: AuditTarget
) -> tuple[Verdict, list[Finding]]:
    reaches = [(unit, reach(unit.fatbins, gpu.sm)) for unit in units]
    needed = [pair for pair in reaches if pair[0].is_needed]
    # Binaries that nothing is known to load are often variants, of which the package picks one.
    judged = needed or [min(reaches, key=lambda pair: _BEST_FIRST.index(_verdict(*pair)))]
    is_reached = any(_verdict(*pair) != "none" for pair in judged)
    verdicts: list[Verdict] = []
    findings: dict[str, Finding] = {}
    for unit, found in judged:
        verdict = _verdict(unit, found)
        # Beside binaries that serve this GPU, one for other GPUs alone is a faster path for those.
        if is_reached and found.specialised == found.total and unit.kind == "extension":
            finding: Finding | None = _partial(unit, found, gpu)
        else:
            verdicts.append(verdict)
            finding = _finding(unit, found, verdict, gpu, target)
        if finding:
            findings.setdefault(finding.code, finding)
    return max(verdicts, key=_BEST_FIRST.index), list(findings.values())


def _verdict(unit: DeviceUnit, found: GpuCoverage) -> Verdict:
    if unit.kind == "nvidia":
        return "machine code" if found.machine_code else "ptx" if found.ptx else "none"
    if unit.kind == "torch":  # libraries that are linked into it bring fatbins of all sorts
        if 2 * found.reached <= found.total:
            return "none"
        return "ptx" if found.ptx > found.machine_code else "machine code"
    if 2 * found.stranded >= found.total or 10 * found.reached < found.total:
        return "none"
    return "ptx" if found.ptx else "machine code"


def _finding(
    unit: DeviceUnit, found: GpuCoverage, verdict: Verdict, gpu: Gpu, target: AuditTarget
) -> Finding | None:
    holds = usual_architectures(unit.fatbins, gpu.sm)
    failure: Severity = "error" if unit.is_needed else "warning"
    if verdict == "none":
        share = f"{found.total - found.reached} of its {found.total} fatbins have"
        cause = f"{share if found.reached else 'it has'} no code for {gpu}, only {holds}"
        return _about(unit, gpu, "no-kernel-image", failure, cause)
    if verdict == "ptx":
        cuda = rules().cuda_of_ptx(found.isa)
        cause = f"it reaches {gpu} only through PTX ({holds})"
        if target.driver and not driver_meets(target.driver, own_driver(cuda)):
            cause += f" of CUDA {cuda}, which takes driver {own_driver(cuda)}, not {target.driver}"
            return _about(
                unit, gpu, "ptx-newer-than-driver", failure, cause, "Or upgrade the driver."
            )
        if unit.kind == "nvidia":
            return None
        cause += f", which a driver from {own_driver(cuda)} compiles slowly at first use"
        if unit.kind == "torch" and not target.allow_ptx:
            return _about(unit, gpu, "ptx-only", "error", cause, "--allow-ptx accepts it as it is.")
        return _about(unit, gpu, "ptx-only", "warning", cause)
    if unit.kind == "extension" and unit.is_needed and found.reached < found.total:
        return _partial(unit, found, gpu)
    return None


def _partial(unit: DeviceUnit, found: GpuCoverage, gpu: Gpu) -> Finding:
    cause = (
        f"{found.total - found.reached} of its {found.total} fatbins have no code for {gpu}, only "
        f"{usual_architectures(unit.fatbins, gpu.sm)}: a call of one of their kernels would fail"
    )
    return _about(unit, gpu, "partial-coverage", "warning", cause)


def _about(
    unit: DeviceUnit, gpu: Gpu, code: str, severity: Severity, cause: str, more: str = ""
) -> Finding:
    first = first_toolkit(gpu.sm)
    toolkit = f"CUDA {first.version} or later" if first else "a CUDA that knows it"
    if unit.kind == "extension":
        fix = f"Build it with {gpu.name} among the recipe's `gpus`, which takes {toolkit}."
    else:
        fix = f"Use a torch that was built for sm_{gpu.sm}, which takes {toolkit}."
    return Finding(
        code=code,
        severity=severity,
        cause=cause,
        fix=f"{fix} {more}".strip(),
        file=unit.path,
        package=unit.package,
        gpu=gpu.name,
    )
