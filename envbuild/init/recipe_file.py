"""The text of a recipe that `init` wrote: whether a person has edited it, and edits by key.

The first line holds a checksum of the rest. envbuild changes a recipe only while that checksum is
right, so the edits here can rely on the layout that `init` writes: one entry to a line.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from envbuild.core.document import Fields, parse_document
from envbuild.core.errors import Location
from envbuild.core.files import write_whole
from envbuild.core.secrets import redact
from envbuild.solve.recipe import values
from envbuild.solve.recipe.assets import AssetRequest
from envbuild.solve.recipe.loader import name_from
from envbuild.solve.recipe.model import Recipe, read_recipe
from envbuild.solve.recipe.repository import Remark

_PLAIN_SCALAR = re.compile(r"([a-zA-Z]|\./)[\w./=<>+-]*( \w+)*|\d+\.\d+\.\d+", re.ASCII)
_YAML_WORDS = ("null", "true", "false", "yes", "no", "on", "off")
_BEFORE_COMMENT = "  # "
_ENTRY_WIDTH = 34
_HEADERS = re.compile(r"headers: \[[^]]*\]")


def sealed(body: str) -> str:
    """Put a checksum line before the text, so that any later edit can be noticed."""
    checksum = hashlib.sha256(body.encode()).hexdigest()[:8]
    return (
        f"# Written by `envbuild init` ({checksum}). Once you edit it, it is yours alone.\n{body}"
    )


def printable(text: str) -> str:
    """Replace each character that could break a line of YAML with a space."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def scalar(text: str) -> str:
    """Write a YAML value, quoted unless every YAML reader takes it as this very text."""
    if _PLAIN_SCALAR.fullmatch(text) and text.lower() not in _YAML_WORDS:
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def commented(entry: str, comment: Location | str) -> str:
    """Write a line with a comment at its end. Comments are only for people."""
    return f"{entry:<{_ENTRY_WIDTH}}{_BEFORE_COMMENT}{printable(str(comment))}"


def braces(fields: dict[str, str]) -> str:
    """Write a mapping on one line, as in `{path: ./ops, port: true}`."""
    parts = []
    for key, value in fields.items():
        parts.append(f"{key}: {value if value == 'true' else scalar(value)}")
    return "{" + ", ".join(parts) + "}"


def section(key: str, lines: Iterable[str]) -> list[str]:
    """Write a top-level key and its entries, or nothing if there are no entries."""
    entries = list(lines)
    return ["", f"{key}:", *entries] if entries else []


def remark_line(remark: Remark) -> str:
    """Write one entry of `gaps` or `departures`."""
    fields = {
        "name": remark.name,
        "module": remark.module,
        "at": str(remark.source or ""),
        "what": redact(remark.what),
    }
    parts = [f"{key}: {scalar(printable(value))}" for key, value in fields.items() if value]
    return "  - {" + ", ".join(parts) + "}"


def asset_name(asset: AssetRequest) -> str:
    """Return the name by which an `EntryKey` finds this asset."""
    return f"{asset.kind}: {asset.name}@{asset.rev or ''}"


def gap_name_of(asset: AssetRequest) -> str:
    """Return the name under `gaps`, and for --without, of an asset that is missing."""
    return "-".join(name_from(asset.name).replace(".", " ").replace("_", " ").split())


@dataclass(frozen=True)
class EntryKey:
    """The address of one entry in a recipe, such as `EntryKey("pip", "numpy")`."""

    section: str
    name: str


