"""A build's report as one HTML file, with no script and nothing to fetch."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from envbuild.core.files import human_size
from envbuild.core.report import Check, Report
from envbuild.core.templates import render
from envbuild.ship.report.cloud import Cloud, draw_cloud
from envbuild.verify.rehearsal.results import is_rehearsal, rehearsed_by

_SEVERITIES = ("error", "warning", "note")
_STATUSES = ("failed", "passed", "skipped")


@dataclass(frozen=True)
class Bar:
    """A bar is one row of the chart of sizes or of times."""

    name: str
    value: float
    # The value with its unit, as the page shows it.
    amount: str
    details: tuple[str, ...] = ()
    # The length, relative to the longest bar.
    percent: float = 0


def html_report(report: Report) -> str:
    """Render the report as a page."""
    verdicts: dict[str, dict[str, str]] = {}
    for cell in report.coverage:
        verdicts.setdefault(cell.package, {})[cell.gpu] = cell.verdict
    counts = Counter[str](check.status for check in report.checks if not is_rehearsal(check))
    sizes = [
        Bar(layer.name, layer.size, human_size(layer.size), layer.packages)
        for layer in report.layers
    ]
    times = [Bar(step, seconds, _duration(seconds)) for step, seconds in report.seconds.items()]
    other_findings = [finding for finding in report.findings if not finding.kind]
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
        findings=sorted(other_findings, key=lambda finding: _SEVERITIES.index(finding.severity)),
        rehearsals=[(check, rehearsed_by(check)) for check in report.checks if is_rehearsal(check)],
        checks=_check_rows(check for check in report.checks if not is_rehearsal(check)),
        gpus=list(dict.fromkeys(cell.gpu for cell in report.coverage)),
        verdicts=verdicts,
        sizes=_scale_bars(sizes),
        times=_scale_bars(times),
        cloud=_first_cloud(report.checks),
        human_size=human_size,
        duration=_duration,
    )


def _check_rows(checks: Iterable[Check]) -> list[list[Check]]:
    """Arrange checks in rows, failures first. Those skipped for the same reason share a row."""
    rows: list[list[Check]] = []
    skipped: dict[tuple[str, str], list[Check]] = defaultdict(list)
    for check in sorted(checks, key=lambda check: _STATUSES.index(check.status)):
        if check.status == "skipped":
            skipped[check.device, check.reason].append(check)
        else:
            rows.append([check])
    return [*rows, *skipped.values()]


def _scale_bars(bars: list[Bar]) -> list[Bar]:
    """Sort bars, the longest first, and give each its length."""
    longest = max((bar.value for bar in bars), default=0) or 1
    longest_first = sorted(bars, key=lambda bar: -bar.value)
    return [replace(bar, percent=round(100 * bar.value / longest, 1)) for bar in longest_first]


def _first_cloud(checks: Iterable[Check]) -> Cloud | None:
    for check in checks:
        cloud = draw_cloud(check)
        if cloud:
            return cloud
    return None


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"
