"""Read a notebook's cells as one module, and write changed cells back into its JSON untouched."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from envbuild.core.report import Record
from envbuild.source.python.tree import LINE_END, parse

# Names that stand in for a cell's border and for IPython's syntax while the code is parsed.
STAND_IN = re.compile(r"__envbuild_(\w+?)__(?:; )?")
_BORDER = "__envbuild_cell__\n"
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!(time|timeit|capture|prun)\b)")
_MAGIC = re.compile(r"(\s*)(%time(?:it)? +(?=\w)|[%!?].*|[\w., ]+= *[%!].*|[\w.]+\?\??\s*$)")
_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_MOST_MAGICS = 300


class Place(Record):
    """A place in a notebook as Jupyter shows it. Both count from 1."""

    cell: int
    line: int


@dataclass(frozen=True)
class _Cell:
    number: int
    source: str
    # Where the JSON value of `source` lies in the file.
    start: int
    end: int


class Notebook:
    """`code` is valid Python. Cells that are not are listed in `broken`, and left out."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._magics: list[str] = []
        self._cells: list[_Cell] = []
        self._first_lines: list[int] = []
        self.broken: list[tuple[str, SyntaxError, tuple[int, int, Place]]] = []
        parts, line = [], 1
        for cell in _code_cells(text):
            try:
                code = self._masked(cell.source)
            except SyntaxError as error:
                self.broken.append((cell.source, error, self._place(cell, error.lineno or 1, 0)))
                continue
            self._cells.append(cell)
            self._first_lines.append(line)
            parts.append(f"{code}\n{_BORDER}")
            line += len(LINE_END.findall(parts[-1]))
        self.code = "".join(parts)

    def _masked(self, source: str) -> str:
        """Mask only lines that the parser refuses: a line can also start with the % operator."""
        lines = re.split(r"(?<=\n)", source)
        for _ in range(_MOST_MAGICS):
            try:
                parse("".join(lines))
                break
            except SyntaxError as error:
                at = min(error.lineno or 1, len(lines)) - 1
                if not (magic := _MAGIC.match(lines[at].rstrip("\r\n"))):
                    raise
            last = at
            while lines[last].rstrip().endswith("\\") and last + 1 < len(lines):
                last += 1
            for index in range(at, last + 1):
                line = lines[index]
                start, end = magic.span(2) if index == at else (0, len(line.rstrip("\r\n")))
                indent = line[:start] if index == at else ""
                timed = index == at and magic[2].endswith(" ") and magic[2].startswith("%time")
                name = f"__envbuild_{len(self._magics)}__{'; ' * timed}"
                lines[index] = f"{indent}{name}{line[end:]}"
                self._magics.append(line[start:end])
        parse(code := "".join(lines))
        return code

    def _unmasked(self, code: str) -> str:
        return STAND_IN.sub(lambda name: self._magics[int(name[1])], code)

    def typed_lines(self) -> list[str]:
        """The lines of `code` with their magics."""
        return [
            line if line == _BORDER.strip() else self._unmasked(line) for line in self._code_lines
        ]

    def place(self, line: int, column: int) -> tuple[int, int, Place]:
        """The line and column in the JSON of a place in `code`, and its cell."""
        index = bisect_right(self._first_lines, line) - 1
        column = len(self._unmasked(self._code_lines[line - 1][:column]))
        return self._place(self._cells[index], line - self._first_lines[index] + 1, column)

    @cached_property
    def _code_lines(self) -> list[str]:
        return LINE_END.split(self.code)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(end.end() for end in LINE_END.finditer(self._text))]

    def _place(self, cell: _Cell, line: int, column: int) -> tuple[int, int, Place]:
        starts = [0, *(end.end() for end in LINE_END.finditer(cell.source))]
        wanted, offset = starts[min(line, len(starts)) - 1] + column, cell.start
        for string in _STRING.finditer(self._text, cell.start, cell.end):
            text = json.loads(string[0])
            if wanted < len(text):
                before = json.dumps(text[:wanted], ensure_ascii=string[0].isascii())
                offset = string.start() + len(before) - 1
                break
            wanted -= len(text)
        row = bisect_right(self._line_starts, offset)
        return row, offset - self._line_starts[row - 1], Place(cell=cell.number, line=line)

    def with_code(self, code: str) -> str:
        """The file's text with `code` in place of `self.code`."""
        sources = re.split(rf"\r?\n{_BORDER}", code)
        pieces, done = [], 0
        for cell, source in zip(self._cells, map(self._unmasked, sources), strict=False):
            if source != cell.source:
                old = self._text[cell.start : cell.end]
                pieces += [self._text[done : cell.start], _encoded_like(old, source)]
                done = cell.end
        return "".join([*pieces, self._text[done:]])


def _code_cells(text: str) -> Iterator[_Cell]:
    try:
        document = json.loads(text)
        language = document.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = [(cell["cell_type"], cell["source"]) for cell in document["cells"]]
        sources = ["".join(source) for _, source in cells]
    except json.JSONDecodeError as error:
        raise SyntaxError(f"not JSON: {error.msg}", (None, error.lineno, 1, None)) from None
    except (AttributeError, KeyError, TypeError, RecursionError, ValueError):
        raise SyntaxError("not a notebook of format 4") from None
    if not str(language).lower().startswith("python"):
        return
    keys = _SOURCE_KEY.finditer(text)
    values = ((key.end(), *json.JSONDecoder().raw_decode(text, key.end())) for key in keys)
    for number, ((kind, stored), source) in enumerate(zip(cells, sources, strict=True), 1):
        # Metadata and outputs may have keys of the same name.
        found = next(((start, end) for start, value, end in values if value == stored), None)
        if found and kind == "code" and not _OTHER_LANGUAGE.match(source):
            yield _Cell(number, source, *found)


def _encoded_like(old: str, source: str) -> str:
    """A string, or a list of lines with the old list's spacing."""
    escaped = old.isascii()
    if old.startswith('"'):
        return json.dumps(source, ensure_ascii=escaped)
    strings = list(_STRING.finditer(old))
    head, tail = old[: strings[0].start()], old[strings[-1].end() :]
    between = old[strings[0].end() : strings[1].start()] if len(strings) > 1 else f",{head[1:]}"
    lines = filter(None, re.split(r"(?<=\n)", source))
    return head + between.join(json.dumps(line, ensure_ascii=escaped) for line in lines) + tail
