"""The command `envbuild cache`."""

from typing import Annotated, Literal

import typer

from envbuild.cli import options


def command(
    action: Annotated[
        Literal["show", "prune", "verify"], typer.Argument(help="One of show, prune and verify.")
    ] = "show",
    older_than: Annotated[
        float, typer.Option(metavar="DAYS", min=0, help="Prune entries unused for this long.")
    ] = 30,
    everything: Annotated[
        bool, typer.Option("--all", help="Prune every entry that is not in use.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Show, prune or verify the cache."""
    from envbuild.cli.requests import require_linux

    require_linux()
    if action == "verify":
        _verify(json)
        return
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.core.files import human_size
    from envbuild.store import upkeep
    from envbuild.store.cache import open_cache

    with open_cache() as cache:
        if action == "prune":
            usages = upkeep.prune(cache, 0 if everything else older_than)
        else:
            usages = upkeep.usage(cache)
    size = sum(usage.size for usage in usages)
    if json:
        print_json({"cache": cache.root, "size": size, "kinds": usages})
        return
    if usages:
        rows = [(usage.kind, str(usage.entries), human_size(usage.size)) for usage in usages]
        print_table(("kind", "entries", "size"), rows)
    preposition = "removed from" if action == "prune" else "in"
    say(f"{human_size(size)} {preposition} {cache.root}")


def _verify(json: bool) -> None:
    """Check every entry of the cache, and exit with 1 if any was damaged."""
    from envbuild.cli.output import print_json, say
    from envbuild.store import upkeep
    from envbuild.store.cache import open_cache

    with open_cache() as cache:
        damaged = upkeep.verify(cache)
    if json:
        print_json({"cache": cache.root, "damaged": damaged})
    elif damaged:
        for entry in damaged:
            say(f"damaged, and dropped: {entry}")
    else:
        say("no damage")
    raise typer.Exit(1 if damaged else 0)
