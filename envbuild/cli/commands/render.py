from pathlib import Path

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
    json: options.Json = False,
) -> None:
    """Write a Dockerfile with its layers, an sbatch script, a Job and a CI matrix."""
    from envbuild.cli.requests import one_request, require_linux

    require_linux()
    from envbuild.cli.output import print_json, say
    from envbuild.pipeline.rendering import render_recipe

    request = one_request(
        recipe,
        out,
        without,
        sources,
        engine=engine,
        locked=locked,
        offline=offline,
        allow_ptx=allow_ptx,
        bundle=False,
    )
    files = render_recipe(request)
    if json:
        print_json({"name": request.name, "files": files})
    else:
        say("\n".join(map(str, files)))
