"""Load the rows of the shipped tables and of the user's own."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import ConfigDict, ValidationError

from envbuild.core.document import Fields, Items, Node, Text, read_document, shown, suggest
from envbuild.core.errors import InputError, Location
from envbuild.core.report import Record
from envbuild.core.resources import PACKAGE

FORMAT = "1"
DATA = PACKAGE / "knowledge/compat/data"
_SHIPPED = {
    "architectures": ("cuda.yaml",),
    "bounds": (),
    "cuda": ("cuda.yaml",),
    "gpus": ("gpus.yaml",),
    "packages": (),
    "torch": (
        "torch-pypi.yaml",
        "torch-pypi-arm.yaml",
        "torch-conda-forge.yaml",
        "torch-index.yaml",
    ),
}


class Row(Record):
    """One row of a table. `section` is the table's key in the YAML file."""

    model_config = ConfigDict(extra="forbid")
    section: ClassVar[str]


RowType = TypeVar("RowType", bound=Row)


def own_files(variable: str = "ENVBUILD_TABLES", default_name: str = "tables.yaml") -> list[Path]:
    """List the files that `variable` names, or else the default file in ~/.config/envbuild."""
    if (listed := os.environ.get(variable)) is not None:
        return [Path(name) for name in listed.split(os.pathsep) if name]
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    default = Path(settings, "envbuild", default_name)
    return [default] if os.path.exists(default) else []


@cache
def _sections(path: Path) -> dict[str, Items]:
    """Read a file of tables, and return each section's rows, not yet validated."""
    tree, _ = read_document(path)
    names = f"The sections are {', '.join(_SHIPPED)}; each is a list of rows."
    if tree == "":
        return {}
    if not isinstance(tree, Fields):
        raise InputError("a table is a mapping of sections", names, tree.where)
    sections: dict[str, Items] = {}
    for key, value in tree.items():
        if key == "format":
            if value != FORMAT:
                cause = f"this envbuild reads tables of format {FORMAT} only"
                raise InputError(cause, "Upgrade envbuild.", key.where)
        elif key in _SHIPPED and (isinstance(value, Items) or value == ""):
            sections[key] = value if isinstance(value, Items) else Items()
        else:
            raise InputError(f"{shown(key)} is not a section with rows", names, key.where)
    return sections


def _place(node: Node, path: Sequence[int | str]) -> Location:
    """Follow a validation error's path into the YAML tree, as far as it exists."""
    for step in path:
        if isinstance(node, Fields):
            node = node.get(Text(step), node)
        elif isinstance(node, Items) and isinstance(step, int):
            node = node[step]
    return node.where


def parse_row(kind: type[RowType], node: Node, context: object = None) -> RowType:
    """Validate one row, or raise an error that names its line and its column."""
    try:
        return kind.model_validate(node, context=context)
    except ValidationError as error:
        # An unknown column comes first: a misspelt one also makes the right one seem missing.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    column = ".".join(map(str, problem["loc"])) or "the row"
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_pattern_mismatch":
        cause = f"{shown(problem['input'])} is not written as the shipped rows write it"
    columns = [field.alias or name for name, field in kind.model_fields.items()]
    fix = f"The columns of `{kind.section}` are {', '.join(columns)}."
    if problem["type"] == "extra_forbidden" and (near := suggest(column, columns)):
        fix = f"Did you mean `{near}`?"
    raise InputError(f"{column}: {cause}", fix, _place(node, problem["loc"]))


def own_rows(kind: type[RowType]) -> tuple[RowType, ...]:
    """Return the rows of the user's own tables."""
    return rows_in(kind, own_files())


def rows_in(kind: type[RowType], files: Sequence[Path]) -> tuple[RowType, ...]:
    """Return the rows of one table from each of the files, in order."""
    parsed = []
    for file in files:
        for node in _sections(file).get(kind.section, ()):
            parsed.append(parse_row(kind, node))
    return tuple(parsed)


def rows(kind: type[RowType]) -> tuple[RowType, ...]:
    """Return a whole table, with the user's rows first so that they win. Callers cache it."""
    return own_rows(kind) + rows_in(kind, [DATA / name for name in _SHIPPED[kind.section]])
