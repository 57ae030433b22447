"""The command `envbuild why`."""

from typing import TYPE_CHECKING, Annotated

import typer

from envbuild.cli import options

if TYPE_CHECKING:
    from envbuild.pipeline.commands.why import Explanation


def command(
    recipe: options.Recipe,
    package: Annotated[str, typer.Argument(help="The name of a package in its lock.")],
    offline: options.Offline = False,
    files: options.Files = None,
    json: options.Json = False,
) -> None:
    """Show what needs a package, up to the recipe's lines."""
    from envbuild.cli.requests import require_linux

    require_linux()
    from envbuild.cli.output import print_json, say
    from envbuild.pipeline.commands.why import explain

    explanation = explain(recipe, package, offline=offline, files=files or ())
    if json:
        print_json(explanation)
        return
    name = explanation.package
    say(f"{name} {explanation.packages[name].version}", "bold")
    for bound in explanation.packages[name].bounds:
        say(f"  envbuild holds it to {bound}")
    for line in _reasons(explanation, name, {name}):
        say(line)


def _reasons(explanation: "Explanation", name: str, shown: set[str]) -> list[str]:
    """Return the indented lines for a package. Those of one in `shown` are not repeated."""
    package = explanation.packages[name]
    lines = list(package.asked)
    if lines and name != explanation.package:  # the way up has reached the recipe
        return [f"  {line}" for line in lines]
    # All of them count as shown at once, so that each is explained at the shallowest place.
    new = package.needed_by.keys() - shown
    shown |= new
    for dependent, requirement in package.needed_by.items():
        lines.append(f"{dependent} {explanation.packages[dependent].version} needs {requirement}")
        if dependent in new:
            lines += _reasons(explanation, dependent, shown)
    return [f"  {line}" for line in lines]
