"""The command `envbuild run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envbuild.cli import options

if TYPE_CHECKING:
    from envbuild.run.pip_layer import PipLayer


def command(
    recipe: Annotated[
        str, typer.Argument(help="A recipe file, its folder, a shipped name, or a bundle.")
    ],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Default: a shell.")
    ] = None,
    data: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Mount a folder, and check it first.")
    ] = None,
    variables: Annotated[
        list[str] | None,
        typer.Option("-e", "--env", metavar="NAME[=VALUE]", help="Set or pass on a variable."),
    ] = None,
    ports: Annotated[
        list[str] | None,
        typer.Option(
            "-p",
            "--publish",
            metavar="PORT",
            help="Reach a server from this machine. Also HOST_PORT:PORT, or 0.0.0.0:PORT for all.",
        ),
    ] = None,
    fake_gpu: Annotated[
        bool, typer.Option("--fake-gpu", help="Run code that needs CUDA on the CPU, unchanged.")
    ] = False,
    list_pip: Annotated[
        bool, typer.Option("--list-pip", help="List what you added with pip, and run nothing.")
    ] = False,
    drop_pip: Annotated[
        bool, typer.Option("--drop-pip", help="Remove what you added with pip, and run nothing.")
    ] = False,
    without: options.Without = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where `make` put the bundle. Default: dist.")
    ] = None,
    engine: options.Engine = None,
    json: options.Json = False,
) -> None:
    """Open a shell or run a command in a recipe's environment."""
    from envbuild.cli.requests import one_request, require_linux

    require_linux()
    from envbuild.cli.output import print_json
    from envbuild.core.errors import InputError
    from envbuild.pipeline.build import Options
    from envbuild.run import bundle_file
    from envbuild.run.command import Invocation, pip_layer, run_in
    from envbuild.run.folders import default_out, nearest_recipe
    from envbuild.store.cache import open_cache

    bundle = None
    if bundle_file.names_a_bundle(Path(recipe)):
        bundle_file.refuse_recipe_options(
            has_without=bool(without), has_out=bool(out), engine=engine
        )
        bundle = bundle_file.BundleFile.read(Path(recipe))
        name = bundle.manifest.name
    else:
        build_options = Options(out or default_out(Path("dist")), engine=engine)
        request = one_request(nearest_recipe(recipe), build_options, without)
        name = request.name
    if list_pip or drop_pip:
        if words:
            raise InputError("--list-pip and --drop-pip take no command", "Run it afterwards.")
        with open_cache() as cache:
            layer = bundle.pip_layer if bundle else pip_layer(request, cache)
        _show_layer(name, layer, drop=drop_pip, json=json)
        return
    asked = Invocation(words or (), data or (), variables or (), ports or (), fake_gpu)
    # Under --json, standard output holds nothing but the JSON.
    output = sys.stderr if json else sys.stdout
    if bundle:
        code = bundle_file.run_in_bundle(bundle, asked, output)
    else:
        code = run_in(request, asked, output)
    if json:
        marks = {"fake_gpu": True} if fake_gpu else {}
        print_json({"name": name, "exit_code": code, **marks})
    raise typer.Exit(code)


def _show_layer(name: str, layer: "PipLayer", *, drop: bool, json: bool) -> None:
    """Show what the user has added with pip, and remove it under --drop-pip."""
    from envbuild.cli.output import print_json, print_table, say

    packages = layer.packages()
    if drop:
        layer.drop()
    if json:
        print_json({"name": name, "folder": layer.folder, "packages": packages, "dropped": drop})
    elif packages:
        rows = [
            (package.name, package.version, package.hides or "", package.editable or "")
            for package in packages
        ]
        print_table(("package", "version", "locked version", "editable folder"), rows)
        say("These packages were removed." if drop else f"These packages are in {layer.folder}.")
    else:
        say(f"You have added nothing to {name} with pip.")
