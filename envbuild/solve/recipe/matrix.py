"""A recipe's `matrix`: every combination of its lists, or a list of the combinations."""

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
_SIGNS = {">=": "-ge-", "<=": "-le-", "!=": "-ne-", ">": "-gt-", "<": "-lt-"}


@dataclass(frozen=True)
class Setting:
    """One value of one key."""

    key: Text
    value: Node
    label: str
    # The keys and packages that it sets.
    subjects: frozenset[str]
    # Equal for two spellings of one value.
    meaning: str


def _texts(node: Node) -> Iterator[str]:
    if isinstance(node, Text):
        # An address may hold credentials, and a label becomes a file's name.
        yield re.sub(r"[?#].*", "", node).rpartition("/")[2]
    for key, value in node.items() if isinstance(node, Fields) else ():
        yield from (key, *_texts(value))
    for item in node if isinstance(node, Items) else ():
        yield from _texts(item)


def _label(key: Text, value: Node, recipe: Recipe) -> str:
    """As the shipped recipes are named: cu118, pt231, py311."""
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
    words = (f"cu{part}" if part == recipe.cuda != CPU else part for part in parts)
    return re.sub(r"[^a-z0-9]+", "-", "-".join(words).lower().replace(".", "")).strip("-")


def _setting(key: Text, value: Node) -> Setting:
    recipe = read_recipe({key: value})
    subjects = frozenset({*recipe.places, *recipe.dependencies})
    assets = [asset.meaning for asset in recipe.assets or ()]
    meaning = repr((recipe.meaning, recipe.gpus, recipe.driver, recipe.env, recipe.smoke, assets))
    return Setting(key, value, _label(key, value, recipe), subjects, meaning)


def _told_apart(cells: list[tuple[Setting, ...]]) -> list[tuple[Setting, ...]]:
    """torch 2.1.0 and 2.10 are both pt210. Such values are spelled out: torch-2-1-0."""
    meanings: dict[str, set[str]] = {}
    for setting in itertools.chain.from_iterable(cells):
        meanings.setdefault(setting.label, set()).add(setting.meaning)

    def distinct(setting: Setting) -> Setting:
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
    """The cells. `size` is the number of values in the whole recipe."""
    example = "cuda: [cpu, 12.1]"
    if isinstance(node, Items):
        _refuse_too_large(len(node), size, node)
        listed = (values.mapping(cell, example) for cell in node)
        cells = [tuple(itertools.starmap(_setting, cell.items())) for cell in listed if cell]
        return _told_apart(cells)
    axes = {key: values.items(value) for key, value in values.mapping(node, example).items()}
    for key, choices in axes.items():
        if key in ("include", "exclude"):
            fix = "Write the matrix as a list of the cells: `- {cuda: cpu, torch: 2.3.1}`."
            raise InputError(f"a matrix has no `{key}`", fix, key.where)
        if not choices:
            raise InputError(f"the matrix has no value for {key}", "List some.", key.where)
    _refuse_too_large(math.prod(map(len, axes.values())), size, node)
    settings = ([_setting(key, value) for value in choices] for key, choices in axes.items())
    return _told_apart(list(itertools.product(*settings)))
