"""The command `envbuild lock`."""

from typing import Annotated

import typer

from envbuild.cli import options


def command(
    recipe: options.Recipe,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Ignore the last lock, and choose again.")
    ] = False,
    allow_ptx: options.AllowPtx = False,
    json: options.Json = False,
) -> None:
    """Pin every file of a recipe by its hash."""
    from envbuild.cli.requests import require_linux

    require_linux()
    from envbuild.cli.output import print_json, say
    from envbuild.core.files import human_size
    from envbuild.pipeline.commands.lock import lock_recipe

    summaries = lock_recipe(recipe, upgrade=upgrade, allow_ptx=allow_ptx)
    if json:
        print_json(summaries if len(summaries) > 1 else summaries[0])
        return
    for summary in summaries:
        say(f"{summary.lock}: {summary.packages} packages, {human_size(summary.size)}")
