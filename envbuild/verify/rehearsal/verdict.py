"""Turn how a command went into a check, with a reason that names the stage."""

import re

from envbuild.core.report import Check, Status
from envbuild.verify.doctor.logs import explain
from envbuild.verify.rehearsal.evidence import Evidence
from envbuild.verify.rehearsal.readme import RehearsedCommand
from envbuild.verify.rehearsal.results import PREFIX, Ending, Rehearsed, Stage

_STAGES: dict[Stage, str] = {
    "imports": "stopped in its imports",
    "started": "started",
    "model built": "built its model",
    "trained a step": "trained a step",
}
_ENDINGS: dict[Ending, str] = {
    "finished": "and finished",
    "enough steps": "and was stopped after {steps} steps",
    "time limit": "and reached the time limit",
    "kernel": "and reached the CUDA kernel {kernel}, which needs a real GPU",
    "needs GPU": "and needs a real GPU",
    "needs data": "and needs data or another file",
    "missed": "and failed",
    "other framework": "and is for another framework",
    "left out": "and needs a package that --without left out",
    "error": "and failed",
}
_FIXES: dict[Ending, str] = {
    "time limit": "Give it a smaller batch or model, or a longer --time-limit.",
    "needs data": "Give --data for each folder outside the project that it reads or writes.",
    "missed": "Add that to the recipe.",
}
_NOUNS = {"module": "module", "program": "program", "library": "library", "download": "file"}
_LONGEST_ERROR = 300
_EXCEPTION = re.compile(r"[\w.]+(Error|Exception)(:|$)")
_STARTS_PROGRAM = re.compile(r"\b(python[\d.]*|torchrun)\s|\.(py|sh)\b")


def not_rehearsed(command: RehearsedCommand, reason: str, *, gap: bool = False) -> Check:
    """Return the check of a command that could not be started."""
    name = PREFIX + command.text
    return Check(name=name, device="cpu", status="skipped", reason=reason, gap=gap)


def check_of(rehearsed: Rehearsed, evidence: Evidence, seconds: float) -> Check:
    """Return a command's check. Only a run on a real GPU has that for its device."""
    status, gap = _status_and_gap(rehearsed)
    data: dict[str, object] = {"rehearsal": rehearsed.model_dump(mode="json")}
    if status != "passed":
        data["output"] = evidence.output
    return Check(
        name=PREFIX + rehearsed.command,
        device="cuda" if rehearsed.on == "GPU" else "cpu",
        status=status,
        reason="\n".join(_reason_lines(rehearsed, evidence, with_fix=gap or status == "failed")),
        seconds=round(seconds, 2),
        data=data,
        gap=gap,
    )


def _status_and_gap(rehearsed: Rehearsed) -> tuple[Status, bool]:
    """Judge a command. A README's never fails, since it may only lack its data or its arguments."""
    ending, is_users = rehearsed.ending, not rehearsed.source
    if is_users and ending in ("missed", "error"):
        return "failed", False
    if rehearsed.missed:
        return "skipped", True
    if ending in ("finished", "enough steps") or (ending == "time limit" and rehearsed.steps):
        return "passed", False
    return "skipped", is_users and ending in ("time limit", "needs data")


def _reason_lines(rehearsed: Rehearsed, evidence: Evidence, *, with_fix: bool) -> list[str]:
    ending = _ENDINGS[rehearsed.ending].format(steps=rehearsed.steps, kernel=rehearsed.kernel)
    lines = [f"{_STAGES[rehearsed.stage]} on the {rehearsed.on}, {ending}"]
    if rehearsed.ending not in ("finished", "enough steps", "time limit", "kernel"):
        lines.append(_last_error(evidence))
    elif rehearsed.ending != "finished" and _has_several_parts(rehearsed.command):
        lines.append("no later part of the line was run; give each its own entry under `rehearse`")
    for missed in rehearsed.missed:
        lines.append(f"it misses the {_NOUNS[missed.kind]} {missed.name}")
    if not with_fix:
        return lines
    # After a missing program or download, the error is often only a consequence.
    is_root_cause = all(missed.kind in ("module", "library") for missed in rehearsed.missed)
    has_failed = rehearsed.ending in ("missed", "error")
    findings = explain(evidence.failure) if has_failed and is_root_cause else []
    fix = (
        findings[0].fix
        if findings
        else _FIXES.get("missed" if rehearsed.missed else rehearsed.ending)
    )
    return [*lines, f"fix: {fix}"] if fix else lines


def _has_several_parts(command: str) -> bool:
    """Return whether a shell line starts Python or a script more than once, one after the other."""
    parts = re.split(r"&&|;", command)
    return sum(bool(_STARTS_PROGRAM.search(part)) for part in parts) > 1


def _last_error(evidence: Evidence) -> str:
    """Return the failure's last line that is no part of a stack, after its place in the project."""
    lines = [line for line in evidence.failure.splitlines() if line[:1].strip()]
    # An exception's own line counts before advice that follows it, such as Hydra's.
    exceptions = [line for line in lines if _EXCEPTION.match(line)]
    complaints = [line for line in lines if "error" in line.partition(": ")[0].lower()]
    errors = exceptions or complaints or lines
    if not errors or (evidence.failed_with > 128 and evidence.failure is evidence.output):
        return f"it ended with exit code {evidence.failed_with}"
    error = errors[-1][:_LONGEST_ERROR]
    return f"{evidence.place}: {error}" if evidence.place else error
