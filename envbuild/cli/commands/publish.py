"""The command `envbuild publish`."""

import os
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
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A recipe, a checkout, or a bundle.")
    ],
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
    join: Annotated[
        bool, typer.Option("--join", help="Keep the tag's image for the other platform.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Send a tested image to a registry, or write it as a tar, a SIF or a squashfs."""
    from envbuild.cli.output import print_json, say
    from envbuild.cli.requests import one_request, require_linux
    from envbuild.core.errors import InputError
    from envbuild.core.files import human_size

    require_linux()
    from envbuild.pipeline.build import Options
    from envbuild.pipeline.commands.publish import publish, publish_bundle
    from envbuild.pipeline.find_built import on_disk
    from envbuild.pipeline.steps.smoke import BundleUnderTest

    build_options = Options(out, engine=engine, require_gpu=require_gpu, allow_ptx=allow_ptx)
    named = on_disk(Path(os.path.expanduser(recipe)))
    if isinstance(named, BundleUnderTest) and _looks_like_bundle(named.path):
        if without or sources:
            cause = "--without and --source change a build, and a bundle is built already"
            raise InputError(cause, "Drop them, or name the recipe.")
        published = publish_bundle(named.path, destination, build_options, force=force, join=join)
    else:
        request = one_request(
            recipe, build_options, without, sources, locked=locked, offline=offline, files=files
        )
        published = publish(request, destination, force=force, join=join)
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
    if published.sbom:
        say(f"SBOM: {published.sbom}")
    say(f"report: {published.report}")


def _looks_like_bundle(path: Path) -> bool:
    """Return whether a path is named as bundles are. Any other file may be a recipe."""
    from envbuild.ship.bundle.volumes import whole_of

    return path.is_dir() or whole_of(path).suffix == ".tar"
