"""The command `envbuild download`."""

from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli import options


def command(
    recipes: Annotated[
        list[str], typer.Argument(help="A recipe file, its folder, or a shipped name.")
    ],
    without: options.Without = None,
    sources: options.Sources = None,
    locked: options.Locked = False,
    offline: options.Offline = False,
    files: options.Files = None,
    allow_ptx: options.AllowPtx = False,
    json: options.Json = False,
) -> None:
    """Fill the cache for a later `make --offline`, and compile nothing."""
    from envbuild.cli.requests import make_requests, require_linux

    require_linux()
    from envbuild.cli.output import counted, print_json, say
    from envbuild.core.files import human_size
    from envbuild.pipeline.build import Options
    from envbuild.pipeline.commands.download import download_recipe

    # Nothing is written or run, so it needs neither an output folder nor Docker.
    build_options = Options(Path("dist"), packing=None, engine="host", allow_ptx=allow_ptx)
    requests = make_requests(
        recipes, build_options, without, sources, locked=locked, offline=offline, files=files
    )
    summaries = [download_recipe(request) for request in requests]
    if json:
        print_json(summaries if len(summaries) > 1 else summaries[0])
        return
    for summary in summaries:
        held = f"{counted(summary.files, 'file')} in the cache, {human_size(summary.size)}"
        say(f"{summary.name}: {held}, of which {human_size(summary.added)} are new")
