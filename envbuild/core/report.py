"""The results of checks, audits and builds, as they appear in JSON."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["passed", "failed", "skipped"]
Severity = Literal["error", "warning", "note"]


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


class Check(Record):
    """One check that ran, or the reason why it did not."""

    name: str
    device: str
    status: Status
    reason: str = ""
    seconds: float = 0.0
    data: dict[str, Any] = {}


class Coverage(Record):
    """How a package's device code reaches one GPU."""

    package: str
    gpu: str
    verdict: Literal["machine code", "ptx", "none"]


class Output(Record):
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
    status: Literal["passed", "failed"]
    engine: Literal["docker", "host"]
    python: str
    cuda: str
    torch: str
    gpus: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    image: str | None = None
    image_id: str | None = None
    bundle: tuple[Output, ...] = ()
    layers: tuple[Part, ...] = ()
    findings: tuple[Finding, ...] = ()
    coverage: tuple[Coverage, ...] = ()
    checks: tuple[Check, ...] = ()
    seconds: dict[str, float] = {}
