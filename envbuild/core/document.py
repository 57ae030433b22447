"""Read YAML into strings that remember their line, and refuse a file that is too large.

Nothing is converted, so `3.10`, `no` and `0123456` stay as they were typed. The tree is built
from the parser's events, which lets a limit stop the reading before memory is spent.
"""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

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
    """A YAML scalar, as it was typed, with its place in the file."""

    where: Location

    @classmethod
    def at(cls, text: str, where: Location) -> Self:
        """Make a text that remembers where it was read."""
        placed = cls(text)
        placed.where = where
        return placed


class Items(list["Node"]):
    """A YAML list, with its place in the file."""

    where: Location


class Fields(dict[Text, "Node"]):
    """A YAML mapping, with its place in the file."""

    where: Location


Node: TypeAlias = Text | Items | Fields


def _without_stray_characters(text: str) -> str:
    """Remove the stray characters that editors, web pages and Windows shells leave in a file."""
    text = re.sub(r"\r+\n?", "\n", text)
    return _WIDE_SPACE.sub(" ", _INVISIBLE.sub("", text))


def shown(text: str) -> str:
    """Quote a user's text for a message, shortened and with its secrets masked."""
    text = redact(text)  # before it is cut, since half an address would not be recognised
    if len(text) > 80:
        text = f"{text[:77]}..."
    return repr(text)


def missing_space(text: str) -> str | None:
    """Return the fix for `key:value`, which YAML reads as one word, or None for other text."""
    tight = _TIGHT_COLON.match(text)
    if not tight:
        return None
    key, value = tight.groups()
    return f"Put a space after the colon: {shown(f'{key}: {value}')}."


