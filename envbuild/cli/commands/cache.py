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
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.core.files import human_size
    from envbuild.store import upkeep
    from envbuild.store.cache import open_cache

    with open_cache() as cache:
        if action == "verify":
            damaged = upkeep.verify(cache)
            if json:
                print_json({"cache": cache.root, "damaged": damaged})
            else:
                say("\n".join(f"damaged, and dropped: {one}" for one in damaged) or "no damage")
            raise typer.Exit(int(bool(damaged)))
        days = 0 if everything else older_than
        kinds = upkeep.prune(cache, days) if action == "prune" else upkeep.usage(cache)
    size = sum(kind.size for kind in kinds)
    if json:
        print_json({"cache": cache.root, "size": size, "kinds": kinds})
        return
    if kinds:
        rows = ((one.kind, str(one.entries), human_size(one.size)) for one in kinds)
        print_table(("kind", "entries", "size"), rows)
    say(f"{human_size(size)} {'removed from' if action == 'prune' else 'in'} {cache.root}")
