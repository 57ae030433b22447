"""The results of checks, audits and builds, as they appear in JSON."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from envbuild.core.platform import Platform

Status = Literal["passed", "failed", "skipped"]
Severity = Literal["error", "warning", "note"]
# How a build or a smoke test ends. The outputs of an incomplete build are written and usable.
Outcome = Literal["passed", "incomplete", "failed"]
EXIT_CODES: dict[Outcome, int] = {"passed": 0, "failed": 1, "incomplete": 3}
# A gap is something that the code uses and the environment lacks: it makes a build incomplete.
# A departure is a difference from the authors' versions or code: it is always shown.
FindingKind = Literal["gap", "departure"]


class Record(BaseModel):
    """An immutable value with a JSON form."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(Record):
    """Something learned without running the environment. `code` never changes meaning."""

    code: str
    severity: Severity
    cause: str
    fix: str = ""
    file: str | None = None
    line: int | None = None
    package: str | None = None
    gpu: str | None = None
    kind: FindingKind | None = None
    # What is missing or wrong, such as a shared library's name, so that no code reads `cause`.
    subject: str | None = None


class Check(Record):
    """One check that ran, or the reason why it did not."""

    name: str
    device: str
    status: Status
    reason: str = ""
    seconds: float = 0.0
    data: dict[str, Any] = {}
    # Set on a skipped check that leaves a main script untested, for a reason other than the GPU.
    gap: bool = False
    # Whether it ran under qemu, on a machine of another kind than the environment is for.
    emulated: bool = False


def outcome_of(checks: Iterable[Check], findings: Iterable[Finding] = ()) -> Outcome:
    """Judge a build or a smoke test. A failed check outweighs a gap."""
    checks = list(checks)
    if any(check.status == "failed" for check in checks):
        return "failed"
    if any(check.gap for check in checks) or any(finding.kind == "gap" for finding in findings):
        return "incomplete"
    return "passed"


class Coverage(Record):
    """How a package's device code reaches one GPU."""

    package: str
    gpu: str
    verdict: Literal["machine code", "ptx", "none"]


class Output(Record):
    """A file that a build wrote."""

    path: str
    size: int
    sha256: str | None = None


class Part(Record):
    """A layer of the image and what it holds."""

    name: str
    size: int
    packages: tuple[str, ...] = ()


class Report(Record):
    """What `make` writes to OUT/NAME.report.json."""

    format: Literal[1] = 1
    name: str
    status: Outcome
    engine: Literal["docker", "host"]
    platform: Platform = Platform.X86_64
    python: str
    cuda: str
    torch: str
    gpus: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    image: str | None = None
    image_id: str | None = None
    bundle: tuple[Output, ...] = ()
    # The version of each conda package, wheel and source.
    versions: dict[str, str] = {}
    layers: tuple[Part, ...] = ()
    findings: tuple[Finding, ...] = ()
    coverage: tuple[Coverage, ...] = ()
    checks: tuple[Check, ...] = ()
    seconds: dict[str, float] = {}

    @property
    def is_usable(self) -> bool:
        """Return whether the outputs are in their usual place, as an incomplete build's are."""
        return self.status != "failed"
