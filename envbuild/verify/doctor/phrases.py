"""Find a message in a log, whatever its case, spacing, quotes and line breaks.

A phrase is the message's own text. `{name}` takes one word and `...` skips a little.
"""

import re
import unicodedata
from collections import ChainMap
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
_QUOTES = re.compile(r"""\\["']|["'`\u2018-\u201f«»「」]""")
_ORDINARY = re.compile(r"[a-z]{3,}")
# As in JSON logs and notebooks, but not in the path bin\nvcc.
_ESCAPED_BREAK = re.compile(r"\\n(?![a-z])")
_PUNCTUATION = ".,;:!()[]{}<>*"

Words = Mapping[str, str]


def searchable(lines: Iterable[str]) -> str:
    """The same lines with plain characters, single spaces and no quotes."""
    plain = unicodedata.normalize("NFKC", "\n".join(lines))
    plain = _QUOTES.sub("", _ESCAPED_BREAK.sub(" ", plain))
    return "\n".join(" ".join(line.split()) for line in plain.split("\n"))


def squeezed(text: str) -> str:
    return "".join(text.lower().split())


def outline(text: str) -> bytes:
    """The text without case, spaces or digits, for a quick test of whether a phrase is in it."""
    return without_digits(squeezed(text))


def demangled(symbol: str) -> str | None:
    if symbol.startswith("_Z"):  # or else `i` would be read as the type int
        with suppress(ValueError):
            return itanium_demangle(symbol)
    return None


@dataclass(frozen=True)
class Hit:
    """`start` and `end` bound the phrase's fixed text."""

    start: int
    end: int
    words: Words


class Phrase:
    def __init__(self, text: str) -> None:
        parts = _WILDCARD.split(text)
        literals = [searchable([literal]) for literal in parts[::2]]
        wildcards = parts[1::2]
        self.fields = FIELD.findall(text)
        self._before = wildcards.pop(0)[1:-1] if wildcards and not literals[0] else None
        self._after = wildcards.pop()[1:-1] if wildcards and not literals[-1] else None
        self._literals = literals[bool(self._before) : -1 if self._after else None]
        self._wildcards = wildcards
        if not all(self._literals) or not self._literals or "." in (self._before, self._after):
            raise ValueError(f"{text!r} needs fixed text around `...` and between its {{words}}")
        if len(wildcards) > 3 or len(set(self.fields)) < len(self.fields):
            raise ValueError(f"{text!r} repeats a {{word}}, or has over three inner wildcards")
        self._outlines = [outline(literal) for literal in self._literals]

    def may_be_in(self, text_outline: bytes) -> bool:
        return all(part in text_outline for part in self._outlines)

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        fixed = [r"\s{0,2}".join(map(re.escape, squeezed(text))) for text in self._literals]
        gaps = [
            f".{{0,{_LONGEST_SKIP}}}?" if wildcard == "..." else f" ?([^ ]{{1,{_LONGEST_WORD}}}?) ?"
            for wildcard in self._wildcards
        ]
        pattern = "".join(text + gap for text, gap in zip(fixed, [*gaps, ""], strict=True))
        return re.compile(pattern, re.IGNORECASE | re.DOTALL)

    def hits(
        self,
        text: str,
        shapes: Mapping[str, re.Pattern[str]],
        look_up: Callable[[Words], Words | None] | None = None,
    ) -> Iterator[Hit]:
        """Each occurrence in searchable `text` whose words have the shapes and can be looked up."""
        inner = [wildcard[1:-1] for wildcard in self._wildcards if wildcard != "..."]
        for match in self._regex.finditer(text):
            start, end = match.span()
            readings = {
                name: [word.replace("\n", "")]
                for name, word in zip(inner, match.groups(), strict=True)
            }
            if self._before:
                readings[self._before] = _ending(text[max(start - _LONGEST_WORD, 0) : start])
            if self._after:
                readings[self._after] = _beginning(text[end : end + _LONGEST_WORD])
            fitting = (_fitting(name, each, shapes.get(name)) for name, each in readings.items())
            for choice in islice(product(*fitting), _MOST_READINGS):
                words = dict(ChainMap(*choice))
                more = look_up(words) if look_up else {}
                if more is not None:
                    yield Hit(start, end, {**words, **more})
                    break


def _beginning(text: str) -> list[str]:
    """The first word, and what it would be if each line break after it were a wrap."""
    return list(accumulate(text.lstrip().partition(" ")[0].split("\n", 30)))


def _ending(text: str) -> list[str]:
    word = text.rstrip().rpartition(" ")[2].rpartition(":")[2]
    return list(accumulate(reversed(word.rsplit("\n", 30)), lambda tail, part: part + tail))


def _bare(word: str) -> str:
    """Without the punctuation around it. A relative path keeps its dots."""
    word = word.rstrip(_PUNCTUATION)
    return word if word.startswith(("./", "../")) else word.lstrip(_PUNCTUATION)


def _fitting(name: str, readings: list[str], shape: re.Pattern[str] | None) -> list[dict[str, str]]:
    """The readings that have the shape, shortest first, each with the shape's named groups."""
    words = list(dict.fromkeys(_bare(reading) for reading in readings))
    if name == "symbol":
        # An ordinary word on the next line can pass for more arguments: "done" is four types.
        steps = pairwise(["", *words])
        likely = [word for less, word in steps if not _ORDINARY.fullmatch(word, len(less))]
        readable = (demangled(word.partition("@")[0]) for word in [*reversed(likely), *words])
        words = next(([symbol] for symbol in readable if symbol), words)
    if shape is None:
        return [{name: word} for word in words if word]
    matches = filter(None, map(shape.fullmatch, filter(None, words)))
    return [{name: match[0], **match.groupdict("")} for match in matches]
