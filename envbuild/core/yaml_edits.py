"""Edit the entries of a YAML file that a person wrote, and leave every other character alone.

A library that loads and dumps would indent and quote the whole file anew. Here the parser only
says where each entry starts and ends.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

Collection = SequenceNode | MappingNode

# The parser refuses these, though they may stand in a comment. A space takes the place of each.
_UNPARSABLE = re.compile("[\t\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\xa0\u2028\u2029\u202f\u3000\ufeff]")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_LINE_END = re.compile(r"\r*\n|\r")


@dataclass(frozen=True)
class YamlEntry:
    """An item of a list, or a key of a mapping with its value, by its place in the text."""

    parent: Collection
    start: int
    end: int
    value: Node
    key: Node | None = None


def entries_of(parent: Collection) -> list[YamlEntry]:
    """List the entries of a list or a mapping."""
    if isinstance(parent, SequenceNode):
        return [
            YamlEntry(parent, item.start_mark.index, end_of(item), item) for item in parent.value
        ]
    return [
        YamlEntry(parent, key.start_mark.index, end_of(value), value, key)
        for key, value in parent.value
    ]


def end_of(node: Node) -> int:
    """Return where a node's text ends. The parser lets a block reach up to what follows it."""
    if isinstance(node, Collection) and not node.flow_style:
        return entries_of(node)[-1].end
    end: int = node.end_mark.index
    if isinstance(node, ScalarNode) and node.style in ("|", ">"):
        return len((node.end_mark.buffer or "")[:end].rstrip())
    return end


@dataclass(frozen=True)
class YamlText:
    """The text of a YAML mapping. Each edit returns a new one, with new entries."""

    text: str
    newline: str = "\n"

    @cached_property
    def root(self) -> MappingNode:
        """Parse the text. Raise yaml.YAMLError if it is not a mapping."""
        for document in yaml.compose_all(_UNPARSABLE.sub(" ", self.text), yaml.SafeLoader):
            if isinstance(document, MappingNode):
                return document
        raise yaml.YAMLError

    def replace(self, start: int, end: int, new: str) -> "YamlText":
        """Put new text in place of a stretch of the old."""
        new = new.replace("\n", self.newline)
        return YamlText(self.text[:start] + new + self.text[end:], self.newline)

    def append(self, parent: Collection, entry: str) -> "YamlText":
        """Add an entry at the end of a list or a mapping, laid out like the last one."""
        entries = entries_of(parent)
        if not entries:
            return self.replace(parent.start_mark.index + 1, parent.start_mark.index + 1, entry)
        last = entries[-1]
        before = self.text[self._line_start(last.start) : last.start]
        line_end = self.line_end(last.end)
        if not parent.flow_style:
            indent = re.match(r" *(- +)?" if isinstance(parent, SequenceNode) else " *", before)
            lines = (indent[0] if indent else "") + entry
            return self.replace(line_end, line_end, "\n" + lines)
        if before.strip() or line_end >= parent.end_mark.index:
            return self.replace(last.end, last.end, f", {entry}")
        # The brackets hold one entry to a line.
        if self.text[last.end : line_end].lstrip().startswith(","):
            return self.replace(line_end, line_end, f"\n{before}{entry},")
        longer = self.replace(line_end, line_end, f"\n{before}{entry}")
        return longer.replace(last.end, last.end, ",")

    def delete(self, entry: YamlEntry) -> "YamlText":
        """Take an entry out. If it has lines of its own, they go with the comment at their end."""
        line_start, line_end = self._line_start(entry.start), self.line_end(entry.end)
        before, after = self.text[line_start : entry.start], self.text[entry.end : line_end]
        if before.strip() in ("", "-") and re.fullmatch(r"\s*,?\s*(#.*)?", after):
            if newline := _LINE_END.match(self.text, line_end):
                return self.replace(line_start, newline.end(), "")
            # The file has no line break at its end, and gets none.
            return self.replace(
                len(self.text[:line_start].removesuffix(self.newline)), line_end, ""
            )
        if comma := re.match(r" *, *(?=[^ #])| *,", after):
            return self.replace(entry.start, entry.end + comma.end(), "")
        comma = re.search(r", *$", before)
        return self.replace(line_start + comma.start() if comma else entry.start, entry.end, "")

    def line_end(self, index: int) -> int:
        """Return where the line that holds this place ends, before its line break."""
        rest = _REST_OF_LINE.match(self.text, index)
        return rest.end() if rest else index

    def _line_start(self, index: int) -> int:
        return max(self.text.rfind("\n", 0, index), self.text.rfind("\r", 0, index)) + 1
