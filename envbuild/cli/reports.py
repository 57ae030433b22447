"""Show what `make` made: a summary and the next command, or with -v every check."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import typer

from envbuild.cli.output import (
    console,
    error_json,
    json_text,
    print_checks,
    print_error,
    print_findings,
    say,
)
from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.files import human_size
from envbuild.core.report import EXIT_CODES, Check, Finding, Report
from envbuild.pipeline.build import report_path
from envbuild.pipeline.request import Request

# Of the warnings, and of the reasons for skipped checks, unless -v is given.
_MOST_SHOWN = 3
_COLOURS = {"passed": "green", "incomplete": "yellow", "failed": "red"}


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _show_problems(report: Report) -> None:
    """Every error and failed check, and the first warnings."""
    warnings = [one for one in report.findings if one.severity == "warning" and not one.kind]
    print_findings(warnings[:_MOST_SHOWN])
    if hidden := warnings[_MOST_SHOWN:]:
        say(f"{_count(len(hidden), 'more warning')}; -v shows all", "yellow")
    print_findings(one for one in report.findings if one.severity == "error")
    if failed := [check for check in report.checks if check.status == "failed"]:
        print_checks(failed)


def _with_edits_counted(findings: Sequence[Finding]) -> list[Finding]:
    """Give a file that --port edited in many places one line."""
    counts = Counter(finding.file for finding in findings if finding.code == "port-edit")
    shown = []
    for finding in findings:
        if finding.code == "port-edit" and counts[finding.file] > _MOST_SHOWN:
            cause = f"--port edited {counts[finding.file]} places; -v and the report list them"
            shown.append(finding.model_copy(update={"cause": cause, "line": None}))
        else:
            shown.append(finding)
    return list(dict.fromkeys(shown))


def _show_gaps_and_departures(report: Report, *, verbose: bool) -> None:
    """List every one, however many there are: they say how far the result can be trusted."""
    findings = report.findings if verbose else _with_edits_counted(report.findings)
    for kind, label, colour in (("gap", "gap", "yellow"), ("departure", "changed", None)):
        for finding in findings:
            if finding.kind != kind:
                continue
            place = f"{Location(finding.file, finding.line)}: " if finding.file else ""
            say(f"  {label:<7} {place}{finding.cause}", colour)
            if finding.fix:
                say(f"          fix: {finding.fix}")
    for check in report.checks:
        if check.gap:
            reason = check.reason.replace("\n", "\n          ")
            say(f"  gap     {check.name} was not tested: {reason}", "yellow")


def _show_skipped(checks: Sequence[Check]) -> None:
    """One line for each reason. The GPU comes first, so that nobody takes it for tested."""
    skipped = sorted((c for c in checks if c.status == "skipped"), key=lambda c: c.device == "cpu")
    reasons = Counter((check.device, check.reason.partition("\n")[0]) for check in skipped)
    for (device, reason), count in list(reasons.items())[:_MOST_SHOWN]:
        kind = "check" if device == "cpu" else "GPU check"
        say(f"  skipped {_count(count, kind)}: {reason}", "yellow")
    if hidden := sum(list(reasons.values())[_MOST_SHOWN:]):
        say(f"  skipped {hidden} more; -v shows all", "yellow")


def _next_command(request: Request, report: Report) -> str | None:
    """The `run` that finds this build. A delta or a wheelhouse cannot be run by itself."""
    options, label = request.options, request.plan.cell.label
    packing, recipe = options.packing, request.argument
    if label and not recipe.endswith(f"@{label}"):
        recipe += f"@{label}"
    words = ["envbuild", "run", recipe]
    words += [word for name in request.without for word in ("--without", name)]
    words += [] if options.out == Path("dist") else ["--out", str(options.out)]
    if report.image:
        return shlex.join(words)
    if not packing or not packing.installs_alone:
        return None
    # Docker may still hold the image of an earlier build.
    skips_docker = options.engine == "host" or not options.image
    return shlex.join(words + ["--engine", "host"] * skips_docker)


def _show(request: Request, report: Report, *, verbose: bool) -> None:
    if verbose:
        print_findings(finding for finding in report.findings if not finding.kind)
        print_checks(report.checks)
    else:
        _show_problems(report)
    counts = Counter(check.status for check in report.checks)
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    summary = f"checks: {tally}" if tally else "the smoke test did not run"
    say(f"\n{report.name} {report.status} ({summary})", _COLOURS[report.status])
    _show_gaps_and_departures(report, verbose=verbose)
    if not verbose:
        _show_skipped([check for check in report.checks if not check.gap])
    if report.image:
        say(f"  image   {report.image} ({human_size(sum(part.size for part in report.layers))})")
    if len(report.bundle) > _MOST_SHOWN and not verbose:
        size = human_size(sum(file.size for file in report.bundle))
        say(f"  bundle  {report.bundle[0].path} and {len(report.bundle) - 1} more files ({size})")
    else:
        for file in report.bundle:
            say(f"  bundle  {file.path} ({human_size(file.size)})")
    say(f"  report  {report_path(request.options.out, report, 'html')}")
    if report.is_usable and (command := _next_command(request, report)):
        say(f"next: {command}", "bold")


def show_results(
    requests: Sequence[Request],
    results: Sequence[Report | EnvbuildError],
    *,
    json: bool,
    verbose: bool,
) -> None:
    """Show each result, and exit with the worst one's code. Several reports make a JSON list."""
    if len(results) == 1 and isinstance(results[0], EnvbuildError):
        raise results[0]
    values: list[object] = []
    codes = []
    with console().capture() as shown:
        for request, result in zip(requests, results, strict=True):
            if isinstance(result, EnvbuildError):
                print_error(result, f"{request.name}: ")
                values.append({"name": request.name, "status": "failed", **error_json(result)})
                codes.append(result.exit_code)
                continue
            if not json:
                _show(request, result, verbose=verbose)
            values.append(result)
            codes.append(EXIT_CODES[result.status])
    output = json_text(values if len(values) > 1 else values[0]) if json else shown.get()
    print(output, end="", flush=True)
    # An incomplete build has the highest code, but must not hide another recipe's failure.
    failures = [code for code in codes if code not in (0, EXIT_CODES["incomplete"])]
    if code := max(failures or codes):
        raise typer.Exit(code)
