import textwrap
from typing import Annotated

import typer

from envbuild.cli.options import Json

_WIDTH = 100


def _show_recipes(json: bool) -> None:
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.solve.plan.locks import list_shipped

    recipes = list_shipped()
    if json:
        print_json({"recipes": recipes})
        return
    # The sentences are too long for a column, and most recipes share theirs.
    notes = {text: f"[{n}]" for n, text in enumerate(dict.fromkeys(r.proven for r in recipes), 1)}
    rows = ((r.name, r.python, r.cuda, r.torch, r.lock, notes[r.proven]) for r in recipes)
    print_table(("recipe", "python", "cuda", "torch", "locked", "tested"), rows)
    say("")
    for text, mark in notes.items():
        say(textwrap.fill(f"{mark} {text}", _WIDTH, subsequent_indent="    "))


def _show_packages(json: bool) -> None:
    from envbuild.cli.output import print_json, print_table, say
    from envbuild.knowledge.catalog.listing import list_libraries

    libraries = list_libraries()
    if json:
        print_json({"packages": libraries})
        return
    print_table(("package", "from", "tested"), ((p.name, p.origin, p.tested) for p in libraries))
    say("\nNone of these tests ran on a GPU. The smoke test on your cluster does.")


def command(
    packages: Annotated[
        bool, typer.Option("--packages", help="Show the libraries that install by name.")
    ] = False,
    json: Json = False,
) -> None:
    """Show the shipped recipes or the known libraries, and how far each is tested."""
    (_show_packages if packages else _show_recipes)(json)
