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
# How files of gzip, xz, zstd and zip start.
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")

# Pasting often drops the escape character of a colour code, or spells it out.
_CONTROLS = (
    re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\(B)"),
    re.compile(r"(?:\^\[|\\(?:u001b|x1b|033)|\ufffd|\u241b)\[[\d;]{0,30}[mK]"),
    re.compile(r"\[\d[\d;]{0,30}m(?!\w{0,20}\])"),
    re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff]"),
)
# What launchers and loggers put before each line: times, ranks, names and frames.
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
    """Return the text without its digits, as bytes, which are quicker to strip."""
    return text.encode(errors="replace").translate(None, b"0123456789")


@dataclass(frozen=True)
class Block:
    """This is a piece of a log, which starts on line `first_line`."""

    first_line: int
    raw: str

    @cached_property
    def lines(self) -> list[str]:
        """Return its lines, without colours and prefixes."""
        return _clean(self.raw)

    @cached_property
    def sample(self) -> list[str]:
        """Return one of each set of lines that differ only in numbers, since logs repeat a lot."""
        if len(self.raw) < CHUNK // 4:
            return self.lines
        shapes = without_digits(self.raw).split(b"\n")
        line_by_shape = dict(zip(shapes, self.raw.split("\n"), strict=True))
        return _clean("\n".join(line_by_shape.values()))


def _clean(text: str) -> list[str]:
    """Split a text into lines, without control characters and without the lines' prefixes."""
    for control in _CONTROLS:
        text = control.sub("", text)
    lines = [line.rstrip(" \t│┃") for line in text.replace("\r", " ").split("\n")]
    prefixes = [_PREFIX.match(line) for line in lines]
    for index, prefix in enumerate(prefixes):
        if not prefix:
            continue
        # What looks like a prefix on one line alone is more often the rest of a wrapped line.
        above = index > 0 and prefixes[index - 1]
        below = index + 1 < len(lines) and prefixes[index + 1]
        if above or below:
            lines[index] = lines[index][prefix.end() :]
    return lines


def blocks(pieces: Iterable[str]) -> Iterator[Block]:
    """Yield a block for each piece of a log. Each repeats the last lines of the one before."""
    first_line, overlap = 1, ""
    for piece in _whole_lines(pieces):
        block = Block(first_line, overlap + piece)
        yield block
        start = _start_of_overlap(block.raw)
        first_line += block.raw.count("\n", 0, start)
        overlap = block.raw[start:]


def _start_of_overlap(text: str) -> int:
    """Return where the next block starts in this one: at a line's start, if one is near."""
    start = len(text) - _OVERLAP
    if start <= 0:
        return 0
    line_break = text.find("\n", start, start + _OVERLAP // 2)
    return start if line_break < 0 else line_break + 1


def _whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the text again in pieces that end with a line, unless that line is very long."""
    rest = ""
    for piece in pieces:
        text = rest + piece
        is_last = len(piece) < CHUNK // 8  # a character takes at most four bytes
        line_break = text.rfind("\n", -_OVERLAP)
        end = len(text) if is_last or line_break < 0 else line_break + 1
        yield text[:end]
        rest = text[end:]
    if rest:
        yield rest


def pieces_of(text: str) -> Iterator[str]:
    """Cut a text into pieces of the size in which a file is read."""
    return (text[start : start + CHUNK] for start in range(0, len(text), CHUNK))


def decoded(stream: BinaryIO, name: str) -> Iterator[str]:
    """Return the text of a stream in pieces, in whatever encoding its start shows."""
    head = stream.read(CHUNK)
    if head.startswith(_COMPRESSED):
        fix = "Unpack it first, or pipe its text into `envbuild doctor -`."
        raise InputError("this is a compressed file, not a log", fix, Location(name))
    chunks = chain([head], iter(lambda: stream.read(CHUNK), b""))
    # Whole code units only: a log may have been cut anywhere.
    encoding = detect_encoding(head[: min(len(head), 4096) // 4 * 4])
    return codecs.iterdecode(chunks, encoding, errors="replace")
