"""Read a notebook's cells as one module, and write changed cells back into its JSON.

The JSON is edited as text, so that its spacing, its escapes and its outputs stay as they are.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from envbuild.core.report import Record
from envbuild.source.draft import LINE_END, Edit, OffsetRange, edited, line_starts
from envbuild.source.python.file import PythonFile

# Names that stand in for the end of a cell and for IPython's syntax while the code is parsed.
STAND_IN = re.compile(r"__envbuild_(\w+?)__(?:; )?")
_END_OF_CELL = "__envbuild_cell__"
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!(time|timeit|capture|prun)\b)")
# The indentation, and then: `%time ` before Python, a whole line of `%`, `!` or `?`, an assignment
# from such a line, or `name?`.
_MAGIC = re.compile(r"(\s*)(%time(?:it)? +(?=\w)|[%!?].*|[\w., ]+= *[%!].*|[\w.]+\?\??\s*$)")
_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_AFTER_NEWLINE = re.compile(r"(?<=\n)")
_MOST_MAGICS_IN_CELL = 300


class Place(Record):
    """A place in a notebook as Jupyter shows it. Both numbers count from 1."""

    cell: int
    line: int


class FilePlace(NamedTuple):
    """A place in a stored file. The line counts from 1, and the column from 0."""

    line: int
    column: int
    in_notebook: Place | None = None


class BrokenCell(NamedTuple):
    """A cell of code that cannot be parsed."""

    source: str
    problem: str
    place: FilePlace


@dataclass(frozen=True)
class _Cell:
    number: int
    source: str
    # Where the JSON value of `source` lies in the file.
    start: int
    end: int


class Notebook:
    """A notebook whose cells are joined into `code`, which is valid Python.

    Cells that are not valid are left out, and listed in `broken_cells`. The constructor raises
    SyntaxError if the text is no notebook.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        # The text that each numbered stand-in replaced.
        self._magics: list[str] = []
        self._cells: list[_Cell] = []
        # The line of `code` at which each of those cells starts.
        self._first_lines: list[int] = []
        self.broken_cells: list[BrokenCell] = []
        pieces, next_line = [], 1
        for cell in _code_cells(text):
            try:
                piece = f"{self._mask_magics(cell.source)}\n{_END_OF_CELL}\n"
            except SyntaxError as error:
                place = self._place_in_file(cell, error.lineno or 1, 0)
                self.broken_cells.append(BrokenCell(cell.source, error.msg, place))
                continue
            self._cells.append(cell)
            self._first_lines.append(next_line)
            pieces.append(piece)
            next_line += len(LINE_END.findall(piece))
        self.code = "".join(pieces)

    def _mask_magics(self, source: str) -> str:
        """Replace IPython's syntax with stand-ins. Raise SyntaxError if the cell is still invalid.

        Only lines that the parser refuses are masked: a line can also start with the % operator.
        """
        lines = _AFTER_NEWLINE.split(source)
        for _ in range(_MOST_MAGICS_IN_CELL):
            try:
                return PythonFile("".join(lines)).text
            except SyntaxError as error:
                index = min(error.lineno or 1, len(lines)) - 1
                magic = _MAGIC.match(lines[index].rstrip("\r\n"))
                if not magic:
                    raise
                self._mask_magic(lines, index, magic)
        return PythonFile("".join(lines)).text

    def _mask_magic(self, lines: list[str], index: int, magic: re.Match[str]) -> None:
        """Mask the magic at `lines[index]`, and the lines that backslashes join to it."""
        line = lines[index]
        indentation, command = magic.groups()
        stand_in = self._new_stand_in(command)
        if command.startswith("%time") and command.endswith(" "):
            stand_in += "; "  # the rest of the line is Python
        lines[index] = indentation + stand_in + line[magic.end() :]
        while line.rstrip().endswith("\\") and index + 1 < len(lines):
            index += 1
            line = lines[index]
            content = line.rstrip("\r\n")
            lines[index] = self._new_stand_in(content) + line[len(content) :]

    def _new_stand_in(self, magic: str) -> str:
        self._magics.append(magic)
        return f"__envbuild_{len(self._magics) - 1}__"

    def _unmask(self, code: str) -> str:
        return STAND_IN.sub(lambda stand_in: self._magics[int(stand_in[1])], code)

    @cached_property
    def _code_lines(self) -> list[str]:
        return LINE_END.split(self.code)

    @cached_property
    def _file_line_starts(self) -> list[int]:
        return line_starts(self._text)

    def lines_as_typed(self) -> list[str]:
        """Return the lines of `code` with their magics put back."""
        return [line if line == _END_OF_CELL else self._unmask(line) for line in self._code_lines]

    def place(self, line: int, column: int) -> FilePlace:
        """Return where a place in `code` lies in the JSON, and in which cell."""
        index = bisect_right(self._first_lines, line) - 1
        line_in_cell = line - self._first_lines[index] + 1
        typed_column = len(self._unmask(self._code_lines[line - 1][:column]))
        return self._place_in_file(self._cells[index], line_in_cell, typed_column)

    def _place_in_file(self, cell: _Cell, line: int, column: int) -> FilePlace:
        starts = line_starts(cell.source)
        offset = self._offset_in_file(cell, starts[min(line, len(starts)) - 1] + column)
        file_line = bisect_right(self._file_line_starts, offset)
        file_column = offset - self._file_line_starts[file_line - 1]
        return FilePlace(file_line, file_column, Place(cell=cell.number, line=line))

    def _offset_in_file(self, cell: _Cell, offset: int) -> int:
        """Turn an offset in a cell's source into one in the JSON, where escapes take more room."""
        for string in _JSON_STRING.finditer(self._text, cell.start, cell.end):
            decoded = json.loads(string[0])
            if offset < len(decoded):
                encoded = json.dumps(decoded[:offset], ensure_ascii=string[0].isascii())
                return string.start() + len(encoded) - 1  # less its closing quote
            offset -= len(decoded)
        return cell.start

    def with_code(self, code: str) -> str:
        """Return the file's text with `code` in place of `self.code`."""
        masked_sources = re.split(rf"\r?\n{_END_OF_CELL}\n", code)
        edits = []
        for cell, masked in zip(self._cells, masked_sources, strict=False):
            source = self._unmask(masked)
            if source != cell.source:
                old_json = self._text[cell.start : cell.end]
                edits.append(Edit(cell.start, cell.end, _encode_like(old_json, source)))
        return edited(self._text, edits)


