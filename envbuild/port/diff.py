"""Read unified diffs, as `diff -u`, `git diff` and `git format-patch` write them."""

import codecs
import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.text import read

MAX_PATCH_BYTES = 50_000_000
# The marks that start the lines of a hunk.
CONTEXT, REMOVED, ADDED = b" ", b"-", b"+"

_HUNK_HEADER = re.compile(
    rb"@@ -(?P<start>\d{1,9})(?:,(?P<old_count>\d{1,9}))? \+\d+(?:,(?P<new_count>\d{1,9}))? @@"
)
_GIT_HEADER = re.compile(rb'diff --git (?P<old>"(?:\\.|[^"])*"|.+?) (?P<new>"?b/.+|\S+)$')
_MODE = re.compile(rb"new (?:file )?mode ([0-7]+)")
_MOVE = re.compile(rb"(rename|copy) (?:from|to) ")
# `diff -N` gives this date, in the local time zone, to a file that does not exist.
_EPOCH = re.compile(rb"\t(?:1970-01-01|1969-12-31) ")
_ESCAPE = re.compile(rb"\\(?:(?P<octal>[0-3][0-7]{2})|(?P<character>.))")
_ESCAPED_CHARACTERS = {b"t": b"\t", b"n": b"\n"}
# These may follow a hunk, though they start with a minus: a mail's signature, and the next file.
_AFTER_HUNK = (b"-- ", b"--\n", b"--- ")
_REMAKE = "Make it again with `git diff` or `diff -ruN`."


@dataclass
class Hunk:
    """A hunk is one run of changed lines, with the unchanged lines around them."""

    # The line of its header in the patch.
    line: int
    # The index of the first line that it expects, or of the line that it inserts before.
    start: int
    # Each starts with its mark: CONTEXT, REMOVED or ADDED.
    lines: list[bytes] = field(default_factory=list)

    @property
    def old_lines(self) -> list[bytes]:
        """List the lines that the hunk expects in the file."""
        return [line[1:] for line in self.lines if not line.startswith(ADDED)]

    @property
    def new_lines(self) -> list[bytes]:
        """List the lines that the hunk leaves in their place."""
        return [line[1:] for line in self.lines if not line.startswith(REMOVED)]


@dataclass
class FileDiff:
    """This is the part of a patch that is about one file."""

    # The line of its header in the patch.
    line: int
    # `old` is None for a new file, and `new` for a deleted one.
    old: str | None
    new: str | None
    mode: int | None = None
    # "rename" or "copy", if git says so.
    move: str | None = None
    hunks: list[Hunk] = field(default_factory=list)


def read_diff(patch: Path) -> list[FileDiff]:
    """Read a patch. Text that is no part of a diff, such as a commit's message, is skipped."""
    file = read(patch, limit=MAX_PATCH_BYTES)
    # In PowerShell, `git diff > fix.patch` writes UTF-16.
    content = file.text.encode() if file.is_wide else file.encode(file.text)
    lines = io.BytesIO(content.removeprefix(codecs.BOM_UTF8)).readlines()
    diffs = _DiffParser(patch, lines).parse()
    if not diffs:
        raise InputError("holds no unified diff", _REMAKE, Location(str(patch)))
    for diff in diffs:
        if not (diff.hunks or diff.mode or diff.move or diff.new is None):
            where = Location(str(patch), diff.line)
            raise InputError("no hunk follows this header", _REMAKE, where)
    return diffs


