"""The command `envbuild export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli import options


class Format(StrEnum):
    """These are the values of --format."""

    CONDA_LOCK = "conda-lock"
    PYLOCK = "pylock"
    REQUIREMENTS = "requirements"


def command(
    recipe: options.Recipe,
    formats: Annotated[
        list[Format] | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="Write only conda-lock, pylock or requirements. Default: all.",
        ),
    ] = None,
    out: options.Out = Path("dist"),
    without: options.Without = None,
    locked: options.Locked = False,
    allow_ptx: options.AllowPtx = False,
    json: options.Json = False,
) -> None:
    """Write the lock as conda-lock.yml, pylock.toml and requirements.txt."""
    from envbuild.cli.requests import one_request, require_linux

    require_linux()
    from envbuild.cli.output import print_json, say
    from envbuild.pipeline.build import Options
    from envbuild.pipeline.commands.export import export_lock

    build_options = Options(out, packing=None, allow_ptx=allow_ptx)
    request = one_request(recipe, build_options, without, locked=locked)
    exported = export_lock(request, formats or ())
    if json:
        print_json(exported)
    else:
        say("\n".join(map(str, exported.files)))