def _code_cells(text: str) -> Iterator[_Cell]:
    """Yield the cells that hold Python. Raise SyntaxError if the text is no notebook."""
    try:
        document = json.loads(text)
        language = document.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = [(cell["cell_type"], cell["source"]) for cell in document["cells"]]
        sources = ["".join(stored) for _, stored in cells]
    except json.JSONDecodeError as error:
        raise SyntaxError(f"not JSON: {error.msg}", (None, error.lineno, 1, None)) from None
    except (AttributeError, KeyError, TypeError, RecursionError, ValueError):
        raise SyntaxError("not a notebook of format 4") from None
    if not str(language).lower().startswith("python"):
        return
    source_keys = _SOURCE_KEY.finditer(text)
    for number, ((kind, stored), source) in enumerate(zip(cells, sources, strict=True), 1):
        span = _find_value(text, source_keys, stored)
        if span and kind == "code" and not _OTHER_LANGUAGE.match(source):
            yield _Cell(number, source, *span)


def _find_value(text: str, keys: Iterator[re.Match[str]], wanted: object) -> OffsetRange | None:
    """Advance `keys` to the next one whose JSON value is `wanted`, and return that value's span.

    The value is compared because metadata and outputs may have keys of the same name.
    """
    for key in keys:
        value, end = json.JSONDecoder().raw_decode(text, key.end())
        if value == wanted:
            return key.end(), end
    return None


def _encode_like(old_json: str, source: str) -> str:
    """Encode a cell's source as its old one was: one string, or a list with the same spacing."""
    ensure_ascii = old_json.isascii()
    if old_json.startswith('"'):
        return json.dumps(source, ensure_ascii=ensure_ascii)
    strings = list(_JSON_STRING.finditer(old_json))
    opening, closing = old_json[: strings[0].start()], old_json[strings[-1].end() :]
    if len(strings) > 1:
        separator = old_json[strings[0].end() : strings[1].start()]
    else:
        separator = "," + opening.removeprefix("[")
    lines = [line for line in _AFTER_NEWLINE.split(source) if line]
    encoded_lines = [json.dumps(line, ensure_ascii=ensure_ascii) for line in lines]
    return opening + separator.join(encoded_lines) + closing
