"""Read a recipe's `matrix`: every combination of its lists, or a list of the combinations."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from envbuild.core.document import Fields, Items, Node, Text
from envbuild.core.errors import InputError
from envbuild.knowledge.compat.builds import CPU
from envbuild.solve.recipe import values
from envbuild.solve.recipe.model import Recipe, read_recipe

MAX_CELLS = 256
# Each cell is a whole recipe, so the two sizes multiply.
MAX_CELL_VALUES = 200_000
_EXAMPLE = "cuda: [cpu, 12.1]"
_SIGNS = {">=": "-ge-", "<=": "-le-", "!=": "-ne-", ">": "-gt-", "<": "-lt-"}


@dataclass(frozen=True)
class Setting:
    """One value that a matrix gives to one key. A cell is a tuple of settings."""

    key: Text
    value: Node
    # Its part of the cell's name, such as cu118.
    label: str
    # The keys and packages that it sets.
    subjects: frozenset[str]
    # Equal for two spellings of one value.
    meaning: str


def _texts(node: Node) -> Iterator[str]:
    """Yield the keys and values within a node, as material for a label."""
    if isinstance(node, Text):
        # Keep only the last part of an address: it may hold credentials, and a label names files.
        yield re.sub(r"[?#].*", "", node).rpartition("/")[2]
    elif isinstance(node, Fields):
        for key, value in node.items():
            yield key
            yield from _texts(value)
    else:
        for item in node:
            yield from _texts(item)


def _label(key: Text, value: Node, recipe: Recipe) -> str:
    """Name a setting the way that the shipped recipes are named: cu118, pt231, py311."""
    if recipe.torch:
        parts = ["pt" + re.sub(r"\D", "", recipe.torch), recipe.cuda or ""]
    elif recipe.python:
        parts = [f"py{recipe.python}"]
    elif recipe.cuda:
        parts = [recipe.cuda]
    elif recipe.gpus:
        parts = [gpu.name.replace(" ", "") for gpu in recipe.gpus]
    else:
        parts = [key, *_texts(value)]
    if recipe.cuda != CPU:
        parts = [f"cu{part}" if part == recipe.cuda else part for part in parts]
    return re.sub(r"[^a-z0-9]+", "-", "-".join(parts).lower().replace(".", "")).strip("-")


def _setting(key: Text, value: Node) -> Setting:
    recipe = read_recipe({key: value})
    subjects = frozenset({*recipe.places, *recipe.dependencies})
    assets = [asset.meaning for asset in recipe.assets or ()]
    tests = recipe.smoke, recipe.rehearse, recipe.scripts
    meaning = repr((recipe.meaning, recipe.gpus, recipe.driver, recipe.env, tests, assets))
    return Setting(key, value, _label(key, value, recipe), subjects, meaning)


def _with_distinct_labels(cells: list[tuple[Setting, ...]]) -> list[tuple[Setting, ...]]:
    """Spell out each label that stands for several values.

    For example, torch 2.1.0 and 2.10 would both be pt210. They become torch-2-1-0 and torch-2-10.
    """
    meanings: dict[str, set[str]] = {}
    for setting in itertools.chain.from_iterable(cells):
        meanings.setdefault(setting.label, set()).add(setting.meaning)

    def distinct(setting: Setting) -> Setting:
        """Return the setting, with a longer label if its own is ambiguous."""
        if len(meanings[setting.label]) == 1:
            return setting
        written = "-".join((setting.key, *_texts(setting.value))).lower()
        written = re.sub("|".join(_SIGNS), lambda sign: _SIGNS[sign[0]], written)
        return replace(setting, label=re.sub(r"[\W_]+", "-", written).strip("-"))

    return [tuple(map(distinct, cell)) for cell in cells]


def _refuse_too_large(cells: int, size: int, node: Node) -> None:
    if cells > MAX_CELLS:
        cause = f"the matrix has more than {MAX_CELLS} cells"
        raise InputError(cause, "Split it into several recipes.", node.where)
    if cells * size > MAX_CELL_VALUES:
        cause = f"{cells} cells of {size:,} values each are more than {MAX_CELL_VALUES:,} values"
        raise InputError(cause, "Split the matrix into several recipes.", node.where)


def read_matrix(node: Node, size: int) -> list[tuple[Setting, ...]]:
    """Return the cells of a matrix. `size` is the number of values in the whole recipe."""
    if isinstance(node, Items):
        return _with_distinct_labels(_listed_cells(node, size))
    return _with_distinct_labels(_all_combinations(node, size))


def _listed_cells(node: Items, size: int) -> list[tuple[Setting, ...]]:
    """Read a matrix that is a list, with one mapping for each cell."""
    _refuse_too_large(len(node), size, node)
    cells = []
    for item in node:
        if fields := values.mapping(item, _EXAMPLE):
            cells.append(tuple(_setting(key, value) for key, value in fields.items()))
    return cells


def _all_combinations(node: Node, size: int) -> list[tuple[Setting, ...]]:
    """Read a matrix that maps keys to lists, and return every combination of their values."""
    axes = {key: values.items(value) for key, value in values.mapping(node, _EXAMPLE).items()}
    for key, choices in axes.items():
        if key in ("include", "exclude"):
            fix = "Write the matrix as a list of the cells: `- {cuda: cpu, torch: 2.3.1}`."
            raise InputError(f"a matrix has no `{key}`", fix, key.where)
        if not choices:
            raise InputError(f"the matrix has no value for {key}", "List some.", key.where)
    _refuse_too_large(math.prod(map(len, axes.values())), size, node)
    settings_by_axis = []
    for key, choices in axes.items():
        settings_by_axis.append([_setting(key, value) for value in choices])
    return list(itertools.product(*settings_by_axis))
