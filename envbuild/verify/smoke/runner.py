"""Run the probe in a sandbox, and read its results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from envbuild.core.report import Check, Record
from envbuild.core.secrets import redact
from envbuild.core.text import decode
from envbuild.engine.sandbox import Sandbox
from envbuild.verify.doctor.logs import explain, first_error
from envbuild.verify.smoke.files import ENTRY
from envbuild.verify.smoke.project import explained_project

RESULTS = "smoke-results.json"
# The probe limits each check itself. This only ends an interpreter that never gets that far.
LAST_RESORT_SECONDS = 4 * 3600


class _Results(Record):
    format: Literal[1]
    checks: tuple[Check, ...]


def _explained(check: Check) -> Check:
    """A failure with its root cause and fix, where the doctor knows them."""
    reason, data = redact(check.reason), dict(check.data)
    if check.name.startswith("project "):
        return explained_project(check)
    if "output" in data:
        data["output"] = redact(data["output"])
    if check.status == "failed" and (findings := explain(f"{data.get('output', '')}\n{reason}")):
        data["findings"] = [finding.model_dump(exclude_none=True) for finding in findings]
        reason += f"\ncause: {findings[0].cause}"
        if findings[0].fix:
            reason += f"\nfix: {findings[0].fix}"
    return check.model_copy(update={"reason": reason, "data": data})


def _no_results(code: int, log: Path, start: int) -> Check:
    output = decode(log.read_bytes()[start:][-6000:])
    reason = f"the probe ended with exit code {code} and no results; see {log}"
    if error := first_error(output).strip():
        reason += f"\n{error}"
    return Check(
        name="probe", device="cpu", status="failed", reason=reason, data={"output": output}
    )


def run_smoke(
    sandbox: Sandbox,
    probe: str,
    work: Path,
    log: Path,
    *,
    require_gpu: bool = False,
    options: Sequence[str] = (),
    python: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> tuple[Check, ...]:
    """`probe` is the folder of smoke.py as the sandbox sees it; `work` is shared with it.

    `python` is a command that starts the interpreter, if not the one in the sandbox's prefix.
    """
    results = work / RESULTS
    results.unlink(missing_ok=True)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    start = log.stat().st_size
    argv = [*(python or [f"{sandbox.prefix}/bin/python"]), f"{probe}/{ENTRY}", "--json", RESULTS]
    argv += options
    if require_gpu:
        argv.append("--require-gpu")
    code = sandbox.run(argv, cwd=work, log=log, env=env, timeout=LAST_RESORT_SECONDS)
    try:
        checks = _Results.model_validate_json(results.read_bytes()).checks
    except (FileNotFoundError, ValidationError):
        checks = ()
    return tuple(map(_explained, checks or [_no_results(code, log, start)]))
