"""A text under revision, which can trace any place back to where it was."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from envbuild.core.report import Finding

LINE_END = re.compile(r"\r\n|\r|\n")
_BARE_NEWLINE = re.compile(r"(?<!\r)\n")
_REST_OF_LINE = re.compile(r"[ \t]*(\r\n|\r|\n|\Z)?")

# Where a piece of text starts and ends, in characters.
OffsetRange = tuple[int, int]


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


class Draft:
    def __init__(self, text: str, newline: str) -> None:
        self.original = self.text = text
        self._newline = newline
        # For each round of edits: the spans that it replaced, and those that took their place.
        self._rounds: list[tuple[list[OffsetRange], list[OffsetRange]]] = []
        self._flags: list[tuple[int, Finding]] = []

    def edit(self, edits: Iterable[Edit]) -> None:
        """Apply edits that were worked out on the present text. If two overlap, the first wins."""
        pieces: list[str] = []
        before: list[OffsetRange] = []
        after: list[OffsetRange] = []
        done = length = 0
        for start, end, text in sorted(dict.fromkeys(edits), key=lambda edit: edit[:2]):
            if start < done:
                continue
            text = _BARE_NEWLINE.sub(self._newline, text)
            pieces += [self.text[done:start], text]
            length += start - done + len(text)
            before.append((start, end))
            after.append((length - len(text), length))
            done = end
        if before:
            self.text = "".join(pieces) + self.text[done:]
            self._rounds.append((before, after))

    def flag(self, offset: int, finding: Finding) -> None:
        for before, after in reversed(self._rounds):
            offset = _moved(offset, after, before)
        self._flags.append((offset, finding))

    def findings(self, file: str, *, edited: bool) -> list[Finding]:
        """One finding per line and code, with the lines of the edited text or of the original."""
        if not self._flags:
            return []
        starts = line_starts(self.text if edited else self.original)
        found: dict[tuple[int, str], Finding] = {}
        for offset, finding in self._flags:
            for before, after in self._rounds if edited else ():
                offset = _moved(offset, before, after)
            line = bisect_right(starts, offset)
            placed = finding.model_copy(update={"file": file, "line": line})
            found.setdefault((line, finding.code), placed)
        return [found[key] for key in sorted(found)]


def _moved(offset: int, source: list[OffsetRange], target: list[OffsetRange]) -> int:
    index = bisect_right(source, offset, key=lambda span: span[0]) - 1
    if index < 0:
        return offset
    past = offset - source[index][1]
    return target[index][0] if past < 0 else target[index][1] + past


def line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in LINE_END.finditer(text))]


def space_before(text: str, offset: int) -> int:
    """Where the run of spaces and tabs that ends at `offset` starts."""
    while offset and text[offset - 1] in " \t":
        offset -= 1
    return offset


def starts_line(text: str, offset: int) -> bool:
    """Whether only indentation precedes `offset` on its line."""
    start = space_before(text, offset)
    return start == 0 or text[start - 1] in "\r\n"


def separator(text: str, offset: int, inline: str) -> str:
    """What separates a new statement from the one at `offset`: a line end and its indentation."""
    return "\n" + text[space_before(text, offset) : offset] if starts_line(text, offset) else inline


def deletion(text: str, start: int, end: int) -> Edit:
    """Remove a span and the space beside it, and its line too if nothing else is on it."""
    rest = _REST_OF_LINE.match(text, end)
    assert rest
    if rest[1] is None:
        return Edit(start, rest.end())
    return Edit(space_before(text, start), rest.end() if starts_line(text, start) else end)
