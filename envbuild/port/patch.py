"""Apply a unified diff to a folder: every hunk exactly, or nothing at all.

patch-ng 1.19 cannot stand in: it refuses a hunk that has moved, misplaces hunks without context
while reporting success, and its parser drops mode changes and empty files in silence.
"""

import io
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from envbuild.core.errors import InputError, Location
from envbuild.core.text import read, replace_file
from envbuild.port.diff import ADDED, CONTEXT, MAX_PATCH_BYTES, FileDiff, Hunk, read_diff

_REMAKE = "Make the patch again, against this version of the source and from its top folder."
_NEW_FILE_MODE = 0o644


def apply_patch(folder: Path, patch: Path) -> None:
    """Apply a patch to the files of a folder. If any part does not fit, change nothing."""
    patched = _PatchedFolder(folder.resolve(), patch)
    for diff in read_diff(patch):
        patched.apply(diff)
    patched.write()


@dataclass(frozen=True)
class _FileContent:
    lines: list[bytes]
    mode: int


class _PatchedFolder:
    """This is a folder as a patch leaves it. The changes stay in memory until `write`."""

    def __init__(self, folder: Path, patch: Path) -> None:
        self._folder = folder
        self._patch = patch
        # What each changed file will hold, or None if it is to be deleted.
        self._changes: dict[Path, _FileContent | None] = {}

    def apply(self, diff: FileDiff) -> None:
        """Record the change to one file."""
        where = Location(str(self._patch), diff.line)
        old, new = self._find_paths(diff, where)
        content = self._content(old, where) if old else _FileContent([], _NEW_FILE_MODE)
        name = self._name(new or old or self._folder)
        lines = _apply_hunks(content.lines, diff.hunks, name, self._patch)
        if new is None and lines:
            raise InputError(f"{name} holds more than the patch deletes", _REMAKE, where)
        if old and (new is None or diff.move == "rename"):
            self._changes[old] = None
        if new:
            self._changes[new] = _FileContent(lines, diff.mode or content.mode)

    def write(self) -> None:
        """Make the recorded changes on disk."""
        for path, content in self._changes.items():
            if content is None:
                path.unlink(missing_ok=True)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch()
            replace_file(path, b"".join(content.lines))
            path.chmod(content.mode)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder).as_posix()

    def _is_file(self, path: Path) -> bool:
        if path in self._changes:
            return self._changes[path] is not None
        return path.is_file()

    def _content(self, path: Path, where: Location) -> _FileContent:
        """Return what a file holds after the parts of the patch that have been applied."""
        if content := self._changes.get(path):
            return content
        file = read(path, limit=MAX_PATCH_BYTES)
        if file.is_wide:
            cause = f"{self._name(path)} is in UTF-16 or UTF-32, which a patch cannot change"
            raise InputError(cause, "Save it as UTF-8.", where)
        lines = io.BytesIO(file.encode(file.text)).readlines()
        return _FileContent(lines, path.stat().st_mode & 0o777)

    def _find_paths(self, diff: FileDiff, where: Location) -> tuple[Path | None, Path | None]:
        """Return the file to read and the file to write, with or without the names' first folder.

        git and `diff -r old new` put a folder of their own in front of each name, and
        `git diff --no-prefix` does not. The likelier reading is tried first.
        """
        first_folder = (diff.new or diff.old or "").partition("/")[0]
        is_real_folder = first_folder not in ("a", "b") and (self._folder / first_folder).is_dir()
        for strip in (0, 1) if is_real_folder else (1, 0):
            old = self._resolve(diff.old, strip, where)
            new = self._resolve(diff.new, strip, where)
            if old and new and not diff.move:  # two names for one file, as in `diff -u x.orig x`
                old = new = new if self._is_file(new) else old
            if old and not self._is_file(old):
                continue
            if new and new != old:
                self._check_can_create(new, where)
            return old, new
        raise InputError(f"the source has no file {diff.old}", _REMAKE, where)

    def _resolve(self, name: str | None, strip: int, where: Location) -> Path | None:
        """Return the real path for a name less `strip` folders. Refuse one outside the folder."""
        if name is None:
            return None
        given = PurePosixPath(name)
        outside = InputError(f"{name} is outside the source's folder", _REMAKE, where)
        if given.is_absolute() or ".." in given.parts or "\0" in name:
            raise outside
        parts = given.parts[strip:] or given.parts
        try:
            path = self._folder.joinpath(*parts).resolve()
        except RuntimeError:  # a loop of links
            raise outside from None
        if self._folder not in path.parents:
            raise outside
        return path

    def _check_can_create(self, path: Path, where: Location) -> None:
        if self._is_file(path) or path.is_dir():
            cause = f"{self._name(path)} is new in the patch, but already exists"
            raise InputError(cause, _REMAKE, where)
        for parent in path.parents:
            if self._is_file(parent):
                raise InputError(f"{self._name(parent)} is a file, not a folder", _REMAKE, where)


