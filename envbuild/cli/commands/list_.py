"""The command `envbuild list`."""

import textwrap
from typing import Annotated

import typer

from envbuild.cli.options import Json

_WIDTH = 100


def _show_recipes(json: bool) -> None:
    """Show the shipped recipes, with footnotes that say how far each is tested."""
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.solve.plan.locks import list_shipped

    recipes = list_shipped()
    if json:
        print_json({"recipes": recipes})
        return
    # The sentences are too long for a column, and most recipes share theirs.
    footnotes: dict[str, str] = {}
    rows = []
    for recipe in recipes:
        mark = footnotes.setdefault(recipe.proven, f"[{len(footnotes) + 1}]")
        rows.append((recipe.name, recipe.python, recipe.cuda, recipe.torch, recipe.lock, mark))
    print_table(("recipe", "python", "cuda", "torch", "locked", "tested"), rows)
    say("")
    for text, mark in footnotes.items():
        say(textwrap.fill(f"{mark} {text}", _WIDTH, subsequent_indent="    "))


def _show_packages(json: bool) -> None:
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.knowledge.catalog.listing import list_libraries

    libraries = list_libraries()
    if json:
        print_json({"packages": libraries})
        return
    rows = [(library.name, library.origin, library.tested) for library in libraries]
    print_table(("package", "from", "tested"), rows)
    say("\nNone of these tests ran on a GPU. The smoke test on your cluster does.")


def command(
    packages: Annotated[
        bool, typer.Option("--packages", help="Show the libraries that install by name.")
    ] = False,
    json: Json = False,
) -> None:
    """Show the shipped recipes or the known libraries, and how far each is tested."""
    if packages:
        _show_packages(json)
    else:
        _show_recipes(json)
