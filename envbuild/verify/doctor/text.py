"""Read a log in blocks, and undo what terminals, schedulers and CI systems did to it."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import BinaryIO

from envbuild.core.errors import InputError, Location
from envbuild.core.files import CHUNK
from envbuild.core.text import detect_encoding

# A message that straddles two blocks is whole in the second.
_OVERLAP = 16_384
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")

# Pasting often drops the escape character of a colour code, or spells it out.
_CONTROLS = (
    re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\(B)"),
    re.compile(r"(?:\^\[|\\(?:u001b|x1b|033)|\ufffd|\u241b)\[[\d;]{0,30}[mK]"),
    re.compile(r"\[\d[\d;]{0,30}m(?!\w{0,20}\])"),
    re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff]"),
)
_PREFIX = re.compile(
    r"""(?:[ \t]{0,12}(?:
        \d{4}[-/]\d\d[-/]\d\d[T ][\d:.,]+(?:Z|[+-]\d\d:?\d\d)?(?:\ std(?:out|err)\ [FP])?
      | (?:[A-Z][a-z]{2}\ [ \d]\d\ )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:\ \S+\ \S+\[\d+\]:)?
      | \#\d+\ \d+\.\d+ | \d+\.\d+(?=\ ) | \d+:(?=\ )    # BuildKit, srun --label
      | \[[^\]\n]{1,80}\](?:<std\w+>)?:?                 # torchrun, mpirun, loggers
      | \([^)\n]{0,60}pid=[^)\n]{1,60}\)                 # Ray
      | [\w.-]{1,60}\ {1,30}\|(?=\ )(?<!\d\ \|)          # Compose, but not gcc's source lines
      | E(?=\ {3}) | > | [│┃]                            # pytest, quoting, frames
    )){1,6}\ ?""",
    re.VERBOSE,
)


def without_digits(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, b"0123456789")


@dataclass(frozen=True)
class Block:
    """A piece of a log that starts on line `first_line`."""

    first_line: int
    raw: str

    @cached_property
    def lines(self) -> list[str]:
        return _clean(self.raw)

    @cached_property
    def sample(self) -> list[str]:
        """One of each set of lines that differ only in numbers: long logs repeat themselves."""
        if len(self.raw) < CHUNK // 4:
            return self.lines
        shapes = without_digits(self.raw).split(b"\n")
        return _clean("\n".join(dict(zip(shapes, self.raw.split("\n"), strict=True)).values()))


def _clean(text: str) -> list[str]:
    for control in _CONTROLS:
        text = control.sub("", text)
    lines = [line.rstrip(" \t│┃") for line in text.replace("\r", " ").split("\n")]
    prefixes = [None, *map(_PREFIX.match, lines), None]
    # What looks like a prefix on one line alone is more often the rest of a wrapped line.
    return [
        line[prefix.end() :] if prefix and (before or after) else line
        for line, before, prefix, after in zip(
            lines, prefixes, prefixes[1:], prefixes[2:], strict=False
        )
    ]


def blocks(pieces: Iterable[str]) -> Iterator[Block]:
    first_line, carried = 1, ""
    for piece in _whole_lines(pieces):
        block = Block(first_line, carried + piece)
        yield block
        cut = max(len(block.raw) - _OVERLAP, 0)
        if cut:
            cut = block.raw.find("\n", cut, cut + _OVERLAP // 2) + 1 or cut
        first_line += block.raw.count("\n", 0, cut)
        carried = block.raw[cut:]


def _whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """End each piece at a line's end, unless the line is too long to wait for."""
    rest = ""
    for piece in pieces:
        text = rest + piece
        is_last = len(piece) < CHUNK // 8  # a character takes at most four bytes
        end = len(text) if is_last else text.rfind("\n", -_OVERLAP) + 1 or len(text)
        yield text[:end]
        rest = text[end:]
    if rest:
        yield rest


def pieces_of(text: str) -> Iterator[str]:
    return (text[start : start + CHUNK] for start in range(0, len(text), CHUNK))


def decoded(stream: BinaryIO, name: str) -> Iterator[str]:
    head = stream.read(CHUNK)
    if head.startswith(_COMPRESSED):
        fix = "Unpack it first, or pipe its text into `envbuild doctor -`."
        raise InputError("this is a compressed file, not a log", fix, Location(name))
    chunks = chain([head], iter(lambda: stream.read(CHUNK), b""))
    # Whole code units only: a log may have been cut anywhere.
    encoding = detect_encoding(head[: min(len(head), 4096) // 4 * 4])
    return codecs.iterdecode(chunks, encoding, errors="replace")
