"""Choose what to rehearse in a built environment, and keep the user's command in the recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.events import note
from envbuild.core.report import Check
from envbuild.core.secrets import mask_command
from envbuild.core.target import Target
from envbuild.init.recipe_file import RecipeFile, scalar
from envbuild.solve.recipe.loader import load_cells
from envbuild.source.imports.graph import import_graph
from envbuild.verify.rehearsal.readme import Command, readme_commands


@dataclass(frozen=True)
class Rehearsal:
    """These are the commands that a smoke test rehearses at its end, and what they are given."""

    commands: Sequence[Command] = ()
    data: Sequence[Path] = ()
    # The time limit for each command. None: the usual ones.
    seconds: int | None = None
    # What the fake GPU shows, if it is needed.
    capability: str = Target.capability


def rehearsal_for(target: Target) -> Rehearsal:
    """Return the rehearsal of the target's own commands, or else of its project's README."""
    if target.rehearse is not None or target.project is None:
        commands = [Command(text) for text in target.rehearse or ()]
    else:
        scripts = import_graph(target.project, main=target.scripts).scripts
        main_scripts = [script.file for script in scripts if script.is_main]
        commands = readme_commands(target.project, main_scripts)
    return Rehearsal(commands, target.data, target.rehearsal_seconds, target.capability)


def has_working_gpu(checks: Sequence[Check]) -> bool:
    """Return whether the smoke test has shown that the environment computes on a real GPU."""
    return any(check.device != "cpu" and check.status == "passed" for check in checks)


def keep_command(argument: str, command: str, *, writes: bool) -> None:
    """Put the command into a recipe that nobody has edited, or else show the line to add."""
    cell = load_cells(argument)[0]
    public = mask_command(command, cell.recipe.not_secret or ())
    if cell.recipe.rehearse == (public,) or not cell.recipe.project:
        return
    file = RecipeFile.read(cell.file)
    if writes and file.is_unedited():
        file.with_list("rehearse", [public], "the command after `--`").save()
        note(f"{cell.file} now keeps this command under `rehearse`")
    else:
        note(f"to keep this command, write this in {cell.file}: rehearse: {scalar(public)}")
