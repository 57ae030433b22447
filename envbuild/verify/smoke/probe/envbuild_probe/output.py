"""Write the results: a table for people, and JSON for envbuild."""

from __future__ import annotations

import json
import sys
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any, Dict

from .model import FAILED, PASSED, SKIPPED, Outcome, ProbeCheck
from .project.problems import ImportProblem

RESULTS_FORMAT = 1

# A check's name and device, and the fields of its outcome.
Row = Dict[str, Any]


def result_rows(checks: list[ProbeCheck], outcomes: dict[ProbeCheck, Outcome]) -> list[Row]:
    """Return a row for each check, fit to be written as JSON."""
    rows = []
    has_sample = False
    for check in checks:
        row = {"name": check.name, "device": check.device, **vars(outcomes[check])}
        row["seconds"] = round(row["seconds"], 3)
        if "sampled" in row["data"]:
            if has_sample:
                row["data"] = {}  # the report draws only one sample of points
            has_sample = True
        rows.append(_encodable(row))
    return rows


def _encodable(value: Any) -> Any:
    """Escape what is not UTF-8, such as an odd path, which would make the JSON unreadable."""
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return value


def print_table(rows: list[Row]) -> None:
    """Print the table of checks, the details of their failures, and a summary."""
    text = "\n".join([*_table_lines(rows), *_detail_lines(rows), "", *_summary_lines(rows)])
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _table_lines(rows: list[Row]) -> list[str]:
    width = max(len(row["name"]) for row in rows)
    lines = [f"{'check':{width}}  device  status   seconds  reason"]
    for row in rows:
        cells = f"{row['name']:{width}}  {row['device']:6}  {row['status']:7}"
        seconds = f"{row['seconds']:.2f}" if row["seconds"] else ""
        lines.append(f"{cells}  {seconds:>7}  {row['reason']}".rstrip())
    return lines


def _detail_lines(rows: list[Row]) -> list[str]:
    lines = []
    for row in rows:
        if "output" in row["data"]:
            lines += ["", f"{row['name']} on {row['device']} printed:"]
            lines.append(textwrap.indent(row["data"]["output"], "    "))
        for fields in row["data"].get("optional", ()):
            severity = "warning" if fields["status"] == FAILED else "note"
            lines += ["", f"{severity}: an optional part: {ImportProblem(**fields)}"]
    return lines


def _summary_lines(rows: list[Row]) -> list[str]:
    counts = Counter(row["status"] for row in rows)
    lines = [", ".join(f"{counts[status]} {status}" for status in (PASSED, FAILED, SKIPPED))]
    untested = [row["name"] for row in rows if row["gap"]]
    if untested:
        lines.append(f"incomplete: could not test {', '.join(untested)}")
    return lines


def write_json(path: Path, rows: list[Row]) -> None:
    """Write the results whole or not at all."""
    text = json.dumps({"format": RESULTS_FORMAT, "checks": rows}) + "\n"
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        path.write_text(text)
        return
    draft = path.with_name(f".{path.name}.partial")
    try:
        draft.write_text(text)
        draft.replace(path)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from error
