"""Remember what --port edited in a checkout, so that later builds report it too."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from envbuild.core.files import key_of, sha256_of, write_whole
from envbuild.core.report import Finding, Record


class _JournalEntry(Record):
    """One edit, with a hash that shows whether the checkout still has it."""

    finding: Finding
    # The hash of the edited line, or of the whole file if the edit left no line to look for.
    evidence: str


class _Journal(Record):
    format: Literal[1] = 1
    edits: tuple[_JournalEntry, ...] = ()


class _FileHashes:
    """These are the hashes of a file, and of each of its lines that is not blank."""

    def __init__(self, file: Path) -> None:
        self._whole = ""
        self._by_line: dict[int, str] = {}
        if file.is_file():
            self._whole = sha256_of(file)
            for number, line in enumerate(file.read_bytes().splitlines(), 1):
                if line.strip():
                    self._by_line[number] = key_of(line.strip().hex())

    def evidence_for(self, line: int | None) -> str:
        """Return the hash by which to recognise an edit of this line later."""
        return self._by_line.get(line or 0, self._whole)

    def shows(self, evidence: str) -> bool:
        """Return whether the edit is still there, though its line may have moved."""
        return evidence == self._whole or evidence in self._by_line.values()


def port_edits(journal: Path, project: Path, new: Sequence[Finding]) -> list[Finding]:
    """Add the `new` edits to the journal, and return all that the checkout still has."""
    earlier = _read_journal(journal).edits
    names = {finding.file for finding in new} | {edit.finding.file for edit in earlier}
    hashes = {name: _FileHashes(project / (name or "")) for name in names}

    edits = [edit for edit in earlier if hashes[edit.finding.file].shows(edit.evidence)]
    for finding in new:
        departure = finding.model_copy(update={"kind": "departure"})
        evidence = hashes[finding.file].evidence_for(finding.line)
        edits.append(_JournalEntry(finding=departure, evidence=evidence))
    if new:
        write_whole(journal, _Journal(edits=tuple(edits)).model_dump_json())
    return list(dict.fromkeys(edit.finding for edit in edits))


def _read_journal(path: Path) -> _Journal:
    try:
        return _Journal.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return _Journal()
