"""Read YAML into strings that remember their line, and refuse a file that is too large.

Nothing is converted, so `3.10`, `no` and `0123456` stay as they were typed. The tree is built
from the parser's events, which lets a limit stop the reading before memory is spent.
"""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self, TypeAlias

import yaml

from envbuild.core.errors import InputError, Location
from envbuild.core.secrets import redact
from envbuild.core.text import decode

MAX_BYTES = 256 << 10
MAX_DEPTH = 12
MAX_VALUES = 20_000
# A long text counts as several values, so that aliases cannot multiply it.
_VALUE_LENGTH = 32

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("~", "null", "Null", "NULL")
_INVISIBLE = re.compile("[\u200b\u2060\ufeff\x1a]")
_WIDE_SPACE = re.compile("[\u00a0\u202f\u3000]")
_WIDE_COLON = re.compile(r"^( *[\w.-]+)\uff1a *", re.MULTILINE | re.ASCII)
_TAB_BEFORE_NOTHING = re.compile(r"^ *\t[ \t]*(?=#|$)", re.MULTILINE)
_FENCED = re.compile(r"(\s*+)```\w* *(\n.*\n)```\s*", re.DOTALL)
_TIGHT_COLON = re.compile(r" *([A-Za-z][\w.-]*):(?!//)([^\s:]\S*)")
_CURLY_QUOTED = re.compile("[\u2018\u201c\u201e]([^\u2018-\u201e]*)[\u2019\u201c\u201d]")


class Text(str):
    where: Location

    @classmethod
    def at(cls, text: str, where: Location) -> Self:
        placed = cls(text)
        placed.where = where
        return placed


class Items(list["Node"]):
    where: Location


class Fields(dict[Text, "Node"]):
    where: Location


Node: TypeAlias = Text | Items | Fields


def _plain(text: str) -> str:
    """Remove the stray characters that editors, web pages and Windows shells leave in a file."""
    text = re.sub(r"\r+\n?", "\n", text)
    return _WIDE_SPACE.sub(" ", _INVISIBLE.sub("", text))


def shown(text: str) -> str:
    """A user's text, quoted and short enough for a message."""
    text = redact(text)  # before it is cut, since half an address would not be recognised
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def missing_space(text: str) -> str | None:
    """The fix for `key:value`, which YAML reads as one word."""
    tight = _TIGHT_COLON.match(text)
    return tight and f"Put a space after the colon: {shown(f'{tight[1]}: {tight[2]}')}."


def suggest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    return next(iter(difflib.get_close_matches(word[:80], list(choices), 1, cutoff)), None)


def _too_deep(where: Location) -> InputError:
    cause = f"values are nested more than {MAX_DEPTH} deep"
    return InputError(cause, "Check the brackets and the indentation.", where)


