"""Name the root cause of the failure in a log."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from envbuild.core.errors import InputError, Location
from envbuild.core.report import Finding, Record
from envbuild.verify.doctor import errors
from envbuild.verify.doctor.phrases import Hit, outline, searchable, squeezed
from envbuild.verify.doctor.signatures import Signature, load_signatures
from envbuild.verify.doctor.text import Block, blocks, decoded, pieces_of


class Diagnosis(Record):
    """`findings` has the root cause first, and is empty when no signature fits."""

    findings: tuple[Finding, ...]
    first_error: str


@dataclass(frozen=True)
class _Sighting:
    signature: Signature
    line: int
    hit: Hit


def explain(text: str) -> list[Finding]:
    """The causes that `text` shows, root cause first; empty when unknown."""
    causes = _Causes()
    for block in blocks(pieces_of(text)):
        causes.read(block)
    return causes.findings(file=None)


def first_error(text: str) -> str:
    """A few lines: the first real error, else the first complaint, else the log's end."""
    first = _FirstError()
    for block in blocks(pieces_of(text)):
        first.read(block)
    return first.text


def diagnose(argument: str) -> Diagnosis:
    """Read a file of any size, or standard input for `-`."""
    name = "<stdin>" if argument == "-" else argument
    if argument == "-" and sys.stdin is None:
        raise InputError("standard input is closed", "Give the path of a log.", Location(name))
    causes, first = _Causes(), _FirstError()
    try:
        with nullcontext(sys.stdin.buffer) if argument == "-" else open(argument, "rb") as stream:
            for block in blocks(decoded(stream, name)):
                causes.read(block)
                first.read(block)
    except OSError as error:
        fix = "Give the path of a log, or `-` to paste or pipe its text."
        raise InputError(
            f"cannot read the log: {error.strerror}", fix, Location(name[:200])
        ) from None
    if not first.text:
        fix = "Errors go to standard error; capture both streams with `2>&1`."
        raise InputError("the log is empty", fix, Location(name))
    return Diagnosis(findings=tuple(causes.findings(name)), first_error=first.text)


class _Causes:
    def __init__(self) -> None:
        self._signatures = load_signatures()
        self._seen: dict[int, _Sighting] = {}

    def read(self, block: Block) -> None:
        sample = outline(searchable(block.sample))
        possible = {
            row: signature
            for row, signature in enumerate(self._signatures)
            if any(phrase.may_be_in(sample) for phrase in signature.phrases)
        }
        if possible.keys() <= self._seen.keys():
            return
        text = searchable(block.lines)
        context = squeezed(text)
        # A message belongs to the first row that fits it, so special cases precede general ones.
        claimed = bytearray(len(text))
        for row, signature in possible.items():
            if not signature.fits_context(context):
                continue
            hits = sorted(_hits(signature, text, sample), key=lambda hit: hit.start)
            free = next((hit for hit in hits if claimed.find(1, hit.start, hit.end) < 0), None)
            if free and row not in self._seen:
                line = block.first_line + text.count("\n", 0, free.start)
                self._seen[row] = _Sighting(signature, line, free)
            for hit in hits:
                claimed[hit.start : hit.end] = b"\1" * (hit.end - hit.start)

    def findings(self, file: str | None) -> list[Finding]:
        by_code: dict[str, _Sighting] = {}
        for row in sorted(self._seen):
            by_code.setdefault(self._seen[row].signature.code, self._seen[row])
        return [
            sighting.signature.finding(sighting.hit.words, file, sighting.line if file else None)
            for sighting in _roots(list(by_code.values()))
        ]


def _hits(signature: Signature, text: str, sample: bytes) -> Iterator[Hit]:
    for phrase in signature.phrases:
        if phrase.may_be_in(sample):
            yield from signature.hits(phrase, text)


def _roots(sightings: Sequence[_Sighting]) -> Iterable[_Sighting]:
    """Drop what follows from another sighting. Errors come first, in the log's order."""
    explained = {code for sighting in sightings for code in sighting.signature.explains}
    roots = [each for each in sightings if each.signature.code not in explained] or sightings
    if any(each.signature.severity == "error" and not each.signature.fallback for each in roots):
        roots = [each for each in roots if not each.signature.fallback]
    return sorted(roots, key=lambda each: (each.signature.severity != "error", each.line))


class _FirstError:
    def __init__(self) -> None:
        self._real = self._complaint = self._end = ""

    @property
    def text(self) -> str:
        return self._real or self._complaint or self._end

    def read(self, block: Block) -> None:
        if self._real:
            return
        if any(map(errors.is_real_error, block.sample)):
            self._real = _first(block.lines, real=True)
        if not self._complaint and any(map(errors.is_error, block.sample)):
            self._complaint = _first(block.lines, real=False)
        end = Block(0, block.raw.rstrip()[-8000:]).lines
        self._end = errors.shown([line for line in end if line.strip()][-5:]) or self._end


def _first(lines: Sequence[str], *, real: bool) -> str:
    wanted = errors.is_real_error if real else errors.is_error
    at = next((at for at, line in enumerate(lines) if wanted(line)), None)
    return "" if at is None else errors.complaint_before(lines, at) + errors.around(lines, at)
