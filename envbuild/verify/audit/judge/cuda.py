"""Judge whether each package was built with CUDA at all, and whether torch's libraries fit."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from envbuild.core.report import Finding
from envbuild.knowledge.compat.cuda import first_toolkit, toolkits
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.versions import numbers, within
from envbuild.verify.audit.environment import AuditedEnvironment
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.rules import rules

_NVRTC = re.compile(r"/libnvrtc-builtins[^/]*\.so\.(\d+\.\d+)[^/]*$")


def built_without_cuda(package: str, file: str | None) -> Finding:
    """Return the error for a package that should hold device code, and holds none."""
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
    """Report each package among `names` that has no device code, if CUDA is wanted at all."""
    environment = session.environment
    torch = environment.torch
    wants_cuda = torch.cuda if torch else gpus
    if not wants_cuda:
        return
    # A package is judged whole: some of its modules rightly hold no device code.
    settled = set()
    for path in [*session.subject, *session.loaded]:
        binary = environment.tree.binary(path)
        if binary.fatbins or binary.damage:
            settled.add(environment.package(path))
    for entry in session.entries:
        if entry.package not in settled and canonicalize_name(entry.package) in names:
            settled.add(entry.package)
            yield built_without_cuda(entry.package, environment.shown(entry.path))


def unversioned_libraries(session: AuditSession) -> Iterator[Finding]:
    """Warn of a library that is opened by a bare name, which no NEEDED entry shows."""
    environment = session.environment
    torch = environment.torch
    if not (torch and torch.cuda):
        return
    for row in rules().unversioned:
        if not (within(torch.version, row.torch) and within(torch.cuda, row.cuda)):
            continue
        for path in environment.tree.binaries:
            folder, name = posixpath.split(path)
            if name.startswith(row.by) and not environment.tree.locate(f"{folder}/{row.library}"):
                cause = f"it opens {row.library} at first use, and ends the process"
                yield Finding(
                    code="unversioned-library",
                    severity="warning",
                    cause=f"{cause} unless {row.unless}",
                    fix=row.fix,
                    file=environment.shown(path),
                    package=environment.package(path),
                )


def torch_findings(session: AuditSession, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """Report a torch that has no CUDA, or whose CUDA is too new for us or too old for a GPU."""
    environment = session.environment
    torch = environment.torch
    if not torch:
        return
    if not torch.cuda:
        if gpus:
            cause = f"torch {torch.version} is a build without CUDA"
            yield Finding(
                code="torch-cpu-only",
                severity="error",
                cause=f"{cause}, so it cannot use {gpus[0].name}",
                fix="Install a CUDA build of torch.",
                file=environment.shown(torch.module),
                package="torch",
            )
        return
    if numbers(torch.cuda)[:2] > numbers(toolkits()[-1].version):
        yield Finding(
            code="newer-than-tables",
            severity="warning",
            cause=f"CUDA {torch.cuda} is newer than the tables, so its drivers are a guess",
            fix="Upgrade envbuild, or add a row for it.",
            file=environment.shown(torch.module),
            package="torch",
        )
    yield from _nvrtc_findings(environment, gpus)


def _nvrtc_findings(environment: AuditedEnvironment, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """Warn of each GPU that came after the newest NVRTC in the environment."""
    paths_by_version = {}
    for path in environment.tree.binaries:
        if nvrtc := _NVRTC.search(path):
            paths_by_version[nvrtc[1]] = path
    if not paths_by_version:
        return
    version = max(paths_by_version, key=numbers)
    for gpu in gpus:
        first = first_toolkit(gpu.sm)
        if first and numbers(version) < numbers(first.version):
            yield Finding(
                code="nvrtc-too-old",
                severity="warning",
                cause=f"NVRTC {version} does not know {gpu}, so kernels that torch compiles at "
                "run time (TorchScript's fuser, some reductions) may fail",
                fix=f"Use a torch built with CUDA {first.version} or later.",
                file=environment.shown(paths_by_version[version]),
                package="torch",
                gpu=gpu.name,
            )
