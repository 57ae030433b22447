"""Was each package built with CUDA at all, and do the driver and NVRTC fit?"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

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
from envbuild.knowledge.compat.versions import numbers, within
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.rules import rules

_NVRTC = re.compile(r"/libnvrtc-builtins[^/]*\.so\.(\d+\.\d+)[^/]*$")


def built_without_cuda(package: str, file: str | None) -> Finding:
    return Finding(
        code="built-without-cuda",
        severity="error",
        cause=f"{package} was built without CUDA: it imports, and fails at its first call on a GPU",
        fix="Build it again with nvcc at hand and FORCE_CUDA=1.",
        file=file,
        package=package,
    )


def known_packages_without_cuda(
    session: AuditSession, gpus: Sequence[Gpu], names: frozenset[str]
) -> Iterator[Finding]:
    environment = session.environment
    torch = environment.torch
    if not (torch.cuda if torch else gpus):
        return
    # A package is judged whole: some of its modules rightly hold no device code.
    paths = [*session.subject, *session.loaded]
    binaries = {path: environment.tree.binary(path) for path in paths}
    fine = {
        environment.package(path) for path, one in binaries.items() if one.fatbins or one.damage
    }
    for entry in session.entries:
        if entry.package not in fine and canonicalize_name(entry.package) in names:
            fine.add(entry.package)
            yield built_without_cuda(entry.package, environment.shown(entry.path))


def unversioned_libraries(session: AuditSession) -> Iterator[Finding]:
    """Warn of a library that is opened by a bare name, which no NEEDED entry shows."""
    environment = session.environment
    torch = environment.torch
    for row in rules().unversioned:
        if (
            torch
            and torch.cuda
            and within(torch.version, row.torch)
            and within(torch.cuda, row.cuda)
        ):
            for path in environment.tree.binaries:
                folder, name = posixpath.split(path)
                is_beside = environment.tree.locate(f"{folder}/{row.library}")
                if name.startswith(row.by) and not is_beside:
                    yield Finding(
                        code="unversioned-library",
                        severity="warning",
                        cause=f"it opens {row.library} at first use, and ends the process unless "
                        f"{row.unless}",
                        fix=row.fix,
                        file=environment.shown(path),
                        package=environment.package(path),
                    )


def torch_findings(session: AuditSession, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    environment = session.environment
    if not (torch := environment.torch):
        return
    about = {"file": environment.shown(torch.module), "package": "torch"}
    if not torch.cuda:
        if gpus:
            cause = (
                f"torch {torch.version} is a build without CUDA, so it cannot use {gpus[0].name}"
            )
            fix = "Install a CUDA build of torch."
            yield Finding(code="torch-cpu-only", severity="error", cause=cause, fix=fix, **about)
        return
    if numbers(torch.cuda)[:2] > numbers(toolkits()[-1].version):
        cause = f"CUDA {torch.cuda} is newer than the tables, so its drivers are a guess"
        fix = "Upgrade envbuild, or add a row for it."
        yield Finding(code="newer-than-tables", severity="warning", cause=cause, fix=fix, **about)
    found = {match[1]: path for path in environment.tree.binaries if (match := _NVRTC.search(path))}
    version = max(found, key=numbers, default=None)
    for gpu in gpus:
        if (
            version
            and (first := first_toolkit(gpu.sm))
            and numbers(version) < numbers(first.version)
        ):
            yield Finding(
                code="nvrtc-too-old",
                severity="warning",
                cause=f"NVRTC {version} does not know {gpu}, so kernels that torch compiles at "
                "run time (TorchScript's fuser, some reductions) may fail",
                fix=f"Use a torch built with CUDA {first.version} or later.",
                file=environment.shown(found[version]),
                package="torch",
                gpu=gpu.name,
            )


def driver_findings(session: AuditSession, gpus: Sequence[Gpu], driver: str) -> Iterator[Finding]:
    environment = session.environment
    needs: defaultdict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for path, entry in session.loaded.items():
        if not entry.is_optional:
            binary = environment.tree.binary(path)
            needs[entry.package] += [(*need, path) for need in _drivers_needed(binary)]
    if (torch := environment.torch) and torch.cuda and "torch" in needs:
        need = (lowest_driver(torch.cuda), f"was built with CUDA {torch.cuda}", torch.module)
        needs["torch"].insert(0, need)
    for package, listed in needs.items():
        if not listed:
            continue
        needed, reason, path = max(listed, key=lambda need: numbers(need[0]))
        if not driver_meets(driver, needed):
            yield Finding(
                code="driver-too-old",
                severity="error",
                cause=f"it {reason}, which takes driver {needed} or later, not {driver}",
                fix="Upgrade the driver, or use a build for an older CUDA.",
                file=environment.shown(path),
                package=package,
            )
    for gpu in gpus:
        first = first_toolkit(gpu.sm)
        if first and first is not toolkits()[0] and not driver_meets(driver, first.driver):
            cause = f"driver {driver} is older than {gpu}, which came with {first.driver}"
            fix = "Check the version with nvidia-smi, or upgrade the driver."
            yield Finding(
                code="driver-too-old", severity="error", cause=cause, fix=fix, gpu=gpu.name
            )


def _drivers_needed(binary: Binary) -> Iterator[tuple[str, str]]:
    """Each a driver version, and why."""
    toolkit_versions = {
        *(name.partition(".so.")[2] for name in binary.needed if name.startswith("libcudart")),
        *(rules().cuda_of_ptx(code.isa) for one in binary.fatbins for code in one if code.isa),
    }
    for cuda in sorted(toolkit_versions):
        if numbers(cuda) >= numbers(toolkits()[0].version):
            yield lowest_driver(cuda), f"was built with CUDA {cuda}"
    if any(map(rules().is_driver, binary.needed)):
        calls = [name.decode("ascii", "replace") for name in split_names(binary.imports)]
        for row in rules().driver_functions:
            if called := next((name for name in calls if fnmatchcase(name, row.symbol)), None):
                yield own_driver(row.cuda), f"calls the driver's {called}"