class _Reader:
    def __init__(self, text: str, file: str) -> None:
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._file = file
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._deepest = 0
        self.values = 0

    def document(self) -> Node:
        found: Node = Text.at("", Location(self._file, 1))
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (node := self._node(event, 1)) != "":
                if found != "":
                    fix = "Remove the `---` line, or split the file."
                    raise InputError("a second YAML document starts here", fix, node.where)
                found = node
        return found

    def _count(self, values: int, depth: int, where: Location) -> None:
        self.values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _too_deep(where)
        if self.values > MAX_VALUES:
            cause = f"the file holds more than {MAX_VALUES:,} values, aliases counted at each use"
            raise InputError(cause, "Make it smaller.", where)

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        where = Location(self._file, event.start_mark.line + 1 if event.start_mark else None)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                cause = f"*{event.anchor} names no anchor that ends above it"
                raise InputError(cause, "If it is text, put it in quotes.", where)
            node, values, height = self._anchors[event.anchor]
            self._count(values, depth + height, where)
            return node
        if (tag := getattr(event, "tag", None)) and not tag.startswith("tag:yaml.org"):
            cause = f"YAML reads {shown(tag)} as a tag"
            raise InputError(cause, "Put the value in quotes.", where)
        before, outer, self._deepest = self.values, self._deepest, 0
        if isinstance(event, yaml.ScalarEvent):
            self._count(1 + len(event.value) // _VALUE_LENGTH, depth, where)
            node = _text(event, where)
        else:
            self._count(1, depth, where)
            children = self._children(depth + 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Items(children) if is_list else _fields(children)
            node.where = where
        if event.anchor:
            self._anchors[event.anchor] = (node, self.values - before, self._deepest - depth)
        self._deepest = max(self._deepest, outer)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while isinstance(event := next(self._events), yaml.NodeEvent):
            yield self._node(event, depth)


def _text(event: yaml.ScalarEvent, where: Location) -> Text:
    value = event.value
    if "\ufffd" in value or "\0" in value:
        raise InputError("this line is not UTF-8 text", "Save the file as UTF-8.", where)
    if not event.style:
        quoted = _CURLY_QUOTED.fullmatch(value)
        value = quoted[1] if quoted else "" if value in _NULLS else value
    return Text.at(value, where)


def _fields(children: Iterator[Node]) -> Fields:
    fields, merged = Fields(), Fields()
    lines: dict[str, int | None] = {}
    for key, value in zip(children, children, strict=True):
        if not isinstance(key, Text):
            cause = "a list or a mapping stands where a key belongs"
            raise InputError(cause, "Put text with brackets or braces in quotes.", key.where)
        if key in lines:
            cause = f"{shown(key)} is given twice, first on line {lines[key]}"
            raise InputError(cause, "Keep one of the two.", key.where)
        lines[key] = key.where.line
        if key != "<<":
            fields[key] = value
            continue
        for other in reversed(value) if isinstance(value, Items) else [value]:
            if not isinstance(other, Fields):
                raise InputError("`<<` merges only mappings", "Write `<<: *anchor`.", key.where)
            merged.update(other)
    return Fields({**merged, **fields})


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> InputError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        control = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", text)
        where = Location(file, text.count("\n", 0, control.start()) + 1 if control else None)
        return InputError("the file holds a control character", "Save it as plain text.", where)
    unclosed = re.search("flow|quoted|simple key", error.context or "")
    mark = (unclosed and error.context_mark) or error.problem_mark
    lines = text.rstrip("\n").split("\n")
    number = min(mark.line, len(lines) - 1)
    line = lines[number]
    if "nesting depth" in (error.problem or ""):  # libyaml reads ahead, and met its own limit
        return _too_deep(Location(file, number + 1))
    if re.match(r" *\t", line):
        fix = "Indent with spaces: YAML takes no tabs."
    elif spaced := missing_space(line) or missing_space(lines[max(number - 1, 0)]):
        fix = spaced
    elif re.search(r"[:,\[-] *[>*@`%]|\w\[", line):
        fix = 'Quote a value that starts with a sign or holds brackets: ">=1.2", "name[extra]".'
    else:
        fix = "Check the indentation, quotes and brackets here and above, and write `key: value`."
    return InputError(f"this is not valid YAML: {error.problem}", fix, Location(file, number + 1))


def parse_document(text: str, file: str) -> tuple[Node, int]:
    """Return the tree, and how many values it counts as against MAX_VALUES."""
    if fenced := _FENCED.fullmatch(text):  # pasted from Markdown; the lines keep their numbers
        text = fenced[1] + fenced[2]
    text = _WIDE_COLON.sub(r"\1: ", _TAB_BEFORE_NOTHING.sub("", text))
    try:
        reader = _Reader(text, file)
        return reader.document(), reader.values
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, file) from None


def read_document(path: Path) -> tuple[Node, int]:
    where = Location(str(path))
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", "Check the path.", where) from None
    if len(content) > MAX_BYTES:
        cause = f"the file is larger than {MAX_BYTES >> 10} KiB"
        raise InputError(cause, "Check that it is the right file, or make it smaller.", where)
    return parse_document(_plain(decode(content)), str(path))
