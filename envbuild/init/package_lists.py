"""Add and remove the packages of any recipe, in the style that its author wrote it in."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from yaml import MappingNode, Node, SequenceNode

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.core.yaml_edits import Collection, YamlEntry, YamlText, entries_of
from envbuild.init.recipe_file import scalar
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import read_conda, read_dependencies
from envbuild.solve.recipe.model import ALIASES, is_package_key

Manager = Literal["pip", "conda", "apt"]
_SECTIONS: dict[Manager, tuple[str, ...]] = {
    "pip": ("packages", "pip"),
    "conda": ("conda",),
    "apt": ("apt",),
}
# One package among several in a text such as `einops, timm>=0.9,<1 tqdm`.
_ONE_OF_SEVERAL = re.compile(r"\w[\w.+-]*(\[[^]]*\])?(,? *[<>=!~]=* *[\w.*+!]+)*")


def _text(value: str) -> Text:
    return Text.at(value, Location("the recipe"))


def _names_in(text: str, manager: Manager) -> list[str]:
    """Return the names of the packages in an entry's text. It may be only a part of one."""
    try:
        if manager == "apt":
            return list(values.apt(_text(text)))
        packages = read_conda(_text(text)) if manager == "conda" else read_dependencies(_text(text))
        return [package.name for package in packages]
    except InputError:
        return []


def _section(recipe: YamlText, key: str) -> YamlEntry | None:
    for entry in entries_of(recipe.root):
        name = values.key_name(_text(entry.key.value if entry.key else ""))
        if ALIASES.get(name, name) == key:
            return entry
    return None


def _entries_in(section: YamlEntry) -> Iterator[YamlEntry]:
    """Yield a section's entries. If its value is one text, that is the section's own entry."""
    if not isinstance(section.value, Collection):
        yield replace(section, key=None)
        return
    entries: list[YamlEntry] = []
    for entry in entries_of(section.value):
        value = entry.value
        if entry.key is None and isinstance(value, MappingNode):
            pairs = entries_of(value)
            entries += (
                pairs
                if len(pairs) != 1
                else [replace(entry, key=pairs[0].key, value=pairs[0].value)]
            )
        elif entries and entry.key is None and str(value.value).startswith(tuple("<>=!~")):
            # YAML has split `[numpy>=1,<2]` in two.
            entries[-1] = replace(entries[-1], end=entry.end)
        else:
            entries.append(entry)
    yield from entries


def _find(recipe: YamlText, name: str, manager: Manager) -> YamlEntry | None:
    """Return the first entry that lists a package."""
    candidates: list[YamlEntry] = []
    for key in _SECTIONS[manager]:
        if section := _section(recipe, key):
            candidates += _entries_in(section)
    for entry in entries_of(recipe.root) if manager == "pip" else ():
        if entry.key and is_package_key(_text(entry.key.value)):
            candidates.append(entry)
    for entry in candidates:
        if name in _names_in(str((entry.key or entry.value).value), manager):
            return entry
    return None


def _holds_several(entry: YamlEntry, manager: Manager) -> bool:
    return entry.key is None and len(_names_in(str(entry.value.value), manager)) > 1


def without_package(recipe: YamlText, name: str, manager: Manager) -> YamlText:
    """Take every entry of a package out, and a section that this leaves empty."""
    had_entries = [key for key in _SECTIONS[manager] if not _is_blank(_section(recipe, key))]
    while entry := _find(recipe, name, manager):
        if _holds_several(entry, manager):
            shorter = _cut_from_text(recipe, entry.value, name, manager)
        else:
            shorter = recipe.delete(entry)
        if shorter == recipe:
            break
        recipe = shorter
    for key in had_entries:
        section = _section(recipe, key)
        if section and _is_blank(section):
            has_comment = "#" in recipe.text[section.start : recipe.line_end(section.end)]
            recipe = recipe if has_comment else recipe.delete(section)
    return recipe


def _is_blank(section: YamlEntry | None) -> bool:
    return section is None or section.value.value == ""


