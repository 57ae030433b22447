"""Report the project's Python that the locked versions break, and fix it under --port."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.core.errors import Location
from envbuild.core.events import note, step, warn
from envbuild.core.report import Finding
from envbuild.lock.model import Lock
from envbuild.port.api_breaks.locked import locked_versions
from envbuild.port.api_breaks.project import find_uses, findings, plan_fixes
from envbuild.solve.plan.locks import Planned
from envbuild.source.ignored import ignored_files
from envbuild.source.imports.graph import import_graph

_MOST_SHOWN = 10
_BY_HAND = "--port cannot mend these lines; `envbuild check` says how to do it by hand"


def _find_breaks(project: Path, versions: Mapping[str, str]) -> list[Finding]:
    """Find the breaks in files that a script imports. They only warn: the line may never run."""
    uses = find_uses(project) if project.is_dir() else []
    if not findings(uses, versions):
        return []
    reached = import_graph(project).file_reasons()
    breaks = findings([use for use in uses if use.file in reached], versions)
    return [finding.model_copy(update={"severity": "warning"}) for finding in breaks]


def foreseen_breaks(planned: Planned) -> list[Finding]:
    """Find the breaks for `check`. With no lock, only Python's and torch's versions are known."""
    plan, lock = planned.plan, planned.lock
    if plan.project is None:
        return []
    if lock is None:
        return _find_breaks(plan.project, {"python": plan.python, "torch": plan.torch})
    return locked_breaks(plan.project, lock)


def locked_breaks(project: Path, lock: Lock) -> list[Finding]:
    """Find the breaks for `make`, which knows the version of every package."""
    return _find_breaks(project, locked_versions(lock))


def warn_of_breaks(breaks: Sequence[Finding], command: str | None) -> None:
    """Show the first breaks. `command` fixes them, and is None if that has been done."""
    if not breaks:
        return
    for finding in breaks[:_MOST_SHOWN]:
        warn(f"{Location(finding.file or '.', finding.line)}: {finding.cause}")
    advice = f"`{command}` fixes what it can in the checkout" if command else _BY_HAND
    if len(breaks) > _MOST_SHOWN:
        advice = f"and {len(breaks) - _MOST_SHOWN} more; {advice}"
    warn(advice)


def port_project(project: Path, lock: Lock) -> list[Finding]:
    """Edit the files that the scripts import, and return each edit as a finding for the report.

    A file that git ignores stays as it is, because git could not undo the edit.
    """
    with step("port"):
        reached = set(import_graph(project).file_reasons())
        editable = reached - ignored_files(project, "", reached)
        port = plan_fixes(project, locked_versions(lock), editable)
        port.write()
    for file in port.changed:
        for line in file.diff_text().splitlines():
            note(line)
    note(f"changed {len(port.changed)} of the checkout's files")
    return port.edits()
