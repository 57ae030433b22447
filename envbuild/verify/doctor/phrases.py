"""Find a message in a log, whatever its case, spacing, quotes and line breaks.

A phrase is the message's own text. `{name}` takes one word and `...` skips a little.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice, pairwise, product

from pycxxfilt import itanium_demangle

from envbuild.verify.doctor.text import without_digits

FIELD = re.compile(r"\{(\w+)\}")
_WILDCARD = re.compile(r"(\{\w+\}|\.\.\.)")
_LONGEST_WORD = 1000
_LONGEST_SKIP = 300
# A word at the end of a line may or may not go on in the next one.
_MOST_READINGS = 8
_MOST_WRAPS = 30
_QUOTES = re.compile(r"""\\["']|["'`\u2018-\u201f«»「」]""")
_ORDINARY_WORD = re.compile(r"[a-z]{3,}")
# As in JSON logs and notebooks, but not in the path bin\nvcc.
_ESCAPED_BREAK = re.compile(r"\\n(?![a-z])")
_PUNCTUATION = ".,;:!()[]{}<>*"

# The words that a phrase caught, by the names of its fields.
Words = Mapping[str, str]


def searchable(lines: Iterable[str]) -> str:
    """Join the lines, with plain characters, single spaces and no quotes."""
    plain = unicodedata.normalize("NFKC", "\n".join(lines))
    plain = _QUOTES.sub("", _ESCAPED_BREAK.sub(" ", plain))
    return "\n".join(" ".join(line.split()) for line in plain.split("\n"))


def squeezed(text: str) -> str:
    """Return the text in lower case, without any white space."""
    return "".join(text.lower().split())


def outline(text: str) -> bytes:
    """Return the text without case, spaces or digits, for `Phrase.may_be_in`."""
    return without_digits(squeezed(text))


def demangled(symbol: str) -> str | None:
    """Return the C++ name that a linker's symbol stands for, or None if it is no such symbol."""
    if symbol.startswith("_Z"):  # or else `i` would be read as the type int
        with suppress(ValueError):
            return itanium_demangle(symbol)
    return None


@dataclass(frozen=True)
class Hit:
    """A phrase occurs here. `start` and `end` bound its fixed text."""

    start: int
    end: int
    words: Words


class Phrase:
    """This is a message to search for: pieces of fixed text, with wildcards between them.

    A `{word}` at either end is no part of the regular expression. Where it ends is in doubt if
    the log wraps its lines, so each reading of it is tried.
    """

    def __init__(self, text: str) -> None:
        parts = _WILDCARD.split(text)
        literals = [searchable([literal]) for literal in parts[::2]]
        wildcards = parts[1::2]
        self.fields = FIELD.findall(text)
        self._first_field = None
        self._last_field = None
        if wildcards and not literals[0] and wildcards[0] != "...":
            self._first_field = wildcards.pop(0).strip("{}")
            literals.pop(0)
        if wildcards and not literals[-1] and wildcards[-1] != "...":
            self._last_field = wildcards.pop().strip("{}")
            literals.pop()
        if not all(literals):
            raise ValueError(f"{text!r} needs fixed text around `...` and between its {{words}}")
        if len(wildcards) > 3 or len(set(self.fields)) < len(self.fields):
            raise ValueError(f"{text!r} repeats a {{word}}, or has over three inner wildcards")
        self._literals = literals
        self._inner_wildcards = wildcards
        self._outlines = [outline(literal) for literal in literals]

    def may_be_in(self, text_outline: bytes) -> bool:
        """Return whether the text with this outline is worth searching."""
        return all(part in text_outline for part in self._outlines)

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        pattern = _wrappable(self._literals[0])
        for wildcard, literal in zip(self._inner_wildcards, self._literals[1:], strict=True):
            if wildcard == "...":
                pattern += f".{{0,{_LONGEST_SKIP}}}?"
            else:
                pattern += f" ?([^ ]{{1,{_LONGEST_WORD}}}?) ?"
            pattern += _wrappable(literal)
        return re.compile(pattern, re.IGNORECASE | re.DOTALL)

    def hits(
        self,
        text: str,
        shapes: Mapping[str, re.Pattern[str]],
        look_up: Callable[[Words], Words | None] | None = None,
    ) -> Iterator[Hit]:
        """Yield each occurrence in a searchable text.

        Its words must match their `shapes`, and `look_up` must know them and may add more.
        """
        for match in self._regex.finditer(text):
            options = []
            for field, readings in self._readings(text, match).items():
                options.append(_fitting_readings(field, readings, shapes.get(field)))
            for choice in islice(product(*options), _MOST_READINGS):
                words: dict[str, str] = {}
                for caught in reversed(choice):  # if two give one name, the first counts
                    words.update(caught)
                more_words = look_up(words) if look_up else {}
                if more_words is not None:
                    yield Hit(match.start(), match.end(), {**words, **more_words})
                    break

    def _readings(self, text: str, match: re.Match[str]) -> dict[str, list[str]]:
        """Return, for each field, the words that it may stand for at this match."""
        start, end = match.span()
        inner = [wildcard.strip("{}") for wildcard in self._inner_wildcards if wildcard != "..."]
        readings = {}
        for field, word in zip(inner, match.groups(), strict=True):
            readings[field] = [word.replace("\n", "")]
        if self._first_field:
            readings[self._first_field] = _last_words(text[max(start - _LONGEST_WORD, 0) : start])
        if self._last_field:
            readings[self._last_field] = _first_words(text[end : end + _LONGEST_WORD])
        return readings


def _wrappable(literal: str) -> str:
    """Return a pattern for fixed text that allows a line break between any two characters."""
    return r"\s{0,2}".join(re.escape(character) for character in squeezed(literal))


def _first_words(text: str) -> list[str]:
    """Return the first word, and what it would be if each line break after it were a wrap."""
    pieces = text.lstrip().partition(" ")[0].split("\n", _MOST_WRAPS)
    return list(accumulate(pieces))


def _last_words(text: str) -> list[str]:
    """Return the last word, and what it would be if each line break before it were a wrap."""
    word = text.rstrip().rpartition(" ")[2].rpartition(":")[2]
    pieces = word.rsplit("\n", _MOST_WRAPS)
    return list(accumulate(reversed(pieces), lambda tail, piece: piece + tail))


def _without_punctuation(word: str) -> str:
    """Strip the punctuation around a word. A relative path keeps its dots."""
    word = word.rstrip(_PUNCTUATION)
    return word if word.startswith(("./", "../")) else word.lstrip(_PUNCTUATION)


def _demangled_reading(readings: list[str]) -> str | None:
    """Return the C++ name of the longest reading that is a valid symbol.

    An ordinary word on the next line can pass for more arguments: "done" is four types. So a
    reading that ends in such a word is tried last.
    """
    likely = []
    for shorter, reading in pairwise(["", *readings]):
        if not _ORDINARY_WORD.fullmatch(reading[len(shorter) :]):
            likely.append(reading)
    for reading in (*reversed(likely), *readings):
        name = demangled(reading.partition("@")[0])
        if name:
            return name
    return None


def _fitting_readings(
    field: str, readings: list[str], shape: re.Pattern[str] | None
) -> list[dict[str, str]]:
    """Return the readings that have the shape, shortest first, each with the shape's groups."""
    words = list(dict.fromkeys(_without_punctuation(reading) for reading in readings))
    if field == "symbol":
        name = _demangled_reading(words)
        if name:
            words = [name]
    fitting = []
    for word in words:
        if not word:
            continue
        if shape is None:
            fitting.append({field: word})
        elif match := shape.fullmatch(word):
            fitting.append({field: word, **match.groupdict("")})
    return fitting
