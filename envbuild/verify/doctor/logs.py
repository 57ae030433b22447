"""Name the root cause of the failure in a log."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from envbuild.core.errors import InputError, Location
from envbuild.core.report import Finding, Record
from envbuild.verify.doctor import errors
from envbuild.verify.doctor.phrases import Hit, outline, searchable, squeezed
from envbuild.verify.doctor.signatures import Signature, load_signatures
from envbuild.verify.doctor.text import Block, blocks, decoded, pieces_of

# With no error to show, this much of a log's end is shown.
_LAST_LINES = 5
_LAST_CHARACTERS = 8000


class Diagnosis(Record):
    """This is what the doctor makes of a log."""

    # The root cause comes first. Empty if no signature fits.
    findings: tuple[Finding, ...]
    # The codes of the findings whose reason is only a guess.
    perhaps: tuple[str, ...]
    first_error: str


def explain(text: str) -> list[Finding]:
    """Return the known causes that a log shows, with the root cause first."""
    causes = _CauseFinder()
    for block in blocks(pieces_of(text)):
        causes.read(block)
    return causes.findings(file=None)


def first_error(text: str) -> str:
    """Return a few lines of a log: its first real error, else its first error, else its end."""
    finder = _FirstErrorFinder()
    for block in blocks(pieces_of(text)):
        finder.read(block)
    return finder.text


def diagnose(argument: str) -> Diagnosis:
    """Diagnose a log file of any size, or standard input if the argument is `-`."""
    is_stdin = argument == "-"
    name = "<stdin>" if is_stdin else argument
    if is_stdin and sys.stdin is None:
        raise InputError("standard input is closed", "Give the path of a log.", Location(name))
    causes, first = _CauseFinder(), _FirstErrorFinder()
    try:
        with nullcontext(sys.stdin.buffer) if is_stdin else open(argument, "rb") as stream:
            for block in blocks(decoded(stream, name)):
                causes.read(block)
                first.read(block)
    except OSError as error:
        cause = f"cannot read the log: {error.strerror}"
        fix = "Give the path of a log, or `-` to paste or pipe its text."
        raise InputError(cause, fix, Location(name[:200])) from None
    if not first.text:
        fix = "Errors go to standard error; capture both streams with `2>&1`."
        raise InputError("the log is empty", fix, Location(name))
    guesses = tuple(root.signature.code for root in causes.roots() if root.signature.perhaps)
    return Diagnosis(findings=tuple(causes.findings(name)), perhaps=guesses, first_error=first.text)


@dataclass(frozen=True)
class _Sighting:
    """A signature first fits the log at this line."""

    signature: Signature
    line: int
    hit: Hit


class _CauseFinder:
    """This reads a log block by block, and keeps the first sighting of each signature."""

    def __init__(self) -> None:
        self._signatures = load_signatures()
        # By the signature's position in that list.
        self._sightings: dict[int, _Sighting] = {}

    def read(self, block: Block) -> None:
        """Look for the signatures in the next block of the log."""
        # Searching is slow, so a quick test on a sample of the lines rules most signatures out.
        sample = outline(searchable(block.sample))
        candidates = {}
        for position, signature in enumerate(self._signatures):
            if signature.may_be_in(sample):
                candidates[position] = signature
        if candidates.keys() <= self._sightings.keys():
            return

        text = searchable(block.lines)
        context = squeezed(text)
        # A message belongs to the first signature that fits it, so special cases precede general
        # ones. This has a 1 for each character that belongs to a signature already.
        claimed = bytearray(len(text))
        for position, signature in candidates.items():
            if not signature.fits_context(context):
                continue
            hits = signature.hits(text, sample)
            for hit in hits:
                if position not in self._sightings and 1 not in claimed[hit.start : hit.end]:
                    line = block.first_line + text.count("\n", 0, hit.start)
                    self._sightings[position] = _Sighting(signature, line, hit)
            for hit in hits:
                claimed[hit.start : hit.end] = b"\1" * (hit.end - hit.start)

    def roots(self) -> list[_Sighting]:
        """Return one sighting for each root cause."""
        by_code: dict[str, _Sighting] = {}
        for _, sighting in sorted(self._sightings.items()):
            by_code.setdefault(sighting.signature.code, sighting)
        return _root_causes(list(by_code.values()))

    def findings(self, file: str | None) -> list[Finding]:
        """Return a finding for each root cause. It has a line only if the log has a `file`."""
        findings = []
        for sighting in self.roots():
            line = sighting.line if file else None
            findings.append(sighting.signature.finding(sighting.hit.words, file, line))
        return findings


def _root_causes(sightings: list[_Sighting]) -> list[_Sighting]:
    """Drop what follows from another sighting. Put the likeliest root cause first."""
    explained: set[str] = set()
    for sighting in sightings:
        explained.update(sighting.signature.explains)
    roots = [sighting for sighting in sightings if sighting.signature.code not in explained]
    if not roots:  # they explain each other
        roots = sightings
    # A fallback is a vague signature, for when no specific error is known.
    specific = [sighting for sighting in roots if not sighting.signature.fallback]
    if any(sighting.signature.severity == "error" for sighting in specific):
        roots = specific
    return sorted(roots, key=_rank)


def _rank(sighting: _Sighting) -> tuple[bool, bool, int]:
    """Order errors before warnings, a last guess after the others, and the rest as the log does."""
    signature = sighting.signature
    is_last_guess = signature.fallback and bool(signature.perhaps)
    return signature.severity != "error", is_last_guess, sighting.line


class _FirstErrorFinder:
    """This reads a log block by block, and keeps the lines that best show what went wrong."""

    def __init__(self) -> None:
        self._real_error = ""
        # An error that may only pass another one on, such as pip's "Failed building wheel".
        self._any_error = ""
        self._end = ""

    @property
    def text(self) -> str:
        """Return the best lines so far."""
        return self._real_error or self._any_error or self._end

    def read(self, block: Block) -> None:
        """Look for errors in the next block of the log."""
        if self._real_error:
            return
        if any(errors.is_real_error(line) for line in block.sample):
            self._real_error = _quote_first(block.lines, errors.is_real_error)
        if not self._any_error and any(errors.is_error(line) for line in block.sample):
            self._any_error = _quote_first(block.lines, errors.is_error)
        end = Block(0, block.raw.rstrip()[-_LAST_CHARACTERS:])
        last_lines = [line for line in end.lines if line.strip()][-_LAST_LINES:]
        self._end = errors.printable(last_lines) or self._end


def _quote_first(lines: Sequence[str], is_wanted: Callable[[str], bool]) -> str:
    """Return the first wanted line with the lines that belong to it, or "" if there is none."""
    for index, line in enumerate(lines):
        if is_wanted(line):
            return errors.complaint_before(lines, index) + errors.with_context(lines, index)
    return ""
