"""Hold the changes that a port would make, and show or write them."""

import difflib
import io
import os
from contextlib import ExitStack
from dataclasses import dataclass

from envbuild.core.errors import InputError, Location
from envbuild.core.report import Finding
from envbuild.core.text import TextFile, read
from envbuild.source.draft import LINE_END, Draft

_NO_LINE_END = b"\n\\ No newline at end of file\n"


@dataclass(frozen=True)
class PortedFile:
    """This is a file as it was read, with the draft that holds its edits and findings."""

    # Relative to the folder, with forward slashes.
    name: str
    file: TextFile
    draft: Draft

    def diff(self) -> bytes:
        """Return a unified diff in the file's own encoding."""
        encode = self.file.encode
        return _unified_diff(self.name, encode(self.file.text), encode(self.draft.text))

    def diff_text(self) -> str:
        """Return a unified diff for people to read."""
        diff = _unified_diff(self.name, self.file.text.encode(), self.draft.text.encode())
        return diff.decode(errors="replace")

    def edits(self) -> list[Finding]:
        """Describe each run of changed lines, at its line in the edited file."""
        old_lines = LINE_END.split(self.file.text)
        new_lines = LINE_END.split(self.draft.text)
        matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
        findings = []
        for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            if kind == "equal":
                continue
            before = " ".join(line.strip() for line in old_lines[old_start:old_end])
            after = " ".join(line.strip() for line in new_lines[new_start:new_end])
            if kind == "insert":
                cause = f"`{after}` was added"
            elif kind == "delete":
                cause = f"`{before}` was removed"
            else:
                cause = f"`{before}` became `{after}`"
            line = new_start + 1
            findings.append(
                Finding(code="port-edit", severity="note", cause=cause, file=self.name, line=line)
            )
        return findings


def _unified_diff(name: str, old: bytes, new: bytes) -> bytes:
    """Return the diff of two contents of a file, as git would write it."""
    label = os.fsencode(name)
    if " " in name:  # `patch` then needs a tab to find the name's end
        label += b"\t"
    old_lines, new_lines = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    lines = difflib.diff_bytes(
        difflib.unified_diff, old_lines, new_lines, b"a/" + label, b"b/" + label
    )
    return b"".join(line if line.endswith(b"\n") else line + _NO_LINE_END for line in lines)


@dataclass(frozen=True)
class PortPlan:
    """A plan holds the edits and findings for a folder. Nothing changes until `write`."""

    files: tuple[PortedFile, ...]

    @property
    def changed(self) -> list[PortedFile]:
        return [ported for ported in self.files if ported.draft.text != ported.file.text]

    def diff(self) -> bytes:
        """Return a unified diff in the files' own encodings, which `patches:` takes as it is."""
        return b"".join(ported.diff() for ported in self.changed)

    def findings(self, *, written: bool = False) -> list[Finding]:
        """List what needs a person, at the lines that the files have before or after writing."""
        findings = []
        for ported in self.files:
            findings += ported.draft.findings(ported.name, edited=written)
        return findings

    def edits(self) -> list[Finding]:
        """List the edits as findings, since each departs from the authors' code."""
        edits = []
        for ported in self.changed:
            edits += ported.edits()
        return edits

    def write(self) -> None:
        """Change every file, or none."""
        for ported in self.changed:
            if read(ported.file.path) != ported.file:
                cause = "changed while it was being ported"
                raise InputError(cause, "Run the command again.", Location(str(ported.file.path)))
        with ExitStack() as undo:
            for ported in self.changed:
                try:
                    ported.file.write(ported.draft.text)
                except OSError as error:
                    cause = f"cannot be written: {error.strerror}"
                    fix = "No file was changed. Check its folder's mode and the free space."
                    raise InputError(cause, fix, Location(str(ported.file.path))) from None
                undo.callback(ported.file.write, ported.file.text)
            undo.pop_all()
