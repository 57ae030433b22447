"""Show what `make` made: a summary and the next command, or with -v every check."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import typer

from envbuild.cli.output import (
    STYLES,
    console,
    counted,
    error_json,
    json_text,
    print_checks,
    print_error,
    print_findings,
    say,
)
from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.files import human_size
from envbuild.core.platform import this_platform
from envbuild.core.report import EXIT_CODES, Check, Finding, Report
from envbuild.pipeline.build import report_path
from envbuild.pipeline.request import Request
from envbuild.verify.rehearsal.results import is_rehearsal

# Of the warnings, and of the reasons for skipped checks, unless -v is given.
_MOST_SHOWN = 3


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
    json_values: list[object] = []
    # The text is held back, so that the errors on standard error come before every summary.
    with console().capture() as text:
        for request, result in zip(requests, results, strict=True):
            if isinstance(result, EnvbuildError):
                print_error(result, f"{request.name}: ")
                json_values.append({"name": request.name, "status": "failed", **error_json(result)})
            elif json:
                json_values.append(result)
            else:
                _show_report(request, result, verbose=verbose)
    if json:
        output = json_text(json_values if len(json_values) > 1 else json_values[0])
    else:
        output = text.get()
    print(output, end="", flush=True)
    code = _worst_exit_code(results)
    if code:
        raise typer.Exit(code)


def _worst_exit_code(results: Sequence[Report | EnvbuildError]) -> int:
    """Return the highest code, except that an incomplete build must not hide another's failure."""
    codes = []
    for result in results:
        if isinstance(result, EnvbuildError):
            codes.append(result.exit_code)
        else:
            codes.append(EXIT_CODES[result.status])
    failures = [code for code in codes if code not in (0, EXIT_CODES["incomplete"])]
    return max(failures or codes)


def _show_report(request: Request, report: Report, *, verbose: bool) -> None:
    """Show one build: its problems, its verdict, its outputs, and the command to try next."""
    if verbose:
        print_findings(finding for finding in report.findings if not finding.kind)
        print_checks(report.checks)
    else:
        _show_problems(report)
    counts = Counter(check.status for check in report.checks)
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    summary = f"checks: {tally}" if tally else "the smoke test did not run"
    say(f"\n{report.name} {report.status} ({summary})", STYLES[report.status])
    if any(check.emulated for check in report.checks):
        say("  the checks were emulated: they ran under qemu, and not on an ARM machine", "yellow")
    _show_rehearsals(report.checks)
    _show_gaps_and_departures(report, verbose=verbose)
    if not verbose:
        _show_skipped(_probes_checks(report.checks))
    _show_outputs(report, request.options.out, verbose=verbose)
    command = _next_command(request, report) if report.is_usable else None
    if command:
        say(f"next: {command}", "bold")


def _show_problems(report: Report) -> None:
    """Show every error and failed check, and the first warnings."""
    warnings, errors = [], []
    for finding in report.findings:
        if finding.severity == "error":
            errors.append(finding)
        elif finding.severity == "warning" and not finding.kind:  # gaps and departures come later
            warnings.append(finding)
    print_findings(warnings[:_MOST_SHOWN])
    if len(warnings) > _MOST_SHOWN:
        say(f"{counted(len(warnings) - _MOST_SHOWN, 'more warning')}; -v shows all", "yellow")
    print_findings(errors)
    failed = [check for check in _probes_checks(report.checks) if check.status == "failed"]
    if failed:
        print_checks(failed)


def _probes_checks(checks: Sequence[Check]) -> list[Check]:
    """Leave out the rehearsals, which have their own lines in the summary."""
    return [check for check in checks if not is_rehearsal(check)]


def _show_rehearsals(checks: Sequence[Check]) -> None:
    """Give each rehearsed command its verdict."""
    for check in filter(is_rehearsal, checks):
        verdict = "incomplete" if check.gap else check.status
        say(f"  {check.name}: {verdict}", STYLES[verdict])
        for line in check.reason.splitlines():
            say(f"          {line}")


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
    for check in _probes_checks(report.checks):
        if check.gap:
            reason = check.reason.replace("\n", "\n          ")
            say(f"  gap     {check.name} was not tested: {reason}", "yellow")


def _with_edits_counted(findings: Sequence[Finding]) -> list[Finding]:
    """Replace the findings of a file that --port edited in many places by one that counts them."""
    counts = Counter(finding.file for finding in findings if finding.code == "port-edit")
    shown = []
    for finding in findings:
        if finding.code == "port-edit" and counts[finding.file] > _MOST_SHOWN:
            cause = f"--port edited {counts[finding.file]} places; -v and the report list them"
            shown.append(finding.model_copy(update={"cause": cause, "line": None}))
        else:
            shown.append(finding)
    return list(dict.fromkeys(shown))


def _show_skipped(checks: Sequence[Check]) -> None:
    """Count the skipped checks by reason. The GPU comes first, so nobody takes it for tested."""
    skipped = [check for check in checks if check.status == "skipped" and not check.gap]
    skipped.sort(key=lambda check: check.device == "cpu")
    counts = Counter((check.device, check.reason.partition("\n")[0]) for check in skipped)
    for (device, reason), count in list(counts.items())[:_MOST_SHOWN]:
        noun = "check" if device == "cpu" else "GPU check"
        say(f"  skipped {counted(count, noun)}: {reason}", "yellow")
    hidden_count = sum(list(counts.values())[_MOST_SHOWN:])
    if hidden_count:
        say(f"  skipped {hidden_count} more; -v shows all", "yellow")


def _show_outputs(report: Report, out: Path, *, verbose: bool) -> None:
    if report.image:
        say(f"  image   {report.image} ({human_size(sum(part.size for part in report.layers))})")
    if len(report.bundle) > _MOST_SHOWN and not verbose:
        size = human_size(sum(file.size for file in report.bundle))
        say(f"  bundle  {report.bundle[0].path} and {len(report.bundle) - 1} more files ({size})")
    else:
        for file in report.bundle:
            say(f"  bundle  {file.path} ({human_size(file.size)})")
    say(f"  report  {report_path(out, report, 'html')}")


def _next_command(request: Request, report: Report) -> str | None:
    """Return the `run` that finds this build. A delta or a set of wheels cannot be run alone."""
    if report.platform is not this_platform():
        return None
    options, label = request.options, request.plan.cell.label
    recipe = request.argument
    if label and not recipe.endswith(f"@{label}"):
        recipe += f"@{label}"
    words = ["envbuild", "run", recipe]
    for name in request.without:
        words += ["--without", name]
    if options.out != Path("dist"):
        words += ["--out", str(options.out)]
    if not report.image:
        if not (options.packing and options.packing.installs_alone):
            return None
        # Docker may still hold the image of an earlier build.
        if options.engine == "host" or not options.image:
            words += ["--engine", "host"]
    return shlex.join(words)