class _DiffParser:
    """This goes through the lines of a patch once."""

    def __init__(self, patch: Path, lines: list[bytes]) -> None:
        self._patch = patch
        self._lines = lines
        # The number of the last line that was taken, which is also the index of the next.
        self._number = 0

    def _peek(self) -> bytes:
        """Return the next line, or b"" at the end."""
        return self._lines[self._number] if self._number < len(self._lines) else b""

    def _take(self) -> bytes:
        """Move on by a line, and return it without its line end."""
        self._number += 1
        return self._lines[self._number - 1].rstrip(b"\r\n")

    def parse(self) -> list[FileDiff]:
        """Return the diff of each file."""
        diffs: list[FileDiff] = []
        # Whether the lines between `diff --git` and `---` are being read.
        in_git_header = False
        while self._peek():
            line = self._take()
            where = Location(str(self._patch), self._number)
            if names := _GIT_HEADER.match(line):
                old, new = _file_name(names["old"]), _file_name(names["new"])
                diffs.append(FileDiff(self._number, old, new))
                in_git_header = True
            elif line.startswith(b"--- ") and self._peek().startswith(b"+++ "):
                if not in_git_header:
                    diffs.append(FileDiff(self._number, None, None))
                diffs[-1].old = _file_name(line.removeprefix(b"--- "))
                diffs[-1].new = _file_name(self._take().removeprefix(b"+++ "))
                in_git_header = False
            elif header := _HUNK_HEADER.match(line):
                if not diffs:
                    raise InputError("this hunk names no file", _REMAKE, where)
                diffs[-1].hunks.append(self._parse_hunk(header, where))
            elif line.startswith((b"GIT binary patch", b"Binary files ")):
                cause = "a patch cannot change a binary file"
                raise InputError(cause, "Leave that file out.", where)
            elif in_git_header:
                _read_git_header_line(diffs[-1], line, where)
        return diffs

    def _parse_hunk(self, header: re.Match[bytes], where: Location) -> Hunk:
        """Take as many lines as the hunk's header counts."""
        old_left, new_left = int(header["old_count"] or 1), int(header["new_count"] or 1)
        # A hunk that expects no lines gives the number of the line that it inserts after.
        start = int(header["start"]) - 1 if old_left else int(header["start"])
        hunk = Hunk(self._number, start)
        while old_left > 0 or new_left > 0 or self._peek().startswith(b"\\"):
            line = self._peek()
            if line in (b"\n", b"\r\n"):  # editors strip the space from an empty line of context
                line = CONTEXT + line
            if line.startswith(b"\\") and hunk.lines:  # "\ No newline at end of file"
                hunk.lines[-1] = hunk.lines[-1].removesuffix(b"\r\n" if b"\r" in line else b"\n")
            elif line.startswith((CONTEXT, REMOVED, ADDED)):
                if not line.startswith(ADDED):
                    old_left -= 1
                if not line.startswith(REMOVED):
                    new_left -= 1
                hunk.lines.append(line if line.endswith(b"\n") else line + b"\n")
            else:
                break
            self._take()

        following = self._peek()
        has_more = following.startswith((ADDED, REMOVED)) and not following.startswith(_AFTER_HUNK)
        if old_left or new_left or has_more:
            cause = "this hunk does not have the lines that its header counts"
            raise InputError(cause, _REMAKE, where)
        return hunk


def _read_git_header_line(diff: FileDiff, line: bytes, where: Location) -> None:
    """Record what a line such as `new file mode 100644` or `rename from a` says."""
    if mode := _MODE.match(line):
        if not mode[1].startswith(b"100"):
            raise InputError("a patch cannot make a link or a submodule", "Leave it out.", where)
        is_executable = int(mode[1], 8) & 0o100
        diff.mode = 0o755 if is_executable else 0o644
    if line.startswith(b"new file"):
        diff.old = None
    elif line.startswith(b"deleted file"):
        diff.new = None
    elif move := _MOVE.match(line):
        diff.move = move[1].decode()


def _file_name(label: bytes) -> str | None:
    """Return the name in a header, without its date or quotes. None stands for no file."""
    name = label.partition(b"\t")[0].rstrip()
    if name == b"/dev/null" or _EPOCH.search(label):
        return None
    if name.startswith(b'"'):
        name = _ESCAPE.sub(_unescape, name[1:-1])
    return os.fsdecode(name)


def _unescape(escape: re.Match[bytes]) -> bytes:
    if escape["octal"]:
        return bytes([int(escape["octal"], 8)])
    return _ESCAPED_CHARACTERS.get(escape["character"], escape["character"])
