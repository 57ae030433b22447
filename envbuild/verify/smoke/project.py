"""Revise the problems that the probe found in a checkout, with what only envbuild knows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace

from packaging.utils import canonicalize_name

from envbuild.core.report import Check, Finding
from envbuild.core.secrets import redact
from envbuild.verify.doctor.logs import explain
from envbuild.verify.smoke.probe.envbuild_probe.project.problems import (
    ImportProblem,
    leaves_gap,
    summary,
)
from envbuild.verify.smoke.results import failed_imports, is_script_check, missing_uses


def explained_project(check: Check) -> Check:
    """Return a main script's check without secrets, and with the doctor's causes and fixes."""
    return _revise_problems(check, _explained)


def excusing(check: Check, without: Sequence[str]) -> Check:
    """Count an import as skipped if it needs a package that --without left out."""
    left_out = {canonicalize_name(name) for name in without}

    def excuse(problem: ImportProblem) -> ImportProblem:
        name = canonicalize_name(problem.missing)
        if name not in left_out:
            return problem
        advice = f"needs {name}, which --without left out"
        return replace(problem, status="skipped", advice=advice, gap=False)

    return _revise_problems(check, excuse) if is_script_check(check) else check


def optional_findings(checks: Iterable[Check]) -> list[Finding]:
    """Return a warning for each optional import that fails, and a note for each that is skipped."""
    findings = []
    for check in checks:
        for fields in check.data.get("optional", ()):
            findings.append(_optional_finding(ImportProblem(**fields)))
    return findings


def name_findings(checks: Sequence[Check], known: Iterable[Finding] = ()) -> list[Finding]:
    """Return a warning for each missing name, but for the lines that are reported already."""
    reported = {*failed_imports(checks), *((finding.file, finding.line) for finding in known)}
    findings = []
    for use in missing_uses(checks):
        if (use.file, use.line) not in reported:
            findings.append(
                Finding(
                    code="name-missing",
                    severity="warning",
                    cause=f"this line fails if it runs: {use.error}",
                    fix="Change the line, or pin the release that it was written for.",
                    file=use.file,
                    line=use.line,
                    subject=use.name,
                )
            )
    return findings


def _optional_finding(problem: ImportProblem) -> Finding:
    if problem.status == "failed":
        return Finding(
            code="optional-import-fails",
            severity="warning",
            cause=f"an optional part cannot be imported: {problem.error}. {problem.cause}".strip(),
            fix=problem.advice,
            file=problem.file,
            line=problem.line,
        )
    return Finding(
        code="optional-import-skipped",
        severity="note",
        cause=f"an optional part {problem.advice} ({problem.error})",
        fix="",
        file=problem.file,
        line=problem.line,
    )


def _explained(problem: ImportProblem) -> ImportProblem:
    problem = replace(problem, error=redact(problem.error), output=redact(problem.output))
    # Only the probe knows that a missing module is the checkout's own, so its advice stands.
    if problem.status != "failed" or problem.is_own:
        return problem
    findings = explain(f"{problem.output}\n{problem.error}")
    if not findings:
        return problem
    # "No module named x" needs no explanation, only the name of x's package.
    cause = "" if findings[0].code == "missing-module" else findings[0].cause
    return replace(problem, cause=cause, advice=findings[0].fix)


def _revise_problems(check: Check, revise: Callable[[ImportProblem], ImportProblem]) -> Check:
    """Revise each of a check's problems, and work out its status and reason anew."""
    data = dict(check.data)
    if "output" in data:
        data["output"] = redact(data["output"])
    if "optional" in data:
        data["optional"] = [asdict(revise(ImportProblem(**fields))) for fields in data["optional"]]
    problems = [revise(ImportProblem(**fields)) for fields in data.get("problems", ())]
    if not problems:
        return check.model_copy(update={"data": data})
    data["problems"] = [asdict(problem) for problem in problems]
    status, reason = summary(problems)
    gap = leaves_gap(problems)
    return check.model_copy(update={"status": status, "reason": reason, "data": data, "gap": gap})
