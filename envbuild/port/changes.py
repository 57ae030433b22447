"""The changes that a port would make, to show or to write."""

import difflib
import io
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from envbuild.core.errors import InputError, Location
from envbuild.core.report import Finding
from envbuild.core.text import TextFile, read
from envbuild.source.draft import Draft


@dataclass(frozen=True)
class PortedFile:
    # Relative to the folder, with forward slashes.
    name: str
    file: TextFile
    draft: Draft

    def diff(self) -> bytes:
        return self._diff(self.file.encode_narrow)

    def diff_text(self) -> str:
        return self._diff(str.encode).decode(errors="replace")

    def edits(self) -> list[Finding]:
        """Describe each run of changed lines, at its line in the edited file."""
        old, new = (re.split(r"\r\n|\r|\n", text) for text in (self.file.text, self.draft.text))
        found = []
        for kind, old_start, old_end, start, end in difflib.SequenceMatcher(
            None, old, new
        ).get_opcodes():
            if kind == "equal":
                continue
            before = " ".join(line.strip() for line in old[old_start:old_end])
            after = " ".join(line.strip() for line in new[start:end])
            cause = f"`{before}` became `{after}`"
            if kind == "insert":
                cause = f"`{after}` was added"
            elif kind == "delete":
                cause = f"`{before}` was removed"
            found.append(
                Finding(
                    code="port-edit", severity="note", cause=cause, file=self.name, line=start + 1
                )
            )
        return found

    def _diff(self, encode: Callable[[str], bytes]) -> bytes:
        old, new = (
            io.BytesIO(encode(text)).readlines() for text in (self.file.text, self.draft.text)
        )
        # After a name with a space, `patch` needs a tab to find its end.
        name = os.fsencode(self.name) + (b"\t" if " " in self.name else b"")
        lines = difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name)
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


@dataclass(frozen=True)
class PortPlan:
    files: tuple[PortedFile, ...]

    @property
    def changed(self) -> list[PortedFile]:
        return [each for each in self.files if each.draft.text != each.file.text]

    def diff(self) -> bytes:
        """A unified diff in the files' own encodings, which `patches:` takes as it is."""
        return b"".join(each.diff() for each in self.changed)

    def findings(self, *, written: bool = False) -> list[Finding]:
        """What needs a person, at the lines that the files have before or after writing."""
        return [
            one for each in self.files for one in each.draft.findings(each.name, edited=written)
        ]

    def edits(self) -> list[Finding]:
        """List the edits as findings, since each departs from the authors' code."""
        return [edit for file in self.changed for edit in file.edits()]

    def write(self) -> None:
        """Change every file, or none."""
        for each in self.changed:
            if read(each.file.path) != each.file:
                cause = "changed while it was being ported"
                raise InputError(cause, "Run the command again.", Location(str(each.file.path)))
        with ExitStack() as undo:
            for each in self.changed:
                try:
                    each.file.write(each.draft.text)
                except OSError as error:
                    cause = f"cannot be written: {error.strerror}"
                    fix = "No file was changed. Check its folder's mode and the free space."
                    raise InputError(cause, fix, Location(str(each.file.path))) from None
                undo.callback(each.file.write, each.file.text)
            undo.pop_all()
