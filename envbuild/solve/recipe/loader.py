"""Find a recipe, follow `extends`, and spread its matrix into cells."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.document import (
    Fields,
    Node,
    Text,
    missing_space,
    read_document,
    shown,
    suggest,
)
from envbuild.core.errors import InputError, Location
from envbuild.core.resources import shipped
from envbuild.solve.recipe import origins, values
from envbuild.solve.recipe.matrix import Setting, read_matrix
from envbuild.solve.recipe.model import ALIASES, KEYS, Recipe, is_package_key, read_recipe

FORMAT = "1"
MAX_FILES = 8
MAX_NAME = 100
FOLDER_FILES = ("envbuild.yaml", "envbuild.yml")
# These keys are about the file, and not about the environment.
FILE_KEYS = ("name", "description", "proven", "extends", "matrix", "format")
# What Docker takes as a repository's name; it is also safe as a file's.
_NAME = re.compile(r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*")


@dataclass(frozen=True)
class Cell:
    """One environment: a whole recipe, or one cell of its matrix."""

    name: str
    file: Path
    recipe: Recipe
    label: str | None = None
    description: str = ""
    proven: str = ""


@dataclass(frozen=True)
class _LoadedFile:
    """One file of a recipe, before `extends` and `matrix` are applied."""

    path: Path
    # How many values it holds, for the limit on a matrix's size.
    size: int
    # Its values for FILE_KEYS.
    about: dict[str, Node]
    recipe: Recipe


def shipped_recipes() -> dict[str, Path]:
    """Return the files of the recipes that come with envbuild, by name."""
    return {path.stem: path for path in sorted(shipped("recipes").glob("*.yaml"))}


def _find(argument: str, folder: Path, child: Path | None = None) -> Path | None:
    """Find the recipe that a name or a path from `folder` means.

    A file, or a folder that holds a recipe, wins over a shipped recipe of the same name. `child`,
    the file whose `extends` this is, comes last, so it can extend the recipe that it is named for.
    """
    if not argument:
        return None
    path = folder / os.path.expanduser(argument)
    candidates = [path, *(path / name for name in FOLDER_FILES)]
    shipped_name = argument.lower().replace("_", "-").removesuffix(".yaml")
    if shipped_file := shipped_recipes().get(shipped_name):
        candidates.append(shipped_file)
    candidates += [Path(f"{path}.yaml"), Path(f"{path}.yml")]
    # Unlike Path.is_file, this raises no error for a name that is too long.
    files = [candidate for candidate in candidates if os.path.isfile(candidate)]
    for file in files:
        if not (child and file.samefile(child)):
            return file
    return files[0] if files else None


def lacks_recipe(argument: str) -> bool:
    """Return whether the argument names a folder, and no recipe."""
    path = os.path.expanduser(argument)
    is_bare = not any(os.path.lexists(os.path.join(path, name)) for name in FOLDER_FILES)
    return os.path.isdir(path) and is_bare and _find(argument, Path()) is None


def _not_found(argument: str, folder: Path, where: Location | None) -> InputError:
    if argument and os.path.isdir(folder / argument):
        cause = f"the folder {shown(argument)} has no {FOLDER_FILES[0]}"
        return InputError(cause, "`envbuild init` writes one from what a folder holds.", where)
    fix = "`envbuild list` shows the shipped recipes."
    if similar := suggest(argument, shipped_recipes()):
        fix = f"Did you mean {similar}? {fix}"
    return InputError(f"{shown(argument)} is neither a file nor a shipped recipe", fix, where)


def _read(path: Path) -> _LoadedFile:
    """Read one file, without following its `extends`."""
    tree, size = read_document(path)
    if not isinstance(tree, Fields) or not tree:
        cause = "a recipe is `key: value` lines" if tree else "the recipe is empty"
        fix = "Start with `gpus: RTX 4090` or `cuda: cpu`."
        if isinstance(tree, Text):
            fix = missing_space(tree) or fix
        raise InputError(cause, fix, tree.where)
    # Check the format before the keys, because a later format may have other keys.
    for key, node in tree.items():
        if values.key_name(key) == "format" and node not in ("", FORMAT, f"{FORMAT}.0"):
            cause = f"this envbuild reads recipes of format {FORMAT} only"
            raise InputError(cause, "Upgrade envbuild.", node.where)
    if "dependencies" in tree:
        cause = "this looks like a conda environment, not a recipe"
        raise InputError(cause, "`envbuild init` writes a recipe from it.", tree.where)
    packages = {key: value for key, value in tree.items() if is_package_key(key)}
    others = Fields({key: value for key, value in tree.items() if key not in packages})
    fields = values.keyed(others, (*KEYS, *FILE_KEYS), ALIASES)
    about = {str(key): node for key, node in fields.items() if key in FILE_KEYS and node != ""}
    settings = {key: node for key, node in fields.items() if key not in FILE_KEYS}
    recipe = read_recipe(settings | packages)
    return _LoadedFile(path, max(size, recipe.size), about, recipe)


def _read_chain(path: Path) -> list[_LoadedFile]:
    """Read the file, then the one that it extends, and so on."""
    chain = [_read(path)]
    while node := chain[-1].about.get("extends"):
        name, child = origins.path(node), chain[-1].path
        parent = _find(name, child.parent, child)
        if not parent:
            raise _not_found(name, child.parent, node.where)
        if any(parent.samefile(file.path) for file in chain):
            names = [file.path.name for file in chain]
            circle = " extends ".join([*names, parent.name])
            raise InputError(f"a recipe extends itself: {circle}", "Break the circle.", node.where)
        if len(chain) == MAX_FILES:
            cause = f"`extends` goes through more than {MAX_FILES} files"
            raise InputError(cause, "Merge some of them.", node.where)
        chain.append(_read(parent))
    return chain


def name_from(text: str) -> str:
    """Turn any text into a valid name for an image and for files.

    Text that is too long, or is not ASCII, gets a hash of itself, so that names stay distinct.
    """
    name = text.lower()
    if not _NAME.fullmatch(name):
        name = re.sub(r"[^a-z0-9]+", "-", name).strip("-")
    if name and text.isascii() and len(name) <= MAX_NAME:
        return name
    digest = hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
    return f"{name[: MAX_NAME - 9].rstrip('._-') or 'env'}-{digest}"


def _name(top: _LoadedFile, file: Path) -> str:
    """Return the recipe's `name`, or else make one from the name of its file or folder."""
    if "name" not in top.about:
        return name_from(file.parent.name if file.name in FOLDER_FILES else file.stem)
    given = values.word(top.about["name"])
    if name_from(given) != given.lower():
        cause = f"{shown(given)} cannot name a file and an image"
        raise InputError(cause, f"Write `name: {name_from(given)}`.", given.where)
    return given.lower()