def suggest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the choice that `word` most likely misspells, or None if none is close."""
    matches = difflib.get_close_matches(word[:80], list(choices), 1, cutoff)
    return matches[0] if matches else None


def _too_deep(where: Location) -> InputError:
    cause = f"values are nested more than {MAX_DEPTH} deep"
    return InputError(cause, "Check the brackets and the indentation.", where)


class _Anchor(NamedTuple):
    """A node that aliases may repeat, and what each repetition counts against the limits."""

    node: Node
    values: int
    height: int


class _TreeBuilder:
    """A consumer of the YAML parser's events that counts values and depth as it builds."""

    def __init__(self, text: str, file: str) -> None:
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._file = file
        self._anchors: dict[str, _Anchor] = {}
        self._deepest = 0
        self.values = 0

    def document(self) -> Node:
        """Return the file's only document. Empty documents, as after a last `---`, do not count."""
        root: Node = Text.at("", Location(self._file, 1))
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            node = self._node(event, 1)
            if node == "":
                continue
            if root != "":
                fix = "Remove the `---` line, or split the file."
                raise InputError("a second YAML document starts here", fix, node.where)
            root = node
        return root

    def _count(self, values: int, depth: int, where: Location) -> None:
        """Add to the totals, and raise as soon as one passes its limit."""
        self.values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _too_deep(where)
        if self.values > MAX_VALUES:
            cause = f"the file holds more than {MAX_VALUES:,} values, aliases counted at each use"
            raise InputError(cause, "Make it smaller.", where)

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        """Build the node that starts at `event`, and remember it if it has an anchor."""
        line = event.start_mark.line + 1 if event.start_mark else None
        where = Location(self._file, line)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth, where)
        tag = getattr(event, "tag", None)
        if tag and not tag.startswith("tag:yaml.org"):
            cause = f"YAML reads {shown(tag)} as a tag"
            raise InputError(cause, "Put the value in quotes.", where)

        # Measure this node alone, since an alias repeats its size and its height.
        values_before, deepest_before = self.values, self._deepest
        self._deepest = 0
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            self._count(1 + len(event.value) // _VALUE_LENGTH, depth, where)
            node = _scalar(event, where)
        else:
            self._count(1, depth, where)
            children = self._children(depth + 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Items(children) if is_list else _mapping(children)
            node.where = where
        if event.anchor:
            values, height = self.values - values_before, self._deepest - depth
            self._anchors[event.anchor] = _Anchor(node, values, height)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _alias(self, event: yaml.AliasEvent, depth: int, where: Location) -> Node:
        if event.anchor not in self._anchors:
            cause = f"*{event.anchor} names no anchor that ends above it"
            raise InputError(cause, "If it is text, put it in quotes.", where)
        anchor = self._anchors[event.anchor]
        self._count(anchor.values, depth + anchor.height, where)
        return anchor.node

    def _children(self, depth: int) -> Iterator[Node]:
        """Yield nodes until the event that ends the current list or mapping."""
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                return
            yield self._node(event, depth)


def _scalar(event: yaml.ScalarEvent, where: Location) -> Text:
    """Return a scalar's text. A null is empty, and curly quotes count as quotes."""
    value = event.value
    if "\ufffd" in value or "\0" in value:
        raise InputError("this line is not UTF-8 text", "Save the file as UTF-8.", where)
    if not event.style:
        curly_quoted = _CURLY_QUOTED.fullmatch(value)
        if curly_quoted:
            value = curly_quoted[1]
        elif value in _NULLS:
            value = ""
    return Text.at(value, where)


def _mapping(children: Iterator[Node]) -> Fields:
    """Pair keys with values, apply `<<` merges, and refuse a key that is given twice."""
    fields, merged = Fields(), Fields()
    first_lines: dict[str, int | None] = {}
    # Zipping an iterator with itself takes its items two at a time.
    for key, value in zip(children, children, strict=True):
        if not isinstance(key, Text):
            cause = "a list or a mapping stands where a key belongs"
            raise InputError(cause, "Put text with brackets or braces in quotes.", key.where)
        if key in first_lines:
            cause = f"{shown(key)} is given twice, first on line {first_lines[key]}"
            raise InputError(cause, "Keep one of the two.", key.where)
        first_lines[key] = key.where.line
        if key != "<<":
            fields[key] = value
            continue
        bases = value if isinstance(value, Items) else [value]
        for base in reversed(bases):  # in YAML, the first base wins
            if not isinstance(base, Fields):
                raise InputError("`<<` merges only mappings", "Write `<<: *anchor`.", key.where)
            merged.update(base)
    return Fields({**merged, **fields})


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> InputError:
    """Turn the parser's error into one that names the line at fault and a likely fix."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        control = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", text)
        where = Location(file, text.count("\n", 0, control.start()) + 1 if control else None)
        return InputError("the file holds a control character", "Save it as plain text.", where)

    # The fault of an unclosed bracket or quote is where it opens, not where the parser gave up.
    mark = error.problem_mark
    if error.context_mark and re.search("flow|quoted|simple key", error.context or ""):
        mark = error.context_mark
    lines = text.rstrip("\n").split("\n")
    index = min(mark.line, len(lines) - 1)
    where = Location(file, index + 1)
    if "nesting depth" in (error.problem or ""):  # libyaml reads ahead, and met its own limit
        return _too_deep(where)
    fix = _likely_fix(lines[index], previous_line=lines[max(index - 1, 0)])
    return InputError(f"this is not valid YAML: {error.problem}", fix, where)


def _likely_fix(line: str, previous_line: str) -> str:
    """Guess which of the usual typing mistakes made a line invalid, and say how to mend it."""
    if re.match(r" *\t", line):
        return "Indent with spaces: YAML takes no tabs."
    add_a_space = missing_space(line) or missing_space(previous_line)
    if add_a_space:
        return add_a_space
    if re.search(r"[:,\[-] *[>*@`%]|\w\[", line):
        return 'Quote a value that starts with a sign or holds brackets: ">=1.2", "name[extra]".'
    return "Check the indentation, quotes and brackets here and above, and write `key: value`."


def parse_document(text: str, file: str) -> tuple[Node, int]:
    """Return the tree, and how many values it counts as against MAX_VALUES."""
    if fenced := _FENCED.fullmatch(text):  # pasted from Markdown; the lines keep their numbers
        text = fenced[1] + fenced[2]
    text = _WIDE_COLON.sub(r"\1: ", _TAB_BEFORE_NOTHING.sub("", text))
    try:
        builder = _TreeBuilder(text, file)
        return builder.document(), builder.values
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, file) from None


def read_document(path: Path) -> tuple[Node, int]:
    """Read a YAML file, and return what `parse_document` returns."""
    where = Location(str(path))
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", "Check the path.", where) from None
    if len(content) > MAX_BYTES:
        cause = f"the file is larger than {MAX_BYTES >> 10} KiB"
        raise InputError(cause, "Check that it is the right file, or make it smaller.", where)
    return parse_document(_without_stray_characters(decode(content)), str(path))
