"""Print results to standard output, as text or JSON. Users' text is never read as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import Event, LockChanged

if TYPE_CHECKING:
    from rich.console import Console

    from envbuild.core.report import Check, Finding

# The colour of each status, severity and verdict.
STYLES = {
    "passed": "green",
    "machine code": "green",
    "failed": "red",
    "error": "red",
    "none": "red",
    "skipped": "yellow",
    "incomplete": "yellow",
    "warning": "yellow",
    "ptx": "yellow",
}
_lock_changes: list[LockChanged] = []


@cache
def console(*, stderr: bool = False) -> "Console":
    """Return rich's console for standard output or standard error."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    # A pipe has no width, and a wrapped command or path cannot be pasted.
    width = None if stream.isatty() else 10_000
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def say(text: str, style: str | None = None) -> None:
    console().print(text, style=style, soft_wrap=True)


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 file" and "2 files"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def json_text(value: object) -> str:
    """Return a command's result as JSON, with what the command changed in each lock."""
    from pydantic_core import to_jsonable_python

    plain = to_jsonable_python(value)
    if _lock_changes:
        _add_lock_changes(plain)
    return json.dumps(plain, indent=2) + "\n"


def print_json(value: object) -> None:
    print(json_text(value), end="")


def remember_lock_changes(event: Event) -> None:
    """Listen for the changes of locks, for `json_text`."""
    if isinstance(event, LockChanged):
        _lock_changes.append(event)


def _add_lock_changes(plain: Any) -> None:
    """Add `lock_changes` to a result. In a list, each result gets those of its own name."""
    for result in plain if isinstance(plain, list) else [plain]:
        name = str(result.get("name", ""))
        for event in _lock_changes:
            is_own = f"{name}-without-".startswith(f"{event.environment}-without-")
            if is_own or result is plain:
                result.setdefault("lock_changes", []).extend(event.changes)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print columns with no borders. A cell that holds a status gets its colour."""
    from rich.table import Table
    from rich.text import Text

    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(cell, style=STYLES.get(cell, "")) for cell in row))
    console().print(table)


def print_findings(findings: Iterable["Finding"]) -> None:
    """Print findings as a compiler does, each with its fix on a line of its own."""
    for finding in findings:
        place = "".join(f"{part}:" for part in (finding.file, finding.line) if part)
        text = f"{place} {finding.severity}: {finding.cause} [{finding.code}]"
        say(text.lstrip(), STYLES.get(finding.severity))
        if finding.fix:
            say(f"  fix: {finding.fix}")


def print_checks(checks: Iterable["Check"]) -> None:
    rows = []
    for check in checks:
        device = f"{check.device} (emulated)" if check.emulated else check.device
        rows.append((check.name, device, check.status, check.reason))
    print_table(("check", "device", "status", "reason"), rows)


def print_error(error: EnvbuildError, prefix: str = "") -> None:
    """Print an error and its fix to standard error."""
    place = f"{error.where}: " if error.where else ""
    console(stderr=True).print(f"{prefix}{place}error: {error.cause}", style="red", soft_wrap=True)
    if error.fix:
        console(stderr=True).print(f"  fix: {error.fix}", soft_wrap=True)


def error_json(error: EnvbuildError) -> dict[str, object]:
    """Return what --json prints for an error."""
    file = error.where.file if error.where else None
    line = error.where.line if error.where else None
    return {"error": {"cause": error.cause, "fix": error.fix, "file": file, "line": line}}
