"""Audit what a user names, an image's layers, or a wheel that was just built."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import InputError, Location
from envbuild.knowledge.compat.gpus import find_gpu
from envbuild.store.cache import Cache
from envbuild.verify.audit.judge.cuda import built_without_cuda
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.judge.verdict import judge
from envbuild.verify.audit.model import Audit, AuditTarget
from envbuild.verify.audit.targets.find import open_environment
from envbuild.verify.audit.targets.layers import open_layers
from envbuild.verify.audit.targets.wheel import empty_environment, install, tag_findings


def audit(cache: Cache, name: str, target: AuditTarget, *, within: str | None = None) -> Audit:
    """Audit what `name` names. A wheel is judged alone, or as if installed `within` another.

    If `target` has no GPUs, those count that a bundle or an image was built for.
    """
    target = _checked(target)
    is_here = target.glibc is None  # a stated glibc means that the target is another machine
    path = Path(name).expanduser()
    if path.suffix == ".whl" and path.is_file():
        environment = empty_environment(path)
        if within:
            environment = open_environment(cache, within, on_this_machine=is_here)
        session = install(path, environment, cache.staging)
        findings = list(tag_findings(path, session))
    elif within and path.exists():
        raise InputError("--in goes only with a wheel", "Leave it out.", Location(name))
    else:
        environment = open_environment(cache, name, on_this_machine=is_here)
        session = AuditSession(environment)
        findings = []
    return judge(session, replace(target, gpus=target.gpus or environment.gpus), findings)


def audit_layers(
    cache: Cache, layers: Sequence[tuple[str, Path]], target: AuditTarget, *, has_base: bool = True
) -> Audit:
    """Audit the environment at /opt/env. Each layer is its sha256 and its tar or its folder."""
    return judge(AuditSession(open_layers(cache, layers, has_base)), target)


def audit_built_wheel(
    cache: Cache,
    wheel: Path,
    layers: Sequence[tuple[str, Path]],
    target: AuditTarget,
    *,
    expects_cuda: bool,
) -> Audit:
    """Audit a wheel's own binaries, as if it were installed on the layers it was built with."""
    built_with = open_layers(cache, layers, has_base=True)
    environment = replace(built_with, has_all_packages=False, clears_stacks=True)
    session = install(wheel, environment, cache.staging)
    result = judge(session, target, tag_findings(wheel, session))
    # The recipe says whether CUDA is expected; the audit of the whole settles what is unchecked.
    left_out = ("built-without-cuda", "unchecked")
    findings = [finding for finding in result.findings if finding.code not in left_out]
    binaries = [session.environment.tree.binary(path) for path in session.subject]
    if expects_cuda and not any(binary.fatbins or binary.damage for binary in binaries):
        findings.insert(0, built_without_cuda(wheel.name.partition("-")[0], wheel.name))
    return replace(result, findings=tuple(findings))


def _checked(target: AuditTarget) -> AuditTarget:
    """Tidy the target's versions, and refuse a mistyped option before gigabytes are read."""
    for name in target.gpus:
        find_gpu(name)
    return replace(target, driver=_DRIVER.parse(target.driver), glibc=_GLIBC.parse(target.glibc))


class _VersionOption(NamedTuple):
    """An option that takes a version, which users copy from a program's output."""

    name: str
    pattern: str
    source: str
    example: str

    def parse(self, text: str | None) -> str | None:
        """Return the version in a text such as "r535" or "glibc 2.31-0ubuntu9"."""
        if text is None:
            return None
        pattern = rf"(?:glibc|[rv])?[ _-]*({self.pattern})(-\S+)?"
        version = re.fullmatch(pattern, text.strip(), re.IGNORECASE | re.ASCII)
        if not version:
            cause = f"--{self.name} {text[:40]!r} is not a version of the {self.name}"
            fix = f"Give it as {self.source} does on the target, such as {self.example}."
            raise InputError(cause, fix)
        return version[1]


_DRIVER = _VersionOption(
    "driver", r"[1-9]\d{2}(\.\d{1,3}){0,2}", "nvidia-smi's Driver Version", "535.104.05"
)
_GLIBC = _VersionOption("glibc", r"2\.\d{1,2}", "`ldd --version`", "2.28")
