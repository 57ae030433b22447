"""The command `envbuild add`."""

from typing import Annotated

import typer

from envbuild.cli import options
from envbuild.cli.commands.lock import show_locks


def command(
    recipe: options.Recipe,
    packages: Annotated[
        list[str], typer.Argument(help='Such as einops, "timm<1", ./ops or git+https://...')
    ],
    conda: Annotated[bool, typer.Option("--conda", help="Take them from conda-forge.")] = False,
    apt: Annotated[bool, typer.Option("--apt", help="Take them from Debian.")] = False,
    offline: options.Offline = False,
    files: options.Wheels = None,
    allow_ptx: options.AllowPtx = False,
    json: options.Json = False,
) -> None:
    """Add packages to a recipe and to its lock."""
    from envbuild.cli.requests import require_linux

    require_linux()
    from envbuild.core.errors import InputError
    from envbuild.pipeline.commands.edit import Manager, add_packages
    from envbuild.pipeline.commands.lock import LockOptions

    if conda and apt:
        raise InputError("--conda and --apt are two places to take a package from", "Drop one.")
    manager: Manager = "pip"
    if conda or apt:
        manager = "conda" if conda else "apt"
    choices = LockOptions(allow_ptx, offline, files or ())
    show_locks(add_packages(recipe, packages, manager, choices), json=json)
