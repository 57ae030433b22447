"""A build's report as one HTML file, with no script and nothing to fetch."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from envbuild.core.files import human_size
from envbuild.core.report import Check, Report
from envbuild.core.templates import render
from envbuild.ship.report.cloud import draw_cloud

_SEVERITIES = ("error", "warning", "note")
_STATUSES = ("failed", "passed", "skipped")


@dataclass(frozen=True)
class Bar:
    name: str
    amount: str
    # Of the longest bar.
    percent: float
    details: tuple[str, ...]


def html_report(report: Report) -> str:
    verdicts: dict[str, dict[str, str]] = {}
    for cell in report.coverage:
        verdicts.setdefault(cell.package, {})[cell.gpu] = cell.verdict
    counts = Counter[str](check.status for check in report.checks)
    layers = (
        (part.name, part.size, human_size(part.size), part.packages) for part in report.layers
    )
    steps = ((name, time, _duration(time), ()) for name, time in report.seconds.items())
    others = [finding for finding in report.findings if not finding.kind]
    return render(
        "report.html",
        report=report,
        counts=[(status, counts[status]) for status in _STATUSES if counts[status]],
        passed_on_gpu=any(
            check.device.startswith("cuda") and check.status == "passed" for check in report.checks
        ),
        gaps=[finding for finding in report.findings if finding.kind == "gap"],
        untested=[check for check in report.checks if check.gap],
        departures=[finding for finding in report.findings if finding.kind == "departure"],
        findings=sorted(others, key=lambda finding: _SEVERITIES.index(finding.severity)),
        checks=_check_rows(report.checks),
        gpus=list(dict.fromkeys(cell.gpu for cell in report.coverage)),
        verdicts=verdicts,
        sizes=_bars(layers),
        times=_bars(steps),
        cloud=next(filter(None, map(draw_cloud, report.checks)), None),
        human_size=human_size,
        duration=_duration,
    )


def _check_rows(checks: Iterable[Check]) -> list[list[Check]]:
    """Failures first. Checks that were skipped for one reason share a row."""
    rows: list[list[Check]] = []
    skipped: dict[tuple[str, str], list[Check]] = defaultdict(list)
    for check in sorted(checks, key=lambda check: _STATUSES.index(check.status)):
        if check.status == "skipped":
            skipped[check.device, check.reason].append(check)
        else:
            rows.append([check])
    return [*rows, *skipped.values()]


def _bars(rows: Iterable[tuple[str, float, str, tuple[str, ...]]]) -> list[Bar]:
    longest_first = sorted(rows, key=lambda row: -row[1])
    return [
        Bar(name, amount, round(100 * value / (longest_first[0][1] or 1), 1), details)
        for name, value, amount, details in longest_first
    ]


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return "{} min {} s".format(*divmod(round(seconds), 60))
