"""The command `envbuild smoke`."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envbuild.cli.options import Data, Json, Out, TimeLimit

if TYPE_CHECKING:
    from envbuild.core.report import Outcome
    from envbuild.pipeline.steps.rehearsal import Rehearsal


def command(
    target: Annotated[
        str,
        typer.Argument(help="A recipe, an image, a bundle, or an installed environment."),
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="A command to rehearse in the project."),
    ] = None,
    data: Data = None,
    time_limit: TimeLimit = None,
    out: Out = Path("dist"),
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Fail, instead of skipping, without a GPU.")
    ] = False,
    project: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Test this checkout instead of the recipe's project."),
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Run on each GPU node of Slurm.")] = False,
    partition: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --slurm: the partition.")
    ] = None,
    json: Json = False,
) -> None:
    """Test an environment by running real work in it."""
    from envbuild.core.errors import InputError
    from envbuild.core.report import EXIT_CODES

    if partition is not None and not slurm:
        raise InputError("--partition has no meaning without --slurm", "Add --slurm.")
    if slurm and (project or words):
        fix = "Run `envbuild smoke TARGET --project DIR` in a job of its own."
        raise InputError(f"{'--project' if project else 'a command'} does not go with --slurm", fix)
    rehearsal = _rehearsal_of([target, *(words or ())], data or [], time_limit)
    if slurm:
        outcome = _show_nodes(target, out, require_gpu, partition, json)
    else:
        outcome = _show_here(target, out, require_gpu, project, rehearsal, json)
    raise typer.Exit(EXIT_CODES[outcome])


def _rehearsal_of(arguments: list[str], data: list[Path], seconds: int | None) -> "Rehearsal":
    """Return the rehearsal of the command after `--`. Without one, `smoke` rehearses nothing."""
    from envbuild.cli.rehearsing import split_command
    from envbuild.core.errors import InputError
    from envbuild.core.secrets import mask_command
    from envbuild.pipeline.steps.rehearsal import Rehearsal
    from envbuild.run.folders import data_folders
    from envbuild.verify.rehearsal.readme import RehearsedCommand

    targets, command = split_command(arguments)
    if len(targets) > 1:
        raise InputError("smoke tests one environment", "Put `--` before a command to rehearse.")
    if not command and (data or seconds):
        raise InputError("--data and --time-limit are for a rehearsal", "Add `-- COMMAND`.")
    commands = [RehearsedCommand(mask_command(command))] if command else []
    return Rehearsal(commands, data_folders(data), seconds)


def _show_here(
    target: str,
    out: Path,
    require_gpu: bool,
    project: Path | None,
    rehearsal: "Rehearsal",
    json: bool,
) -> "Outcome":
    """Test on this machine, show the checks, and return the verdict."""
    from envbuild.cli.output import print_checks, print_findings, print_json, say
    from envbuild.core.report import outcome_of
    from envbuild.pipeline.commands.smoke import smoke_target
    from envbuild.verify.smoke.project import optional_findings

    checks = smoke_target(
        target, out=out, require_gpu=require_gpu, project=project, rehearsal=rehearsal
    )
    outcome = outcome_of(checks)
    if json:
        print_json({"status": outcome, "checks": checks})
    else:
        print_findings(optional_findings(checks))
        print_checks(checks)
        if outcome == "incomplete":
            untested = ", ".join(check.name for check in checks if check.gap)
            say(f"incomplete: could not test {untested}")
    return outcome


def _show_nodes(
    target: str, out: Path, require_gpu: bool, partition: str | None, json: bool
) -> "Outcome":
    """Test on Slurm's GPU nodes, show a column for each, and return the verdict."""
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.core.report import outcome_of
    from envbuild.pipeline.commands.slurm import smoke_on_slurm
    from envbuild.verify.smoke.nodes import reasons, requiring_gpus, status_rows

    nodes = smoke_on_slurm(target, partition=partition, out=out)
    if require_gpu:
        nodes = requiring_gpus(nodes)
    outcome = outcome_of(chain.from_iterable(nodes.values()))
    if json:
        print_json({"status": outcome, "nodes": nodes})
    else:
        print_table(("check", "device", *nodes), status_rows(nodes))
        for line in reasons(nodes):
            say(line)
    return outcome
