"""The command `envbuild init`."""

from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli.options import Driver, Json, Targets


def command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The repository.")] = Path(),
    gpus: Targets = None,
    driver: Driver = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="PATH",
            help="Take the packages from this lock, list, conda environment or venv.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing recipe.")] = False,
    json: Json = False,
) -> None:
    """Write DIR/envbuild.yaml from a repository's files, without running any of them."""
    from envbuild.cli.output import print_findings, print_json, say
    from envbuild.init.channel import ask_channel
    from envbuild.init.run import init

    written = init(
        folder, gpus=gpus or (), driver=driver, force=force, source=source, ask_channel=ask_channel
    )
    if json:
        print_json(written)
    else:
        print_findings(written.findings)
        say(f"wrote {written.summary}")
    raise typer.Exit(0 if written.ok else 1)
