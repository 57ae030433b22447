"""envbuild publish"""

from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli.options import Json, Out, Recipe, Sources, Without

Destination = Annotated[
    str,
    typer.Argument(
        metavar="DEST",
        help="REGISTRY/NAME[:TAG], or a file: NAME.tar for docker load, NAME.sif or NAME.sqsh.",
    ),
]


def command(
    recipe: Recipe,
    destination: Destination,
    without: Without = None,
    source: Sources = None,
    out: Out = Path("dist"),
    as_json: Json = False,
) -> None:
    """Send a proven image to a registry, or write it as an archive, a SIF or a squashfs."""
    from envbuild.cli.output import print_json, say
    from envbuild.cli.requests import one_request, require_linux
    from envbuild.core.files import human_size

    require_linux()
    from envbuild.pipeline.publishing import publish

    published = publish(one_request(recipe, out, without, source), destination)
    if as_json:
        print_json(published)
        return
    amount = human_size(published.bytes_total)
    if published.kind == "registry":
        amount = f"sent {human_size(published.bytes_sent)} of {amount}"
    say(f"published {published.destination} ({amount})", "green")
    say(f"digest: {published.digest}")
    say(f"report: {published.report}")
