"""The command `envbuild make`."""

from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli import options


def command(
    recipes: Annotated[
        list[str],
        typer.Argument(
            help="A repository's folder, a recipe file, or a shipped name. "
            "A command after `--` is rehearsed."
        ),
    ],
    gpus: options.Targets = None,
    driver: options.Driver = None,
    port: Annotated[
        bool, typer.Option("--port", help="Edit the project's code for the locked versions.")
    ] = False,
    data: options.Data = None,
    time_limit: options.TimeLimit = None,
    out: options.Out = Path("dist"),
    engine: options.Engine = None,
    without: options.Without = None,
    sources: options.Sources = None,
    locked: options.Locked = False,
    offline: options.Offline = False,
    files: options.Files = None,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Fail if the smoke test sees no GPU.")
    ] = False,
    allow_ptx: options.AllowPtx = False,
    dockerfile: Annotated[
        bool, typer.Option("--dockerfile", help="Build the image from its Dockerfile.")
    ] = False,
    no_bundle: Annotated[bool, typer.Option("--no-bundle", help="Write no bundle.")] = False,
    no_image: Annotated[
        bool, typer.Option("--no-image", help="Load no image into Docker, and test the bundle.")
    ] = False,
    split: options.Split = None,
    since: options.Since = None,
    wheels_only: options.WheelsOnly = False,
    compiled_only: options.CompiledOnly = False,
    with_sources: options.WithSources = False,
    sign: options.Sign = None,
    push_wheels: Annotated[
        str | None,
        typer.Option(
            metavar="STORE",
            help="Put the compiled wheels into a store: a folder, or oci://REGISTRY/NAME.",
        ),
    ] = None,
    rebuild_check: Annotated[
        bool,
        typer.Option("--rebuild-check", help="Build twice, and fail if any file differs."),
    ] = False,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Build each recipe as a Slurm job.")
    ] = False,
    partition: Annotated[
        str | None, typer.Option(metavar="NAME", help="The partition for --slurm.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List every check, warning and note.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Build an environment as an image and an offline bundle, and test it."""
    from envbuild.cli.requests import make_requests, packing_of, require_linux

    require_linux()
    from envbuild.cli.rehearsing import split_command, with_rehearsal
    from envbuild.cli.reports import show_results
    from envbuild.core.errors import InputError
    from envbuild.pipeline.auto_init import ensure_recipe
    from envbuild.pipeline.build import Options
    from envbuild.pipeline.commands.make import make_each
    from envbuild.run.folders import data_folders
    from envbuild.store.signatures import load_key

    recipes, rehearsed = split_command(recipes)
    folders = data_folders(data or ())
    if slurm and (rehearsed or folders or time_limit):
        fix = "Put the command under `rehearse` in the recipe, and the data inside the project."
        raise InputError("--slurm takes no command, --data or --time-limit", fix)
    packing = packing_of(split, since, wheels_only, compiled_only, with_sources)
    build_options = Options(
        out=out,
        packing=None if no_bundle else packing,
        engine=engine,
        dockerfile=dockerfile,
        require_gpu=require_gpu,
        allow_ptx=allow_ptx,
        rebuild_check=rebuild_check,
        image=not no_image,
        sign_key=load_key(sign) if sign else None,
        push_wheels=push_wheels,
    )
    for argument in recipes:
        ensure_recipe(argument, gpus or (), driver, writes=not locked, offline=offline)
        if rehearsed:
            from envbuild.pipeline.kept_command import keep_command

            keep_command(argument, rehearsed, writes=not locked)
    requests = make_requests(
        recipes,
        build_options,
        without,
        sources,
        locked=locked,
        offline=offline,
        files=files,
        port=port,
    )
    requests = with_rehearsal(requests, rehearsed, folders, time_limit)
    if slurm:
        from envbuild.pipeline.commands.slurm import make_on_slurm

        results = make_on_slurm(requests, partition=partition)
    else:
        results = make_each(requests)
    show_results(requests, results, json=json, verbose=verbose)
