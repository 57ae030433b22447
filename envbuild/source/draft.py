"""Edit a text in place, and trace any place in the result back to where it was."""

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
    """This replaces the characters from `start` up to `end` with `text`."""

    start: int
    end: int
    text: str = ""


def _without_overlaps(edits: Iterable[Edit]) -> list[Edit]:
    """Sort edits by their place, and drop each that repeats or overlaps an earlier one."""
    kept: list[Edit] = []
    for edit in sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end)):
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
    return kept


def edited(text: str, edits: Iterable[Edit], span: OffsetRange | None = None) -> str:
    """Return a text, or just one span of it, with edits applied. If two overlap, the first wins."""
    position, end = span or (0, len(text))
    pieces = []
    for edit in _without_overlaps(edits):
        if position <= edit.start and edit.end <= end:
            pieces += [text[position : edit.start], edit.text]
            position = edit.end
    return "".join(pieces) + text[position:end]


class _Round(NamedTuple):
    """This holds the spans that one round of edits replaced, and those that took their place."""

    old_spans: list[OffsetRange]
    new_spans: list[OffsetRange]


class Draft:
    """A text that is edited in rounds, with findings that keep their places in it."""

    def __init__(self, text: str, newline: str) -> None:
        self.original = self.text = text
        self._newline = newline
        self._rounds: list[_Round] = []
        # Each finding, with its offset in the original text.
        self._findings: list[tuple[int, Finding]] = []

    def edit(self, edits: Iterable[Edit]) -> None:
        """Apply edits that were worked out on the present text. If two overlap, the first wins.

        A plain newline in an edit becomes the file's own line end.
        """
        applied = [
            edit._replace(text=_BARE_NEWLINE.sub(self._newline, edit.text))
            for edit in _without_overlaps(edits)
        ]
        if not applied:
            return
        spans = _Round([], [])
        growth = 0
        for start, end, text in applied:
            spans.old_spans.append((start, end))
            spans.new_spans.append((start + growth, start + growth + len(text)))
            growth += len(text) - (end - start)
        self._rounds.append(spans)
        self.text = edited(self.text, applied)

    def flag(self, offset: int, finding: Finding) -> None:
        """Record a finding at an offset of the present text."""
        for old_spans, new_spans in reversed(self._rounds):
            offset = _translate(offset, new_spans, old_spans)
        self._findings.append((offset, finding))

    def findings(self, file: str, *, edited: bool) -> list[Finding]:
        """Return one finding per line and code, with lines of the edited text or the original."""
        if not self._findings:
            return []
        starts = line_starts(self.text if edited else self.original)
        rounds = self._rounds if edited else []
        by_line_and_code: dict[tuple[int, str], Finding] = {}
        for offset, finding in self._findings:
            for old_spans, new_spans in rounds:
                offset = _translate(offset, old_spans, new_spans)
            line = bisect_right(starts, offset)
            placed = finding.model_copy(update={"file": file, "line": line})
            by_line_and_code.setdefault((line, finding.code), placed)
        return [by_line_and_code[key] for key in sorted(by_line_and_code)]


def _translate(offset: int, from_spans: list[OffsetRange], to_spans: list[OffsetRange]) -> int:
    """Carry an offset across one round of edits. One inside a replaced span goes to its start."""
    index = bisect_right(from_spans, offset, key=lambda span: span[0]) - 1
    if index < 0:
        return offset
    distance_past_span = offset - from_spans[index][1]
    start, end = to_spans[index]
    return start if distance_past_span < 0 else end + distance_past_span


def line_starts(text: str) -> list[int]:
    """Return the offset at which each line starts."""
    return [0, *(line_end.end() for line_end in LINE_END.finditer(text))]


def space_before(text: str, offset: int) -> int:
    """Return where the run of spaces and tabs that ends at `offset` starts."""
    while offset and text[offset - 1] in " \t":
        offset -= 1
    return offset


def starts_line(text: str, offset: int) -> bool:
    """Return whether only indentation precedes `offset` on its line."""
    start = space_before(text, offset)
    return start == 0 or text[start - 1] in "\r\n"


def separator(text: str, offset: int, inline: str) -> str:
    """Return what separates a new statement from the one at `offset`.

    That is a line end and the same indentation, or `inline` if the statement starts no line.
    """
    if starts_line(text, offset):
        return "\n" + text[space_before(text, offset) : offset]
    return inline


def deletion(text: str, start: int, end: int) -> Edit:
    """Remove a span and the space beside it, and its line too if nothing else is on it."""
    rest = _REST_OF_LINE.match(text, end)
    assert rest
    ends_line = rest[1] is not None
    if not ends_line:
        return Edit(start, rest.end())
    return Edit(space_before(text, start), rest.end() if starts_line(text, start) else end)
