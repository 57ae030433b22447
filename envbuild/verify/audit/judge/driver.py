"""Judge whether the target's NVIDIA driver is new enough for the packages and for the GPUs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from envbuild.binaries.binary import Binary, split_names
from envbuild.core.report import Finding
from envbuild.knowledge.compat.cuda import (
    driver_meets,
    first_toolkit,
    lowest_driver,
    own_driver,
    toolkits,
)
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.versions import numbers
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.rules import rules


class _DriverNeed(NamedTuple):
    """The oldest driver with which a binary works."""

    driver: str
    # Completes "it ...".
    reason: str
    path: str


def driver_findings(session: AuditSession, gpus: Sequence[Gpu], driver: str) -> Iterator[Finding]:
    """Report each package and each GPU for which this driver is too old."""
    for package, needs in _needs_by_package(session).items():
        highest = max(needs, key=lambda need: numbers(need.driver), default=None)
        if highest and not driver_meets(driver, highest.driver):
            takes = f"which takes driver {highest.driver} or later, not {driver}"
            yield Finding(
                code="driver-too-old",
                severity="error",
                cause=f"it {highest.reason}, {takes}",
                fix="Upgrade the driver, or use a build for an older CUDA.",
                file=session.environment.shown(highest.path),
                package=package,
            )
    for gpu in gpus:
        first = first_toolkit(gpu.sm)
        # A GPU that the table's oldest toolkit knows may have come with a still older driver.
        if first and first is not toolkits()[0] and not driver_meets(driver, first.driver):
            yield Finding(
                code="driver-too-old",
                severity="error",
                cause=f"driver {driver} is older than {gpu}, which came with {first.driver}",
                fix="Check the version with nvidia-smi, or upgrade the driver.",
                gpu=gpu.name,
            )


def _needs_by_package(session: AuditSession) -> dict[str, list[_DriverNeed]]:
    """Collect what the binaries that must load need of the driver."""
    environment = session.environment
    needs: defaultdict[str, list[_DriverNeed]] = defaultdict(list)
    for path, entry in session.loaded.items():
        if not entry.is_optional:
            needs[entry.package] += _needs_of(environment.tree.binary(path), path)
    torch = environment.torch
    if torch and torch.cuda and "torch" in needs:
        needs["torch"].insert(0, _toolkit_need(torch.cuda, torch.module))
    return needs


def _toolkit_need(cuda: str, path: str) -> _DriverNeed:
    return _DriverNeed(lowest_driver(cuda), f"was built with CUDA {cuda}", path)


def _needs_of(binary: Binary, path: str) -> Iterator[_DriverNeed]:
    """Yield a need for each toolkit that a binary shows, and each new driver function it calls."""
    versions = {name.partition(".so.")[2] for name in binary.needed if name.startswith("libcudart")}
    for fatbin in binary.fatbins:
        versions.update(rules().cuda_of_ptx(code.isa) for code in fatbin if code.isa)
    for cuda in sorted(versions):
        if numbers(cuda) >= numbers(toolkits()[0].version):
            yield _toolkit_need(cuda, path)

    if not any(rules().is_driver(name) for name in binary.needed):
        return
    symbols = [name.decode("ascii", "replace") for name in split_names(binary.imports)]
    for row in rules().driver_functions:
        called = [symbol for symbol in symbols if fnmatchcase(symbol, row.symbol)]
        if called:
            yield _DriverNeed(own_driver(row.cuda), f"calls the driver's {called[0]}", path)