def _matrix(chain: list[_LoadedFile]) -> list[tuple[Setting, ...]]:
    """Return the cells of the nearest file that has a matrix, or else one empty cell."""
    overridden: set[str] = set()
    for file in chain:
        if node := file.about.get("matrix"):
            cells = read_matrix(node, sum(member.size for member in chain))
            return _without_overridden(cells, overridden, node.where) or [()]
        overridden |= {*file.recipe.places, *file.recipe.dependencies}
    return [()]


def _without_overridden(
    cells: list[tuple[Setting, ...]], overridden: set[str], where: Location
) -> list[tuple[Setting, ...]]:
    """Drop the settings that an extending file overrides, and merge cells that are then alike."""
    kept_cells, labels = [], []
    for cell in cells:
        kept = tuple(setting for setting in cell if overridden.isdisjoint(setting.subjects))
        kept_cells.append(kept)
        labels.append(tuple(setting.label for setting in kept))
    repeated = [label for label in labels if labels.count(label) > 1]
    if repeated and kept_cells == cells:
        cause = f"two cells of the matrix would both be named {shown('-'.join(repeated[0]))}"
        raise InputError(cause, "Remove one, or give it a recipe of its own.", where)
    return list(dict(zip(labels, kept_cells, strict=True)).values())


def _cells_of(path: Path, chain: list[_LoadedFile], name: str) -> dict[str | None, Cell]:
    """Return the recipe's cells by label. Without a matrix there is one, whose label is None."""
    merged = Recipe()
    for file in reversed(chain):
        merged = file.recipe.over(merged)
    about = chain[0].about
    cells = {}
    for settings in _matrix(chain):
        label = name_from("-".join(setting.label for setting in settings)) if settings else None
        cells[label] = Cell(
            name=name_from(f"{name}-{label}") if label else name,
            file=path,
            recipe=read_recipe({setting.key: setting.value for setting in settings}).over(merged),
            label=label,
            description=values.prose(about.get("description", Text())),
            proven=values.prose(about.get("proven", Text())),
        )
    return cells


def load_cells(argument: str) -> tuple[Cell, ...]:
    """Load the recipe that a name, a file or a folder means. `ARGUMENT@CELL` picks one cell."""
    path, picked = _find(argument, Path()), None
    if path is None and "@" in argument:
        argument, _, picked = argument.rpartition("@")
        path = _find(argument, Path())
    if path is None:
        raise _not_found(argument, Path(), None)
    chain = _read_chain(path)
    file = path.parent.resolve() / path.name
    name = _name(chain[0], file)
    cells = _cells_of(file, chain, name)
    if picked is None:
        return tuple(cells.values())
    if picked not in cells:
        labels = ", ".join(label for label in cells if label)
        fix = f"Its cells are {labels}." if labels else "It has no matrix."
        raise InputError(f"{name} has no cell {shown(picked)}", fix, Location(str(path)))
    return (cells[picked],)
