"""`bundle`: build and audit the environment, and write its bundle with no smoke test."""

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import Event, Found, listening, warn
from envbuild.core.report import Finding, Output
from envbuild.engine.image import Image
from envbuild.pipeline.build import Build
from envbuild.pipeline.commands.make import open_environment
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.audit import audit_image
from envbuild.pipeline.steps.bundle import pack
from envbuild.pipeline.steps.debian import renewing_debian
from envbuild.pipeline.steps.layers import make_layers
from envbuild.pipeline.steps.outputs import draft_folder, put_unproven_bundle


def bundle_alone(request: Request) -> tuple[tuple[Output, ...], list[Finding]]:
    """Return the bundle's files, and the gaps that make it incomplete."""
    gaps: list[Finding] = []

    def collect(event: Event) -> None:
        if isinstance(event, Found) and event.finding.kind == "gap":
            gaps.append(event.finding)

    with listening(collect):
        files = renewing_debian(_write_audited_bundle, request)
    return files, list(dict.fromkeys(gaps))


def _write_audited_bundle(request: Request) -> tuple[Output, ...]:
    with open_environment(request) as (build, environment):
        require_passing_audit(build, make_layers(build, environment))
        with draft_folder(build) as draft:
            return put_unproven_bundle(build, pack(build, environment, draft))


def require_passing_audit(build: Build, image: Image) -> None:
    """Run the audit that `make` runs, for a command that writes no report. Raise if it fails."""
    errors = []
    for finding in audit_image(build, image).findings:
        if finding.severity == "error":
            errors.append(finding)
        elif finding.severity == "warning":
            warn(finding.cause)
    if errors:
        causes = "".join(f"\n  {error.cause} [{error.code}]" for error in errors)
        fixes = dict.fromkeys(error.fix for error in errors)
        cause = f"{build.name} failed its audit, so nothing was written:{causes}"
        raise EnvbuildError(cause, " ".join(fixes))
