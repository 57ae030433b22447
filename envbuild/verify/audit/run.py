"""The ways in: a user's argument, an image's layers, and a wheel that was just built."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.knowledge.compat.gpus import find_gpu
from envbuild.store.cache import Cache
from envbuild.verify.audit.judge.cuda import built_without_cuda
from envbuild.verify.audit.judge.session import AuditSession
from envbuild.verify.audit.judge.verdict import judge
from envbuild.verify.audit.model import Audit, AuditTarget
from envbuild.verify.audit.targets.find import open_environment
from envbuild.verify.audit.targets.layers import open_layers
from envbuild.verify.audit.targets.wheel import install, nowhere, tag_findings


def audit(cache: Cache, name: str, target: AuditTarget, *, within: str | None = None) -> Audit:
    """Audit what `name` names. A wheel is judged alone, or as if installed `within` another.

    If `target` has no GPUs, those count that a bundle or an image was built for.
    """
    target = _understood(target)
    is_here = target.glibc is None  # a stated glibc means that the target is another machine
    wheel = Path(name).expanduser()
    if not (wheel.suffix == ".whl" and wheel.is_file()):
        if within and wheel.exists():
            raise InputError("--in goes only with a wheel", "Leave it out.", Location(name))
        environment = open_environment(cache, name, on_this_machine=is_here)
        return judge(
            AuditSession(environment), replace(target, gpus=target.gpus or environment.gpus)
        )
    environment = open_environment(cache, within, on_this_machine=is_here) if within else nowhere()
    session = install(wheel, environment, cache.staging)
    target = replace(target, gpus=target.gpus or environment.gpus)
    return judge(session, target, tag_findings(wheel, session))


def audit_layers(
    cache: Cache, layers: Sequence[tuple[str, Path]], target: AuditTarget, *, has_base: bool = True
) -> Audit:
    """Audit the environment at /opt/env. Each layer is its sha256 and its uncompressed tar."""
    return judge(AuditSession(open_layers(cache, layers, has_base)), target)


def audit_built_wheel(
    cache: Cache,
    wheel: Path,
    layers: Sequence[tuple[str, Path]],
    target: AuditTarget,
    *,
    expects_cuda: bool,
) -> Audit:
    """The wheel's own findings, against the layers that it was built with."""
    built_with = open_layers(cache, layers, has_base=True)
    environment = replace(built_with, has_all_packages=False, clears_stacks=True)
    session = install(wheel, environment, cache.staging)
    result = judge(session, target, tag_findings(wheel, session))
    # The recipe says whether CUDA is expected; the audit of the whole settles what is unchecked.
    findings = [
        one for one in result.findings if one.code not in ("built-without-cuda", "unchecked")
    ]
    binaries = map(session.environment.tree.binary, session.subject)
    if expects_cuda and not any(binary.fatbins or binary.damage for binary in binaries):
        findings.insert(0, built_without_cuda(wheel.name.partition("-")[0], wheel.name))
    return replace(result, findings=tuple(findings))


def _understood(target: AuditTarget) -> AuditTarget:
    """Refuse a mistyped option before gigabytes are read."""
    for name in target.gpus:
        find_gpu(name)
    return replace(
        target,
        driver=_version("--driver", target.driver, r"[1-9]\d{2}(\.\d{1,3}){0,2}", "535.104.05"),
        glibc=_version("--glibc", target.glibc, r"2\.\d{1,2}", "2.28"),
    )


def _version(option: str, text: str | None, pattern: str, example: str) -> str | None:
    if text is None:
        return None
    found = re.fullmatch(rf"(?:glibc|[rv])?[ _-]*({pattern})(-\S+)?", text.strip(), re.I | re.A)
    if not found:
        source = "`ldd --version`" if option == "--glibc" else "nvidia-smi's Driver Version"
        fix = f"Give it as {source} does on the target, such as {example}."
        raise InputError(f"{option} {text[:40]!r} is not a version of the {option[2:]}", fix)
    return found[1]
