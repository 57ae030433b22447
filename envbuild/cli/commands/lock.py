"""The command `envbuild lock`, and what `add` and `remove` share with it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from envbuild.cli import options

if TYPE_CHECKING:
    from envbuild.pipeline.commands.lock import LockSummary


def command(
    recipe: options.Recipe,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Ignore the last lock, and choose again.")
    ] = False,
    packages: Annotated[
        list[str] | None,
        typer.Option(
            "--upgrade-package", "-P", metavar="NAME", help="Take the newest release of only this."
        ),
    ] = None,
    offline: options.Offline = False,
    files: options.Wheels = None,
    allow_ptx: options.AllowPtx = False,
    json: options.Json = False,
) -> None:
    """Pin every file of a recipe by its hash."""
    from envbuild.cli.requests import require_linux

    require_linux()
    from envbuild.pipeline.commands.lock import LockOptions, lock_recipe

    choices = LockOptions(allow_ptx, offline, files or ())
    show_locks(lock_recipe(recipe, choices, upgrade=upgrade, packages=packages or ()), json=json)


def show_locks(summaries: Sequence["LockSummary"], *, json: bool) -> None:
    """Print each lock's place and size."""
    from envbuild.cli.output import print_json, say
    from envbuild.core.files import human_size

    if json:
        print_json(summaries if len(summaries) > 1 else summaries[0])
        return
    for summary in summaries:
        say(f"{summary.lock}: {summary.packages} packages, {human_size(summary.size)}")
