"""The command `envbuild verify`."""

from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli.options import Json


def command(
    bundle: Annotated[
        Path, typer.Argument(help="A bundle or a delta: its tar, any volume, or its folder.")
    ],
    base: Annotated[
        Path | None, typer.Option(metavar="OLD", help="Also check that a delta applies to OLD.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every file of a bundle and its signature, and name the damaged files."""
    from envbuild.cli.output import print_findings, print_json, say
    from envbuild.core.files import human_size
    from envbuild.ship.bundle.verify import verify_bundle

    result = verify_bundle(bundle, base)
    if as_json:
        print_json({"status": "failed" if result.failed else "passed", **result.model_dump()})
    else:
        print_findings(result.findings)
        if not result.failed:
            amount = f"{result.files} files, {human_size(result.size)}"
            say(f"the {result.kind} {result.name} is whole: {amount}", "green")
            say(f"identity: {result.identity}")
            if result.signer:
                say(f"signed by {result.signer}")
    raise typer.Exit(1 if result.failed else 0)
