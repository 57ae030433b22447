"""The one reader of pip's requirements files. It is tolerant, and keeps each entry's line."""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from envbuild.core.document import Text
from envbuild.core.errors import Location

# Return the text of the file with this name, or None if there is no such file. The caller thereby
# decides which files a reader may see. Names are POSIX paths, and appear in each `Location`.
ReadFile = Callable[[str], str | None]

INCLUDE_OPTIONS = ("-r", "--requirement")
CONSTRAINT_OPTIONS = ("-c", "--constraint")
MAX_INCLUDE_DEPTH = 16

_INVISIBLE = re.compile("[\u200b\ufeff\x1a\0]")
_COMMENT = re.compile(r"(^|\s)#.*")
_EDITABLE = re.compile(r"^(-e|--editable)[ =]*")
_OPTION = re.compile(r"(--[\w-]+|-\w)[ =]*(.*)")
_BEFORE_OPTION = re.compile(r"\s(?=--?[a-z])")
_HASH = re.compile(r"\s--hash[ =]+(\S+)")


class RequirementEntry(NamedTuple):
    """What a line asks for: a requirement, a path or an address. It is not validated."""

    text: Text
    # As written, such as "sha256:8abb...".
    hashes: tuple[str, ...] = ()


class PipOption(NamedTuple):
    """One of pip's options, such as `-r` or `--index-url`, with its value."""

    name: str
    value: Text


def clean_text(text: str) -> str:
    """Remove the invisible characters that web pages leave, and end each line with "\\n"."""
    text = _INVISIBLE.sub("", text).replace("\u00a0", " ")
    return re.sub(r"\r+\n?", "\n", text)


def name_beside(file: str, path: str) -> str:
    """Return the name of what `file` calls `path`."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), path.replace("\\", "/")))


def logical_lines(text: str, file: str) -> Iterator[Text]:
    """Yield the stripped lines of a text. One that ends in a backslash is joined to the next."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        parts.append(line.strip().removesuffix("\\"))
        if not line.rstrip().endswith("\\"):
            yield Text.at(" ".join(parts).strip(), Location(file, number - len(parts) + 1))
            parts = []


def parse_line(line: Text) -> list[RequirementEntry | PipOption]:
    """Split a logical line into its requirement and its options. `-e` is dropped."""
    content = _COMMENT.sub("", line).strip().rstrip(";,")
    content = _EDITABLE.sub("", content)
    if not content:
        return []
    if option := _OPTION.fullmatch(content):
        return [PipOption(option[1], Text.at(option[2].strip("'\""), line.where))]
    requirement, *options = _BEFORE_OPTION.split(content)
    hashes = tuple(_HASH.findall(content))
    entries: list[RequirementEntry | PipOption] = [
        RequirementEntry(Text.at(requirement.strip(), line.where), hashes)
    ]
    for written in options:
        entries += parse_line(Text.at(written, line.where))
    return entries


def requirements_in(file: str, read_file: ReadFile) -> list[Text]:
    """Return the requirements of a file and of the files that it includes with `-r`."""
    seen: set[str] = set()

    def follow(name: str, depth: int) -> Iterator[Text]:
        if name in seen or depth > MAX_INCLUDE_DEPTH:
            return
        seen.add(name)
        for line in logical_lines(read_file(name) or "", name):
            for entry in parse_line(line):
                if isinstance(entry, RequirementEntry):
                    yield entry.text
                elif entry.name in INCLUDE_OPTIONS:
                    yield from follow(name_beside(name, entry.value), depth + 1)

    return list(follow(file, 0))
