"""The command `envbuild publish`."""

from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli import options

Destination = Annotated[
    str,
    typer.Argument(
        metavar="DEST",
        help="REGISTRY/NAME[:TAG], or a file: NAME.tar for docker load, NAME.sif or NAME.sqsh.",
    ),
]


def command(
    recipe: options.Recipe,
    destination: Destination,
    out: options.Out = Path("dist"),
    engine: options.Engine = None,
    without: options.Without = None,
    sources: options.Sources = None,
    locked: options.Locked = False,
    offline: options.Offline = False,
    files: options.Files = None,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Publish only what has passed on a GPU.")
    ] = False,
    allow_ptx: options.AllowPtx = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a file that `publish` did not write.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Send a tested image to a registry, or write it as a tar, a SIF or a squashfs."""
    from envbuild.cli.output import print_json, say
    from envbuild.cli.requests import one_request, require_linux
    from envbuild.core.files import human_size

    require_linux()
    from envbuild.pipeline.build import Options
    from envbuild.pipeline.commands.publish import publish

    build_options = Options(out, engine=engine, require_gpu=require_gpu, allow_ptx=allow_ptx)
    request = one_request(
        recipe, build_options, without, sources, locked=locked, offline=offline, files=files
    )
    published = publish(request, destination, force=force)
    if as_json:
        print_json(published)
        return
    amount = human_size(published.bytes_total)
    if published.kind == "registry":
        amount = f"sent {human_size(published.bytes_sent)} of {amount}"
    say(f"published {published.destination} ({amount})", "green")
    if published.gpu_checks == "skipped":
        say("GPU checks: skipped, so this image has never run on a GPU", "yellow")
    elif published.gpu_checks:
        say(f"GPU checks: {published.gpu_checks}")
    say(f"digest: {published.digest}")
    say(f"report: {published.report}")
