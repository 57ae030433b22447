"""Run the probe in a sandbox, and read its results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from envbuild.core.report import Check, Record
from envbuild.core.secrets import redact
from envbuild.core.text import decode
from envbuild.engine.emulation import SLOWDOWN
from envbuild.engine.sandbox import Sandbox
from envbuild.verify.doctor.logs import explain, first_error
from envbuild.verify.smoke.files import ENTRY
from envbuild.verify.smoke.project import explained_project
from envbuild.verify.smoke.results import is_script_check

RESULTS = "smoke-results.json"
# The probe limits each check itself. This only ends an interpreter that never gets that far.
LAST_RESORT_SECONDS = 4 * 3600
# The probe's option for an environment that runs under qemu.
EMULATED_TIMEOUT = f"--timeout={300 * SLOWDOWN}"


class _ProbeResults(Record):
    """The file that the probe's `--json` writes."""

    format: Literal[1]
    checks: tuple[Check, ...]


def _explained(check: Check) -> Check:
    """Return the check without secrets, and with the doctor's cause and fix for a failure."""
    if is_script_check(check):
        return explained_project(check)
    reason, data = redact(check.reason), dict(check.data)
    if "output" in data:
        data["output"] = redact(data["output"])
    findings = explain(f"{data.get('output', '')}\n{reason}") if check.status == "failed" else []
    if findings:
        data["findings"] = [finding.model_dump(exclude_none=True) for finding in findings]
        reason += f"\ncause: {findings[0].cause}"
        if findings[0].fix:
            reason += f"\nfix: {findings[0].fix}"
    return check.model_copy(update={"reason": reason, "data": data})


def _check_for_dead_probe(code: int, log: Path, log_start: int) -> Check:
    """Return a failed check that says, from the end of its log, why the probe left no results."""
    output = decode(log.read_bytes()[log_start:][-6000:])
    reason = f"the probe ended with exit code {code} and no results; see {log}"
    error = first_error(output).strip()
    if error:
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
    """Run the probe and return its checks.

    `probe` is the folder of smoke.py as the sandbox sees it, and `work` is shared with it.
    `python` is a command that starts the interpreter, if not the one in the sandbox's prefix.
    """
    results = work / RESULTS
    results.unlink(missing_ok=True)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    log_start = log.stat().st_size
    interpreter = python or [f"{sandbox.prefix}/bin/python"]
    argv = [*interpreter, f"{probe}/{ENTRY}", "--json", RESULTS, *options]
    if require_gpu:
        argv.append("--require-gpu")
    code = sandbox.run(argv, cwd=work, log=log, env=env, timeout=LAST_RESORT_SECONDS)
    try:
        checks = _ProbeResults.model_validate_json(results.read_bytes()).checks
    except (FileNotFoundError, ValidationError):
        checks = ()
    if not checks:
        checks = (_check_for_dead_probe(code, log, log_start),)
    return tuple(_explained(check) for check in checks)
