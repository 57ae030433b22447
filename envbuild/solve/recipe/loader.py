"""Find a recipe, follow `extends`, and spread its matrix into cells."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import reduce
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
class _File:
    path: Path
    size: int
    about: dict[str, Node]
    recipe: Recipe


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("recipes").glob("*.yaml"))}


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)


def _find(argument: str, folder: Path, asker: Path | None = None) -> Path | None:
    """A file wins over a shipped recipe of its name, and so does a folder that holds a recipe."""
    path = folder / os.path.expanduser(argument)
    nearby = [path, *(path / name for name in FOLDER_FILES)]
    suffixed = [Path(f"{path}{suffix}") for suffix in (".yaml", ".yml")]
    named = shipped_recipes().get(argument.lower().replace("_", "-").removesuffix(".yaml"))
    found = (one for one in (*nearby, named, *suffixed) if one and _is_file(one))
    files = list(found) if argument else []
    others = (one for one in files if not (asker and one.samefile(asker)))
    return next(others, files[0] if files else None)


def lacks_recipe(argument: str) -> bool:
    """Whether it names a folder, and no recipe."""
    path = os.path.expanduser(argument)
    is_bare = not any(os.path.lexists(os.path.join(path, name)) for name in FOLDER_FILES)
    return os.path.isdir(path) and is_bare and _find(argument, Path()) is None


def _not_found(argument: str, folder: Path, where: Location | None) -> InputError:
    if argument and os.path.isdir(folder / argument):
        cause = f"the folder {shown(argument)} has no {FOLDER_FILES[0]}"
        return InputError(cause, "`envbuild init` writes one from what a folder holds.", where)
    near = suggest(argument, shipped_recipes())
    fix = (f"Did you mean {near}? " if near else "") + "`envbuild list` shows the shipped recipes."
    return InputError(f"{shown(argument)} is neither a file nor a shipped recipe", fix, where)


def _read(path: Path) -> _File:
    tree, size = read_document(path)
    if not isinstance(tree, Fields) or not tree:
        cause = "a recipe is `key: value` lines" if tree else "the recipe is empty"
        spaced = isinstance(tree, Text) and missing_space(tree)
        raise InputError(cause, spaced or "Start with `gpus: RTX 4090` or `cuda: cpu`.", tree.where)
    # Before the keys are judged: a later format may have others.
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
    said = {key: node for key, node in fields.items() if key not in FILE_KEYS}
    recipe = read_recipe(said | packages)
    return _File(path, max(size, recipe.size), about, recipe)


def _chain(path: Path) -> list[_File]:
    """The file, then the one that it extends, and so on."""
    chain = [_read(path)]
    while node := chain[-1].about.get("extends"):
        name, child = origins.path(node), chain[-1].path
        if not (parent := _find(name, child.parent, child)):
            raise _not_found(name, child.parent, node.where)
        if any(parent.samefile(file.path) for file in chain):
            circle = " extends ".join(one.name for one in (*(file.path for file in chain), parent))
            raise InputError(f"a recipe extends itself: {circle}", "Break the circle.", node.where)
        if len(chain) == MAX_FILES:
            cause = f"`extends` goes through more than {MAX_FILES} files"
            raise InputError(cause, "Merge some of them.", node.where)
        chain.append(_read(parent))
    return chain


def name_from(text: str) -> str:
    """The nearest valid name. Text with letters of other scripts keeps a hash of itself."""
    name = text.lower()
    if not _NAME.fullmatch(name):
        name = re.sub(r"[^a-z0-9]+", "-", name).strip("-")
    if name and text.isascii() and len(name) <= MAX_NAME:
        return name
    digest = hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
    return f"{name[: MAX_NAME - 9].rstrip('._-') or 'env'}-{digest}"


def _name(top: _File, file: Path) -> str:
    if "name" not in top.about:
        return name_from(file.parent.name if file.name in FOLDER_FILES else file.stem)
    given = values.word(top.about["name"])
    if name_from(given) != given.lower():
        cause = f"{shown(given)} cannot name a file and an image"
        raise InputError(cause, f"Write `name: {name_from(given)}`.", given.where)
    return given.lower()


def _matrix(chain: list[_File]) -> list[tuple[Setting, ...]]:
    """The nearest file's matrix, less what the files that extend it have fixed."""
    fixed: set[str] = set()
    for file in chain:
        if node := file.about.get("matrix"):
            cells = read_matrix(node, sum(file.size for file in chain))
            kept = [tuple(one for one in cell if not fixed & one.subjects) for cell in cells]
            labels = [tuple(one.label for one in cell) for cell in kept]
            if len(set(labels)) < len(labels) and kept == cells:
                twice = "-".join(next(one for one in labels if labels.count(one) > 1))
                cause = f"two cells of the matrix would both be named {shown(twice)}"
                raise InputError(cause, "Remove one, or give it a recipe of its own.", node.where)
            return list(dict(zip(labels, kept, strict=True)).values()) or [()]
        fixed |= {*file.recipe.places, *file.recipe.dependencies}
    return [()]


def load_cells(argument: str) -> tuple[Cell, ...]:
    """`argument` is a name, a file or a folder; `ARGUMENT@CELL` picks one cell of a matrix."""
    path, picked = _find(argument, Path()), None
    if path is None and "@" in argument:
        argument, _, picked = argument.rpartition("@")
        path = _find(argument, Path())
    if path is None:
        raise _not_found(argument, Path(), None)
    chain = _chain(path)
    file = path.parent.resolve() / path.name
    name = _name(chain[0], file)
    whole = reduce(lambda parent, child: child.recipe.over(parent), chain[::-1], Recipe())
    notes = [chain[0].about.get(key, Text()) for key in ("description", "proven")]
    cells = {}
    for settings in _matrix(chain):
        label = name_from("-".join(setting.label for setting in settings)) if settings else None
        recipe = read_recipe({setting.key: setting.value for setting in settings}).over(whole)
        full = name_from(f"{name}-{label}") if label else name
        cells[label] = Cell(full, file, recipe, label, *map(values.prose, notes))
    if picked is None:
        return tuple(cells.values())
    if picked not in cells:
        labels = ", ".join(filter(None, cells))
        fix = f"Its cells are {labels}." if labels else "It has no matrix."
        raise InputError(f"{name} has no cell {shown(picked)}", fix, Location(str(path)))
    return (cells[picked],)
