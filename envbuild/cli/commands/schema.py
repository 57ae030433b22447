"""The command `envbuild schema`."""

from pathlib import Path
from typing import Annotated

import typer

from envbuild.cli import options


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")] = Path(
        "envbuild.schema.json"
    ),
    json: options.Json = False,
) -> None:
    """Write a JSON schema, which lets an editor complete and check recipes."""
    from json import dumps

    from envbuild.cli.output import print_json, say
    from envbuild.core.errors import InputError, Location
    from envbuild.core.files import write_whole
    from envbuild.solve.recipe.schema import recipe_schema

    schema = recipe_schema()
    if file.exists() and not _is_earlier_schema(file, schema["title"]):
        raise InputError("this is not a schema to replace", "Name a new file.", Location(str(file)))
    write_whole(file, dumps(schema, indent=1) + "\n")
    if json:
        print_json({"file": file})
    else:
        say(f"Wrote {file}. To use it, add this line to a recipe in the same folder:")
        say(f"# yaml-language-server: $schema={file.name}")


def _is_earlier_schema(file: Path, title: str) -> bool:
    return file.is_file() and title.encode() in file.read_bytes()[:200]
