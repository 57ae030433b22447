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


def _machine(build: Build) -> AuditTarget:
    target, lock = build.target, build.lock
    names = frozenset(map(canonicalize_name, lock.device_code))
    return AuditTarget(target.gpus, target.driver, lock.glibc, build.options.allow_ptx, names)


def _tars(layers: Sequence[Layer]) -> list[tuple[str, Path]]:
    return [(layer.sha256, layer.path) for layer in layers]


def audit_image(build: Build, image: Image) -> Audit:
    with step("audit"):
        return audit_layers(
            build.cache, _tars(image.layers), _machine(build), has_base=not image.base
        )


def require_working_wheel(
    build: Build, job: Job, wheel: Path, core: Sequence[Layer], *, expects_cuda: bool
) -> None:
    machine = _machine(build)
    audit = audit_built_wheel(build.cache, wheel, _tars(core), machine, expects_cuda=expects_cuda)
    for finding in audit.findings:
        if finding.severity == "error":
            cause = f"{wheel.name} would not work: {finding.cause} [{finding.code}]"
            raise EnvbuildError(cause, finding.fix, job.where)
