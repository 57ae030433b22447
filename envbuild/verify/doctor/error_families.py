"""Find the errors of a numbered family, such as errno or CUDA's, however a tool prints them.

The tables in `families/` hold only facts. A signature lists the errors that it explains by name.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Literal

from envbuild.core.document import read_document
from envbuild.core.tables import Row, parse_row
from envbuild.verify.doctor.phrases import Hit, Phrase, Words

# Among a hit's words: the sentence that names an error which the log gives only as a number.
TRANSLATION = "translation"
# A number may have a call or a place attached, as in 700[cudaMalloc].
_ERROR_SHAPE = {"error": re.compile(r"(?P<spelling>\w+)(?:[\[(,;].*)?")}


class _Error(Row):
    number: int
    name: str
    # The message that the library has for it.
    text: str = ""


class _Family(Row):
    """This is one file of `families/`."""

    section = "families"
    format: Literal["1"]
    title: str
    # What all the names start with.
    prefix: str = ""
    # Phrases whose {error} is a number, or a name without the prefix.
    by_number_or_name: tuple[str, ...] = ()
    # Phrases in which an error's text takes the place of {text}.
    by_text: tuple[str, ...]
    errors: tuple[_Error, ...]


@cache
def _families() -> list[_Family]:
    paths = sorted(Path(__file__).with_name("families").glob("*.yaml"))
    return [parse_row(_Family, read_document(path)[0]) for path in paths]


@dataclass(frozen=True)
class ErrorSearch:
    """This finds some errors of one family by one phrase. A hit has the word `error`, its name."""

    phrase: Phrase
    family: _Family
    errors: Sequence[_Error]

    def hits(self, text: str) -> Iterator[Hit]:
        """Yield each occurrence in a searchable text."""
        if "error" in self.phrase.fields:
            yield from self.phrase.hits(text, _ERROR_SHAPE, self._identify)
            return
        (error,) = self.errors  # the phrase holds its text
        for hit in self.phrase.hits(text, {}):
            yield replace(hit, words={"error": error.name})

    def _identify(self, words: Words) -> Words | None:
        """Look up the number or name that was caught."""
        for error in self.errors:
            if self.family.prefix + words["spelling"] == error.name:
                return {"error": error.name}
            if words["spelling"] == str(error.number):
                translation = f"{self.family.title}'s error {error.number} is {error.name}."
                return {"error": error.name, TRANSLATION: translation}
        return None


def searches_for(names: Sequence[str]) -> list[ErrorSearch]:
    """Return the searches for the errors of these names, in which `*` stands for any text."""
    searches: list[ErrorSearch] = []
    unknown = set(names)
    for family in _families() if names else ():
        errors = []
        for error in family.errors:
            if fitting := {name for name in names if fnmatchcase(error.name, name)}:
                errors.append(error)
                unknown -= fitting
        if errors:
            searches += _searches_in(family, errors)
    if unknown:
        raise ValueError(
            f"no error is named {min(unknown)}; write such as EROFS or cudaErrorAssert"
        )
    return searches


def _searches_in(family: _Family, errors: Sequence[_Error]) -> Iterator[ErrorSearch]:
    for text in family.by_number_or_name:
        yield ErrorSearch(_phrase(text), family, errors)
    for error in errors:
        for template in family.by_text if error.text else ():
            yield ErrorSearch(_phrase(template.replace("{text}", error.text)), family, [error])


# Many signatures share a phrase, whose regular expression is then compiled once.
_phrase = cache(Phrase)
