"""Check the binaries against the target, without running them."""

from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import step
from envbuild.engine.image import Image, Layer
from envbuild.pipeline.build import Build
from envbuild.source.packaging.job import Job
from envbuild.verify.audit.model import Audit, AuditTarget
from envbuild.verify.audit.run import audit_built_wheel, audit_layers


def audit_image(build: Build, image: Image) -> Audit:
    """Audit every binary in the image's layers."""
    with step("audit"):
        layers = _layer_files(image.layers)
        return audit_layers(build.cache, layers, _audit_target(build), has_base=not image.base)


def require_working_wheel(
    build: Build, job: Job, wheel: Path, core: Sequence[Layer], *, expects_cuda: bool
) -> None:
    """Raise if a wheel would not load on top of the `core` layers, or not run on the GPUs."""
    audit = audit_built_wheel(
        build.cache, wheel, _layer_files(core), _audit_target(build), expects_cuda=expects_cuda
    )
    for finding in audit.findings:
        if finding.severity == "error":
            cause = f"{wheel.name} would not work: {finding.cause} [{finding.code}]"
            raise EnvbuildError(cause, finding.fix, job.where)


def _audit_target(build: Build) -> AuditTarget:
    target, lock = build.target, build.lock
    with_device_code = frozenset(canonicalize_name(name) for name in lock.device_code)
    return AuditTarget(
        target.gpus, target.driver, lock.glibc, build.options.allow_ptx, with_device_code
    )


def _layer_files(layers: Sequence[Layer]) -> list[tuple[str, Path]]:
    return [(layer.sha256, layer.path) for layer in layers]
