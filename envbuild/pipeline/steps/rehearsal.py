"""Choose what to rehearse in a built environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.report import Check
from envbuild.core.target import Target
from envbuild.source.imports.graph import import_graph
from envbuild.verify.rehearsal.readme import RehearsedCommand, readme_commands


@dataclass(frozen=True)
class Rehearsal:
    """These are the commands that a smoke test rehearses at its end, and what they are given."""

    commands: Sequence[RehearsedCommand] = ()
    data: Sequence[Path] = ()
    # The time limit for each command. None: the usual ones.
    seconds: int | None = None
    # What the fake GPU shows, if it is needed.
    capability: str = Target.capability


def rehearsal_for(target: Target) -> Rehearsal:
    """Return the rehearsal of the target's own commands, or else of its project's README."""
    if target.rehearse is not None or target.project is None:
        commands = [RehearsedCommand(text) for text in target.rehearse or ()]
    else:
        scripts = import_graph(target.project, main=target.scripts).scripts
        main_scripts = [script.file for script in scripts if script.is_main]
        commands = readme_commands(target.project, main_scripts)
    return Rehearsal(commands, target.data, target.rehearsal_seconds, target.capability)


def has_working_gpu(checks: Sequence[Check]) -> bool:
    """Return whether the smoke test has shown that the environment computes on a real GPU."""
    return any(check.device != "cpu" and check.status == "passed" for check in checks)