@dataclass(frozen=True)
class RecipeFile:
    """A recipe's path and text. Each edit returns a new value, and only `save` writes."""

    path: Path
    text: str

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file as it is on disk now."""
        return cls(path, path.read_text("utf-8", "replace"))

    def save(self) -> None:
        """Replace the file on disk with this text. If the path is a link, it stays one."""
        write_whole(self.path.resolve(), self.text)

    @property
    def body(self) -> str:
        """Return the text below the checksum line."""
        return self.text.partition("\n")[2]

    def is_unedited(self) -> bool:
        """Return whether only envbuild has written this text."""
        return sealed(self.body) == self.text

    @cached_property
    def _document(self) -> Fields:
        return values.mapping(parse_document(self.text, str(self.path))[0], "torch: 2.3.1")

    @cached_property
    def recipe(self) -> Recipe:
        """Parse the text. This is the whole recipe, because `init` never writes `extends`."""
        return read_recipe(self._document)

    def key_of_package(self, name: str) -> EntryKey | None:
        """Find the entry of a package under `packages`, `pip` or `conda`."""
        if name in self.recipe.dependencies:
            return EntryKey(self._section_at(self.recipe.dependencies[name][0].where), name)
        if name in self.recipe.conda:
            return EntryKey("conda", name)
        return None

    def location_of(self, key: EntryKey) -> Location:
        """Return the line of a package or an asset."""
        if key.section == "assets":
            assets = {asset_name(asset): asset for asset in self.recipe.assets or ()}
            return assets[key.name].where
        if key.section == "conda":
            return self.recipe.conda[key.name].where
        return self.recipe.dependencies[key.name][0].where

    def requirement_of(self, key: EntryKey) -> str:
        """Return what the recipe asks of a package, such as "numpy<2"."""
        if key.section == "conda":
            return str(self.recipe.conda[key.name])
        return self.recipe.dependencies[key.name][0].requirement

    def add(self, section_name: str, entry: str, comment: str) -> Self:
        """Add an entry, such as `- six` or `torchvision: any`, at the end of a section."""
        return self._append(section_name, commented(f"  {entry}", comment))

    def set_variable(self, name: str, value: str, comment: str) -> Self:
        """Set a variable under `env`, in place of its earlier value."""
        entry = f"{scalar(name)}: {scalar(value)}"
        for heading, variables in self._document.items():
            if heading == "env" and isinstance(variables, Fields) and name in variables:
                lines = self.text.split("\n")
                (key,) = (key for key in variables if key == name)
                lines[_index(key.where)] = commented(f"  {entry}", comment)
                return self._with_lines(lines)
        return self.add("env", entry, comment)

    def add_headers(self, key: EntryKey, package: str, comment: str) -> Self:
        """Add a conda package to the `headers` of a package that is compiled."""
        dependency = self.recipe.dependencies[key.name][0]
        headers = f"headers: [{', '.join(map(scalar, (*dependency.headers, package)))}]"
        line = self.text.split("\n")[_index(dependency.where)]
        entry = line.partition(_BEFORE_COMMENT)[0].rstrip()
        if dependency.headers:
            return self._rewrite(key, _HEADERS.sub(lambda _: headers, entry), comment)
        if entry.endswith("}"):
            return self._rewrite(key, f"{entry[:-1]}, {headers}}}", comment)
        version = scalar(dependency.specifier.removeprefix("==") or "any")
        entry = f"{scalar(key.name)}: {{version: {version}, {headers}}}"
        if key.section == "packages":
            return self._rewrite(key, f"  {entry}", comment)
        # An item of `pip` has no room for settings.
        return self.drop(key, "moved to `packages`").add("packages", entry, comment)

    def with_list(self, key: str, items: Sequence[str], comment: str) -> Self:
        """Replace a whole top-level list, or add it at the end of the file."""
        lines = self.text.rstrip().split("\n")
        entries = [commented(f"  - {scalar(item)}", comment) for item in items]
        for heading in self._document:
            if heading == key:
                start = _index(heading.where)
                lines[start : _end_of_section(lines, start)] = section(key, entries)[1:]
                return self._with_lines([*lines, ""])
        return self._with_lines([*lines, *section(key, entries), ""])

    def loosen(self, key: EntryKey, requirement: str, comment: str) -> Self:
        """Replace an item of `pip` or `conda` with another requirement."""
        return self._rewrite(key, f"  - {scalar(requirement)}", comment)

    def drop(self, key: EntryKey, comment: str) -> Self:
        """Turn an entry into a comment, so that people can see it and no other line moves."""
        return self._rewrite(key, None, comment)

    def record(self, remark: Remark) -> Self:
        """Add a remark to `gaps` if it names something missing, and otherwise to `departures`."""
        return self._append("gaps" if remark.name else "departures", remark_line(remark))

    def _section_at(self, where: Location) -> str:
        """Return the top-level key that a line belongs to."""
        keys_above = [key for key in self._document if _index(key.where) <= _index(where)]
        return str(keys_above[-1])

    def _rewrite(self, key: EntryKey, entry: str | None, comment: str) -> Self:
        """Replace an entry, or comment it out if `entry` is None. Its old comment stays."""
        lines = self.text.split("\n")
        index = _index(self.location_of(key))
        old_entry, _, old_comment = lines[index].partition(_BEFORE_COMMENT)
        if entry is None:
            entry = f"  # {old_entry.strip()}"
        lines[index] = commented(entry, f"{old_comment}; {comment}")
        return self._with_lines(lines)

    def _append(self, key: str, line: str) -> Self:
        """Add a line at the end of a section. A new section goes at the end of the file."""
        headings = {str(heading): heading.where for heading in self._document}
        if key not in headings:
            return self._with_lines([self.text.rstrip(), *section(key, [line]), ""])
        lines = self.text.split("\n")
        lines.insert(_end_of_section(lines, _index(headings[key])), line)
        return self._with_lines(lines)

    def _with_lines(self, lines: list[str]) -> Self:
        edited = replace(self, text="\n".join(lines))
        return replace(self, text=sealed(edited.body))


def _end_of_section(lines: list[str], heading: int) -> int:
    """Return the index of the first line after the section that starts at `heading`."""
    end = heading + 1
    while end < len(lines) and lines[end].startswith(" "):
        end += 1
    return end


def _index(where: Location) -> int:
    """Convert a line number to an index into the list of lines."""
    return (where.line or 1) - 1
