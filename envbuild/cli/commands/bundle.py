"""The command `envbuild bundle`."""

from pathlib import Path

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
    split: options.Split = None,
    since: options.Since = None,
    wheels_only: options.WheelsOnly = False,
    compiled_only: options.CompiledOnly = False,
    with_sources: options.WithSources = False,
    sign: options.Sign = None,
    json: options.Json = False,
) -> None:
    """Write and audit the offline bundle, with no image and no smoke test."""
    from envbuild.cli.requests import one_request, packing_of, require_linux

    require_linux()
    from envbuild.cli.output import print_json, say
    from envbuild.core.files import human_size
    from envbuild.core.report import EXIT_CODES
    from envbuild.pipeline.build import Options
    from envbuild.pipeline.commands.bundle import bundle_alone
    from envbuild.store.signatures import load_key

    packing = packing_of(split, since, wheels_only, compiled_only, with_sources)
    key = load_key(sign) if sign else None
    build_options = Options(out, packing, engine, allow_ptx=allow_ptx, sign_key=key)
    request = one_request(recipe, build_options, without, sources, locked=locked, offline=offline)
    files, gaps = bundle_alone(request)
    if json:
        print_json({"name": request.name, "bundle": files, "gaps": gaps})
    else:
        say("\n".join(f"{file.path} ({human_size(file.size)})" for file in files))
    raise typer.Exit(EXIT_CODES["incomplete"] if gaps else 0)
