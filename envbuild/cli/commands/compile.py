"""The command `envbuild compile`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envbuild.cli import options

if TYPE_CHECKING:
    from envbuild.pipeline.request import Request


def command(
    recipe: options.Recipe,
    packages: Annotated[
        list[str] | None, typer.Argument(help="The packages to compile. Default: all.")
    ] = None,
    missing: Annotated[
        bool, typer.Option("--missing", help="Only list the missing wheels, a line for each job.")
    ] = False,
    engine: options.Engine = None,
    without: options.Without = None,
    sources: options.Sources = None,
    locked: options.Locked = False,
    offline: options.Offline = False,
    files: options.Files = None,
    allow_ptx: options.AllowPtx = False,
    push_wheels: Annotated[
        str | None,
        typer.Option(metavar="STORE", help="Put them into a folder, or oci://REGISTRY/NAME."),
    ] = None,
    sign: Annotated[
        Path | None, typer.Option(metavar="KEY", help="Sign the pushed wheels with this SSH key.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compile and audit wheels into the cache, and build nothing else."""
    from envbuild.cli.requests import one_request, require_linux

    require_linux()
    from packaging.utils import canonicalize_name

    from envbuild.core.errors import InputError
    from envbuild.pipeline.build import Options
    from envbuild.store.signatures import load_key

    if missing and (packages or push_wheels):
        raise InputError("--missing only lists wheels", "Drop it, or the packages and the store.")
    build_options = Options(
        Path("dist"),  # nothing is written there
        packing=None,
        engine=engine,
        allow_ptx=allow_ptx,
        sign_key=load_key(sign) if sign else None,
        push_wheels=push_wheels,
    )
    request = one_request(
        recipe, build_options, without, sources, locked=locked, offline=offline, files=files
    )
    if missing:
        _show_missing(request, json)
    else:
        _compile(request, [canonicalize_name(package) for package in packages or ()], json)


def _show_missing(request: "Request", json: bool) -> None:
    """List the wheels that are in neither the cache nor a store."""
    from envbuild.cli.output import print_json, say
    from envbuild.pipeline.commands.compile import independent_groups, missing_wheels
    from envbuild.pipeline.commands.make import open_build

    with open_build(request) as (build, _):
        wheels = missing_wheels(build)
    groups = independent_groups(wheels)
    if json:
        print_json({"name": request.name, "missing": wheels, "jobs": groups})
        return
    for group in groups:
        say(" ".join(group))


def _compile(request: "Request", packages: list[str], json: bool) -> None:
    """Compile the packages, and show where their wheels are."""
    from envbuild.cli.output import print_json, say
    from envbuild.pipeline.commands.compile import compile_wheels

    wheels = compile_wheels(request, packages)
    if json:
        print_json({"name": request.name, "wheels": wheels})
        return
    for wheel in wheels:
        say(str(wheel.path))
