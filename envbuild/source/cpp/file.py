"""Read one C, C++ or CUDA file without running the preprocessor.

This is not a parser. It blanks comments and literals, lists the directives and pairs the brackets,
which still works where a parser gives up: in a macro's body, and on an `#ifdef` that splits the
head of a function.
"""

import codecs
import os
import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from envbuild.source.draft import OffsetRange, line_starts

_LITERAL_OR_COMMENT = re.compile(
    r"""
    (?=[/\\"'uULR\d])   # most characters fail here, which is much faster than failing below
    (?:
      (?P<blank> //(?:\\\r\n|\\[\r\n]|[^\r\n])*+ | /\*.*?(?:\*/|\Z) | \\(?:\r\n|[\r\n]) )
    | (?P<literal> \b(?:u8|[uUL])?R"(?P<mark>[^\s()\\]{0,16})\(.*?(?:\)(?P=mark)"|\Z)
                 | "(?:\\\r\n|\\.|[^"\\\r\n])*+"
                 | '(?:\\.|[^'\\\r\n]){1,10}' )
    | \b\d\w*(?:'\w+)+   # a number with separators, which open no literal
    )
    """,
    re.VERBOSE | re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[ \t]*(?P<line>#[ \t]*(?P<keyword>\w*).*)", re.MULTILINE)
_HEADER = re.compile(r'[<"]([^>"]+)[>"]')
# Cython and Fortran include a file with no `#`.
_INCLUDE_STATEMENT = re.compile(r'^[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)
_BRACKET = re.compile(r"[()\[\]{}]")
_OPENER_OR_COMMA = re.compile(r"[(\[{,]")
_OPENER_OF = {")": "(", "]": "[", "}": "{"}
# How many characters `CppFile.code_before` returns.
LOOK_BACK = 200

# The open conditionals, outermost first. Each is its lines so far: ("#ifdef A", "#else").
Conditions = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Directive:
    """A directive is a preprocessor line, together with the lines that continue it."""

    start: int
    end: int
    # The word after the `#`, such as "include" or "ifdef".
    keyword: str
    # The conditions that hold after the directive.
    conditions: Conditions


@dataclass(frozen=True)
class Include:
    """An include is an `#include` directive that names its header in quotes or angle brackets."""

    directive: Directive
    # The name as written, without the quotes or brackets, and where that name is in the text.
    header: str
    span: OffsetRange
    line: int


class CppFile:
    """A C++ file holds its `text`, and a `mask` of the same length in which to search for code.

    The mask is the text with comments, line continuations and the insides of literals turned into
    spaces, and every line end turned into "\\n". An offset means the same place in both.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        mask = _LITERAL_OR_COMMENT.sub(_blank_out, text)
        self.mask = mask.replace("\r\n", " \n").replace("\r", "\n")

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read a file that will not be edited, so that its headers are spelled as paths are."""
        return cls(os.fsdecode(content.removeprefix(codecs.BOM_UTF8)))

    @cached_property
    def directives(self) -> list[Directive]:
        """List the preprocessor's directives, in order."""
        directives = []
        conditions: Conditions = ()
        for match in _DIRECTIVE.finditer(self.mask):
            keyword = match["keyword"]
            line = " ".join(match["line"].split())
            if keyword.startswith("if"):
                conditions = (*conditions, (line,))
            elif keyword.startswith("el") and conditions:
                conditions = (*conditions[:-1], (*conditions[-1], line))
            elif keyword == "endif":
                conditions = conditions[:-1]
            end = self.before_carriage_return(match.end())
            directives.append(Directive(match.start("line"), end, keyword, conditions))
        return directives

    @cached_property
    def includes(self) -> list[Include]:
        """List the `#include`s, under whatever condition, but not those in comments."""
        includes = []
        starts = line_starts(self.text)
        for directive in self.directives:
            if directive.keyword != "include":
                continue
            header = _HEADER.search(self.text, directive.start, directive.end)
            if header:
                line = bisect_right(starts, directive.start)
                includes.append(Include(directive, header[1], header.span(1), line))
        return includes

    def included_names(self) -> set[str]:
        """Return the name of every file that this one may include, even if it is not C++.

        Use this to learn which files a build reads, where a name too many does no harm. It adds
        the `include "name"` statements of Cython and Fortran, whose comments the mask misreads.
        """
        names = {include.header for include in self.includes}
        return names.union(_INCLUDE_STATEMENT.findall(self.text))

    def before_carriage_return(self, line_end: int) -> int:
        """Return where a line ends in the text, given where it ends in the mask.

        The mask turns the "\\r" of "\\r\\n" into a space, so its line is one character longer.
        """
        return line_end - 1 if self.text[line_end - 1] == "\r" else line_end

    def directive_at(self, offset: int) -> Directive | None:
        """Return the directive that `offset` is part of, if any."""
        last = self._last_directive(offset)
        return last if last and offset < last.end else None

    def conditions(self, offset: int) -> Conditions:
        """Return the conditionals that are open at `offset`."""
        last = self._last_directive(offset)
        return last.conditions if last else ()

    def _last_directive(self, offset: int) -> Directive | None:
        index = bisect_right(self.directives, offset, key=lambda directive: directive.start)
        return self.directives[index - 1] if index else None

    @cached_property
    def _brackets(self) -> "_Brackets":
        return _Brackets(self.mask, self.directives)

    def closer(self, opener: int) -> int | None:
        """Return the offset of the bracket that closes the one at `opener`, if any does."""
        return self._brackets.closers.get(opener)

    def opener(self, offset: int) -> int | None:
        """Return the offset of the innermost bracket that is open at `offset`, if any is."""
        return self._brackets.open_at(offset)

    def is_nested(self, directive: Directive) -> bool:
        """Return whether a directive is inside brackets, such as a namespace's or a function's."""
        return self.opener(directive.end) is not None

    def code_before(self, offset: int) -> str:
        """Return the masked code that leads up to `offset`, without the space at its end."""
        while offset and self.mask[offset - 1].isspace():
            offset -= 1
        return self.mask[max(0, offset - LOOK_BACK) : offset]

    def starts_statement(self, offset: int) -> bool:
        """Return whether a statement can be put in front of `offset` with no change of meaning."""
        opener = self.opener(offset)
        if self.directive_at(offset) or (opener is not None and self.mask[opener] != "{"):
            return False
        while offset:
            if directive := self.directive_at(offset - 1):
                offset = directive.start
            elif self.mask[offset - 1].isspace():
                offset -= 1
            else:
                return self.mask[offset - 1] in ";{}"
        return True

    def arguments(self, opener: int) -> list[OffsetRange] | None:
        """Return where each argument in a parenthesis is, or None if it is never closed."""
        closer = self.closer(opener)
        if closer is None:
            return None
        arguments = []
        start = position = opener + 1
        while match := _OPENER_OR_COMMA.search(self.mask, position, closer):
            # Jump over inner brackets, whose commas do not count.
            position = self.closer(match.start()) or match.end()
            if match[0] == ",":
                arguments.append(self._without_spaces(start, match.start()))
                start = position
        if arguments or self.mask[start:closer].strip():
            arguments.append(self._without_spaces(start, closer))
        return arguments

    def _without_spaces(self, start: int, end: int) -> OffsetRange:
        piece = self.mask[start:end]
        start += len(piece) - len(piece.lstrip())
        return start, start + len(piece.strip())


def _blank_out(match: re.Match[str]) -> str:
    """Return what stands in the mask for a comment, a literal or a number."""
    if match["blank"]:
        return " " * len(match[0])
    if match["literal"]:
        return '"' + " " * (len(match[0]) - 2) + '"'
    return match[0]


class _Brackets:
    """The nesting of a file's brackets. Each bracket is known by its offset."""

    def __init__(self, mask: str, directives: list[Directive]) -> None:
        """Pair up the brackets of the code between the directives, and of each directive."""
        self._mask = mask
        self.closers: dict[int, int] = {}
        self._parents: dict[int, int | None] = {}
        # Each offset at which the innermost open bracket changes, and that bracket.
        self._changes: list[tuple[int, int | None]] = [(0, None)]

        innermost = None
        position = 0
        # Each branch of a conditional starts with the brackets that were open before its `#if`.
        open_before_if: list[int | None] = []
        for directive in directives:
            innermost = self._read(position, directive.start, innermost)
            # A macro's brackets pair up among themselves.
            self._read(directive.start, directive.end, None)
            position = directive.end
            if directive.keyword.startswith("if"):
                open_before_if.append(innermost)
            elif directive.keyword.startswith("el") and open_before_if:
                innermost = open_before_if[-1]
            elif directive.keyword == "endif" and open_before_if:
                open_before_if.pop()
        self._read(position, len(mask), innermost)

    def _read(self, start: int, end: int, innermost: int | None) -> int | None:
        """Record the brackets of a range, and return the innermost that is open at its end."""
        self._changes.append((start, innermost))
        for bracket in _BRACKET.finditer(self._mask, start, end):
            if bracket[0] not in _OPENER_OF:
                self._parents[bracket.start()] = innermost
                innermost = bracket.start()
            elif innermost is not None and self._mask[innermost] == _OPENER_OF[bracket[0]]:
                self.closers[innermost] = bracket.start()
                innermost = self._parents[innermost]
            self._changes.append((bracket.end(), innermost))
        return innermost

    def open_at(self, offset: int) -> int | None:
        index = bisect_right(self._changes, offset, key=lambda change: change[0])
        _, innermost = self._changes[index - 1]
        return innermost
