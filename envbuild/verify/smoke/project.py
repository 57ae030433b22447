"""Give the problems that the probe found in a checkout the doctor's causes and fixes."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from packaging.utils import canonicalize_name

from envbuild.core.report import Check, Finding
from envbuild.core.secrets import redact
from envbuild.verify.doctor.logs import explain
from envbuild.verify.smoke.probe.envbuild_probe.project.problems import (
    ImportProblem,
    leaves_gap,
    summary,
)

_LISTS = ("problems", "optional")


def _explained(fields: dict[str, Any]) -> ImportProblem:
    problem = ImportProblem(**fields)
    problem = replace(problem, error=redact(problem.error), output=redact(problem.output))
    # Only the probe knows that a missing module is the checkout's own.
    if problem.status == "failed" and not problem.is_own:
        for finding in explain(f"{problem.output}\n{problem.error}")[:1]:
            # "No module named x" needs no explanation, only the name of x's package.
            cause = "" if finding.code == "missing-module" else finding.cause
            return replace(problem, cause=cause, advice=finding.fix)
    return problem


def _with(check: Check, lists: dict[str, list[ImportProblem]]) -> Check:
    data: dict[str, Any] = check.data | {
        key: list(map(asdict, each)) for key, each in lists.items()
    }
    if "output" in check.data:
        data |= {"output": redact(check.data["output"])}
    problems = lists.get("problems")
    status, reason = summary(problems) if problems else (check.status, check.reason)
    gap = leaves_gap(problems) if problems else check.gap
    return check.model_copy(update={"status": status, "reason": reason, "data": data, "gap": gap})


def explained_project(check: Check) -> Check:
    keys = (key for key in _LISTS if key in check.data)
    return _with(check, {key: list(map(_explained, check.data[key])) for key in keys})


def excusing(check: Check, without: Sequence[str]) -> Check:
    """Count an import as skipped if it needs a package that --without left out."""
    names = set(map(canonicalize_name, without))

    def excused(fields: dict[str, Any]) -> ImportProblem:
        problem = ImportProblem(**fields)
        if (name := canonicalize_name(problem.missing)) not in names:
            return problem
        advice = f"needs {name}, which --without left out"
        return replace(problem, status="skipped", advice=advice, gap=False)

    keys = [key for key in _LISTS if key in check.data and check.name.startswith("project ")]
    return _with(check, {key: list(map(excused, check.data[key])) for key in keys})


def optional_findings(checks: Iterable[Check]) -> list[Finding]:
    """A warning for each optional part that fails, and a note for each that could not be tried."""
    problems = (ImportProblem(**one) for check in checks for one in check.data.get("optional", ()))
    return [
        Finding(
            code="optional-import-fails" if failed else "optional-import-skipped",
            severity="warning" if failed else "note",
            cause=f"an optional part cannot be imported: {one.error}. {one.cause}".strip()
            if failed
            else f"an optional part {one.advice} ({one.error})",
            fix=one.advice if failed else "",
            file=one.file,
            line=one.line,
        )
        for one in problems
        for failed in [one.status == "failed"]
    ]
