"""As much of the shape of C++ as porting needs, read without running the preprocessor."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from envbuild.source.draft import OffsetRange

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
_DIRECTIVE = re.compile(r"^[ \t]*(#[ \t]*(\w*).*)", re.MULTILINE)
_HEADER = re.compile(r'[<"]([^>"]+)[>"]')
_BRACKET = re.compile(r"[()\[\]{}]")
_BRACKET_OR_COMMA = re.compile(r"[(\[{,]")
_OPENER = {")": "(", "]": "[", "}": "{"}
# How far back to look for the words that precede a bracket.
_LOOK_BACK = 200

# The open conditionals, outermost first. Each is its lines so far: ("#ifdef A", "#else").
Conditions = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Directive:
    start: int
    end: int
    word: str
    # The conditions that hold after the directive.
    conditions: Conditions


@dataclass(frozen=True)
class Include:
    directive: Directive
    header: str
    span: OffsetRange


def _blanked(found: re.Match[str]) -> str:
    if found["blank"]:
        return " " * len(found[0])
    return '"' + " " * (len(found[0]) - 2) + '"' if found["literal"] else found[0]


class Code:
    """`mask` is `text` with comments, spliced line ends and the insides of literals blanked."""

    def __init__(self, text: str) -> None:
        self.text = text
        mask = _LITERAL_OR_COMMENT.sub(_blanked, text)
        self.mask = mask.replace("\r\n", " \n").replace("\r", "\n")

    @cached_property
    def directives(self) -> list[Directive]:
        directives = []
        conditions: Conditions = ()
        for found in _DIRECTIVE.finditer(self.mask):
            word, line = found[2], " ".join(found[1].split())
            if word.startswith("if"):
                conditions = (*conditions, (line,))
            elif word.startswith("el") and conditions:
                conditions = (*conditions[:-1], (*conditions[-1], line))
            elif word == "endif":
                conditions = conditions[:-1]
            end = found.end() - (self.text[found.end() - 1] == "\r")
            directives.append(Directive(found.start(1), end, word, conditions))
        return directives

    @cached_property
    def includes(self) -> list[Include]:
        return [
            Include(directive, found[1], found.span(1))
            for directive in self.directives
            if directive.word == "include"
            and (found := _HEADER.search(self.text, directive.start, directive.end))
        ]

    def _last_directive(self, offset: int) -> Directive | None:
        index = bisect_right(self.directives, offset, key=lambda directive: directive.start)
        return self.directives[index - 1] if index else None

    def directive_at(self, offset: int) -> Directive | None:
        last = self._last_directive(offset)
        return last if last and offset < last.end else None

    def conditions(self, offset: int) -> Conditions:
        last = self._last_directive(offset)
        return last.conditions if last else ()

    @cached_property
    def _brackets(
        self,
    ) -> tuple[dict[int, int], dict[int, int | None], list[tuple[int, int | None]]]:
        """Each opener's closer and parent, and the innermost opener from each offset on."""
        closers: dict[int, int] = {}
        parents: dict[int, int | None] = {}
        innermost: list[tuple[int, int | None]] = [(0, None)]

        def read(start: int, end: int, top: int | None) -> int | None:
            innermost.append((start, top))
            for found in _BRACKET.finditer(self.mask, start, end):
                if found[0] not in _OPENER:
                    parents[found.start()], top = top, found.start()
                elif top is not None and self.mask[top] == _OPENER[found[0]]:
                    closers[top], top = found.start(), parents[top]
                innermost.append((found.end(), top))
            return top

        top, done = None, 0
        # Each branch of a conditional starts with the brackets that were open before it.
        forks: list[int | None] = []
        for directive in self.directives:
            top, done = read(done, directive.start, top), directive.end
            read(directive.start, directive.end, None)
            if directive.word.startswith("if"):
                forks.append(top)
            elif directive.word.startswith("el") and forks:
                top = forks[-1]
            elif directive.word == "endif" and forks:
                forks.pop()
        read(done, len(self.mask), top)
        return closers, parents, innermost

    def closer(self, opener: int) -> int | None:
        return self._brackets[0].get(opener)

    def opener(self, offset: int) -> int | None:
        """The innermost bracket that is open at `offset`."""
        innermost = self._brackets[2]
        return innermost[bisect_right(innermost, offset, key=lambda item: item[0]) - 1][1]

    def is_nested(self, directive: int) -> bool:
        """Whether a bracket is open around the directive that starts at this offset."""
        found = self.directive_at(directive)
        return found is not None and self.opener(found.end) is not None

    def before(self, offset: int) -> str:
        """The code that leads up to `offset`, less the space at its end."""
        while offset and self.mask[offset - 1].isspace():
            offset -= 1
        return self.mask[max(0, offset - _LOOK_BACK) : offset]

    def starts_statement(self, offset: int) -> bool:
        """Whether a statement can be put in front of `offset` with no change of meaning."""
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
        """The arguments in a parenthesis, trimmed. None if it is not closed."""
        closer = self.closer(opener)
        if closer is None:
            return None
        spans = []
        start = position = opener + 1
        while found := _BRACKET_OR_COMMA.search(self.mask, position, closer):
            position = self.closer(found.start()) or found.end()
            if found[0] == ",":
                spans.append(self._trimmed(start, found.start()))
                start = position
        last = self._trimmed(start, closer)
        return [*spans, last] if spans or last[0] < last[1] else []

    def _trimmed(self, start: int, end: int) -> OffsetRange:
        piece = self.mask[start:end]
        start += len(piece) - len(piece.lstrip())
        return start, start + len(piece.strip())