def _cut_from_text(recipe: YamlText, node: Node, name: str, manager: Manager) -> YamlText:
    """Cut a package out of a text that lists several, with the separator beside it."""
    start, end = node.start_mark.index, node.end_mark.index
    for word in _ONE_OF_SEVERAL.finditer(recipe.text, start, end):
        if _names_in(word[0], manager) == [name]:
            if after := re.match(r"[\s,]+(?=\w)", recipe.text[word.end() : end]):
                return recipe.replace(word.start(), word.end() + after.end(), "")
            kept = recipe.text[: word.start()].rstrip(", \r\n")
            return recipe.replace(len(kept), word.end(), "")
    return recipe


def has_settings(recipe: YamlText, name: str) -> bool:
    """Return whether a package is written as a mapping, with a source or settings of its build."""
    entry = _find(recipe, name, "pip")
    return entry is not None and isinstance(entry.value, MappingNode)


def with_package(recipe: YamlText, section: str, line: str, pair: tuple[str, str]) -> YamlText:
    """List a package, in the place of its earlier entry if it has one.

    `line` is how a list writes it, and `pair` is its key and its value in a mapping.
    """
    manager = next(manager for manager, keys in _SECTIONS.items() if section in keys)
    name = _names_in(pair[0], manager)[0]
    as_item, as_pair = _written(recipe, line), _written_pair(recipe, *pair)
    entry = _find(recipe, name, manager)
    if entry and not _holds_several(entry, manager):
        if entry.key and isinstance(entry.parent, MappingNode):
            return recipe.replace(entry.start, entry.end, as_pair)
        start = entry.start if entry.key else entry.value.start_mark.index
        return recipe.replace(start, entry.end, as_item)
    return _append(without_package(recipe, name, manager), section, as_item, as_pair)


def with_dropped(recipe: YamlText, name: str, manager: Manager) -> YamlText:
    """Write `name: false`, which takes a package out of the recipe that this one extends."""
    pair = f"{_written(recipe, name)}: false"
    return _append(recipe, manager, f"{{{pair}}}", pair)


def without_gap(recipe: YamlText, name: str) -> YamlText:
    """Take out the entry of `gaps` that records this package as missing."""
    gaps = _section(recipe, "gaps")
    for entry in entries_of(gaps.value) if gaps and isinstance(gaps.value, SequenceNode) else ():
        for field in entries_of(entry.value) if isinstance(entry.value, MappingNode) else ():
            if field.key and field.key.value == "name" and field.value.value == name:
                return recipe.delete(entry)
    return recipe


def _written(recipe: YamlText, text: str) -> str:
    """Quote a text if YAML needs that, or if the recipe is written as JSON."""
    return json.dumps(text) if recipe.root.flow_style else scalar(text)


def _written_pair(recipe: YamlText, key: str, value: str) -> str:
    return f"{_written(recipe, key)}: {_written(recipe, value or 'any')}"


def _prefers_brackets(recipe: YamlText) -> bool:
    """Return whether the recipe writes all its lists as `[a, b]`."""
    lists = [value for _, value in recipe.root.value if isinstance(value, SequenceNode)]
    return bool(recipe.root.flow_style or (lists and all(one.flow_style for one in lists)))


def _append(recipe: YamlText, key: str, as_item: str, as_pair: str) -> YamlText:
    """Add an entry to a section of any form, or start that section."""
    section = _section(recipe, key)
    if section is None:
        value = f" [{as_item}]" if _prefers_brackets(recipe) else f"\n  - {as_item}"
        return recipe.append(recipe.root, f"{_written(recipe, key)}:{value}")
    node = section.value
    if isinstance(node, Collection):
        return recipe.append(node, as_pair if isinstance(node, MappingNode) else as_item)
    start, end = node.start_mark.index, section.end
    if start == end:  # it has no value yet
        line_end = recipe.line_end(end)
        return recipe.replace(line_end, line_end, f"\n  - {as_item}")
    items = [as_item]
    if node.value.lower() not in ("", "~", "null", *values.NO):
        items[:0] = [scalar(line) for line in node.value.splitlines() if line]
    return recipe.replace(start, end, f"[{', '.join(items)}]")