def _apply_hunks(lines: list[bytes], hunks: list[Hunk], name: str, patch: Path) -> list[bytes]:
    """Return a file's lines after its hunks. A hunk may have moved, but must match exactly."""
    bare_lines = _without_line_ends(lines)
    result: list[bytes] = []
    # How many of the old lines are dealt with, and how far the last hunk had moved.
    done = shift = 0
    for hunk in hunks:
        expected_at = hunk.start + shift
        start = _find_lines(bare_lines, _without_line_ends(hunk.old_lines), expected_at, done)
        if start is None:
            where = Location(str(patch), hunk.line)
            raise _explain_misfit(bare_lines, hunk, expected_at, name, where)
        result += lines[done:start]
        result += _replacement(lines, start, hunk)
        done = start + len(hunk.old_lines)
        shift = start - hunk.start
    result += lines[done:]
    # Only the last line may lack its line end.
    ended = [line if line.endswith(b"\n") else line + b"\n" for line in result[:-1]]
    return ended + result[-1:]


def _replacement(lines: list[bytes], start: int, hunk: Hunk) -> list[bytes]:
    """Return the lines that take the place of those which the hunk matched at `start`."""
    # A patch that went through another system may have other line ends than the file.
    old_lines = hunk.old_lines
    line_end = None
    if old_lines != lines[start : start + len(old_lines)]:
        line_end = b"\r\n" if lines[0].endswith(b"\r\n") else b"\n"

    replacement = []
    index = start
    for line in hunk.lines:
        mark, text = line[:1], line[1:]
        if mark == ADDED:
            if line_end and text.endswith(b"\n"):
                text = text.rstrip(b"\r\n") + line_end
            replacement.append(text)
            continue
        if mark == CONTEXT:
            replacement.append(lines[index])
        index += 1
    return replacement


def _without_line_ends(lines: list[bytes]) -> list[bytes]:
    return [line.rstrip(b"\r\n") for line in lines]


def _find_lines(lines: list[bytes], wanted: list[bytes], near: int, first: int) -> int | None:
    """Return the index of `wanted` in `lines`, from `first` on and closest to `near`."""
    if not wanted:
        return near if first <= near <= len(lines) else None
    if near >= first and lines[near : near + len(wanted)] == wanted:
        return near
    starts = []
    for start in range(first, len(lines)):
        if lines[start] == wanted[0] and lines[start : start + len(wanted)] == wanted:
            starts.append(start)
    return min(starts, key=lambda start: abs(start - near), default=None)


def _explain_misfit(
    lines: list[bytes], hunk: Hunk, near: int, name: str, where: Location
) -> InputError:
    """Return the error for a hunk that fits nowhere, which names the first line that differs."""
    new_lines = _without_line_ends(hunk.new_lines)
    if new_lines and _find_lines(lines, new_lines, near, 0) is not None:
        return InputError(f"{name} already has this change", "Remove it from the patch.", where)
    cause = f"this hunk does not fit {name}"
    for index, wanted in enumerate(_without_line_ends(hunk.old_lines), max(near, 0)):
        if index >= len(lines):
            actual = "missing"
        elif lines[index] != wanted:
            actual = repr(lines[index].decode(errors="replace"))
        else:
            continue
        cause += f": line {index + 1} is {actual}, not {wanted.decode(errors='replace')!r}"
        break
    return InputError(cause, _REMAKE, where)
