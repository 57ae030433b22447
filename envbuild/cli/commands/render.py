"""The command `envbuild render`."""

from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli import options


def command(
    recipe: options.Recipe,
    out: options.Out = Path("dist"),
    engine: options.Engine = None,
    without: options.Without = None,
    sources: options.Sources = None,
    locked: options.Locked = False,
    offline: options.Offline = False,
    allow_ptx: options.AllowPtx = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that you edited.")] = False,
    json: options.Json = False,
) -> None:
    """Write a Dockerfile, and files for Slurm, Kubernetes, CI and VS Code."""
    from envbuild.cli.requests import one_request, require_linux

    require_linux()
    from envbuild.cli.output import print_json, say
    from envbuild.pipeline.build import Options
    from envbuild.pipeline.commands.render import render_recipe

    build_options = Options(out, packing=None, engine=engine, allow_ptx=allow_ptx)
    request = one_request(recipe, build_options, without, sources, locked=locked, offline=offline)
    files = render_recipe(request, force=force)
    if json:
        print_json({"name": request.name, "files": files})
    else:
        say("\n".join(map(str, files)))
