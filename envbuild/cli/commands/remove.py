"""The command `envbuild remove`."""

from typing import Annotated

import typer

from envbuild.cli import options
from envbuild.cli.commands.lock import show_locks


def command(
    recipe: options.Recipe,
    packages: Annotated[list[str], typer.Argument(help="Their names.")],
    offline: options.Offline = False,
    files: options.Wheels = None,
    allow_ptx: options.AllowPtx = False,
    json: options.Json = False,
) -> None:
    """Take packages out of a recipe and its lock."""
    from envbuild.cli.requests import require_linux

    require_linux()
    from envbuild.pipeline.commands.edit import remove_packages
    from envbuild.pipeline.commands.lock import LockOptions

    choices = LockOptions(allow_ptx, offline, files or ())
    show_locks(remove_packages(recipe, packages, choices), json=json)
