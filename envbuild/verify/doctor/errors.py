"""Pick a log's first real error out from the errors that merely pass it on."""

import re
from collections.abc import Sequence

from envbuild.core.secrets import redact_log
from envbuild.verify.doctor.phrases import demangled

_COLON = r"\s?[:\uff1a]"
_ERROR_WORDS: tuple[str, ...] = ("error", "erreur", "Fehler", "ошибка", "错误", "錯誤", "エラー")
_ERROR_WORD = "|".join(_ERROR_WORDS)
_ERROR = re.compile(
    rf"(?:{_COLON}|^)\s*(?:\w+\s)?\w{{0,2}}(?:{_ERROR_WORD})(?:\s\w+)?{_COLON}"  # compilers, pip
    r"|\b(?:nvcc|ptxas|nvlink) (?:fatal|error)\b|\bCMake Error\b"
    r"|\bld(?:\.\w+)?: (?!warning|skipping|.*: in function)|undefined (?:reference|symbol)"
    r"|(?:^|\s)(?:\w{1,40}\.){0,8}[A-Z]\w{0,60}(?:Error|Exception)(?::|$)|^\s*(?:ERROR|FATAL)\b"
    r"|: (?:command )?not found$|Segmentation fault|Illegal instruction|^\s*Killed\b"
)
# A quick test, which most lines of a long log fail.
_ERROR_HINTS = (
    *_ERROR_WORDS,
    *("Error", "ERROR", "FATAL", "fatal", "Exception", "ld:", "ld."),
    *("undefined", "not found", "Segmentation", "Illegal", "Killed"),
)
# Errors that only report that something else has failed.
_PASSES_ON = re.compile(
    r"subprocess-exited-with-error|metadata-generation-failed|legacy-install-failure"
    r"|CalledProcessError|Error compiling objects|command .{0,300} failed|ld returned \d"
    r"|Failed (?:building wheel|to build|cleaning)|Could not build wheels|Command errored out"
    r"|build backend returned an error|ChildFailedError|failed to solve|Backend subprocess"
    r"|Error building extension '\w+'(?!.*error)"
)
# Source code that a log quotes, and warnings.
_HARMLESS = re.compile(
    r"^\s*(?:raise|except|class|assert|def|#)\b|^\s*\d+ \||Warning:|: (?:warning|note):"
    r"|dependency resolver does not"
)
# Code that only warns of a failure goes on, and then trips over what it did not get.
_FOLLOW_ON = re.compile(r"\bNoneType\b|\b(?:Name|UnboundLocal)Error:")
_COMPLAINT = re.compile(
    r"(?i)\b(?:failed to|unable to|could ?n[o']t|can ?n?[o']t|not (?:found|installed|available)"
    r"|is missing|no module named|no such file|does not exist|please install)\b"
)
_NO_COMPLAINT = re.compile(r"^\s*(?:File |raise |assert |#|print\(|warn)|could not find ninja")
_LINES_ABOVE = 200
# A line that belongs to the error above it: source that gcc quotes, or anything indented.
_DETAIL = re.compile(r"\s*(?:\d+\s)?\||\s+\S")
_MANGLED = re.compile(r"\b_Z\w{1,1000}")
# Only the start of a very long line is searched, and less of it is shown.
_SEARCHED_WIDTH = 2000
_SHOWN_WIDTH = 400


def is_error(line: str) -> bool:
    """Return whether a line reports an error, even if it only passes another one on."""
    line = line[:_SEARCHED_WIDTH]
    if not any(hint in line for hint in _ERROR_HINTS):
        return False
    return bool(_ERROR.search(line)) and not _HARMLESS.search(line)


def is_real_error(line: str) -> bool:
    """Return whether a line reports an error of its own."""
    return is_error(line) and not _PASSES_ON.search(line[:_SEARCHED_WIDTH])


def _is_complaint(line: str) -> bool:
    line = line[:_SEARCHED_WIDTH]
    return bool(_COMPLAINT.search(line)) and not _NO_COMPLAINT.search(line)


def complaint_before(lines: Sequence[str], index: int) -> str:
    """Return the complaint above an error that follows from it, or "" for any other error.

    For example, "could not import ops" explains a later "'NoneType' object is not callable".
    """
    if not _FOLLOW_ON.search(lines[index][:_SEARCHED_WIDTH]):
        return ""
    complaint = ""
    for line in reversed(lines[max(index - _LINES_ABOVE, 0) : index]):
        if _is_complaint(line):
            complaint = line  # of several in a row, the first gives the reason
        elif complaint:
            break
    return f"{printable([complaint])}\n...\n" if complaint else ""


def with_context(lines: Sequence[str], index: int) -> str:
    """Return the error at `index`, with the frame that raised it, or the source that it quotes."""
    error = lines[index]
    start = index
    for above in reversed(range(max(index - 4, 0), index)):
        if lines[above].lstrip().startswith('File "'):
            start = above
            break
    end = index + 1
    indent = _indent_of(error)
    is_unfinished = error.endswith(":")
    for line in lines[end : index + 4]:
        is_detail = not line[:indent].strip() and _DETAIL.match(line[indent:])
        if not line or is_error(line) or not (is_detail or is_unfinished):
            break
        end += 1
    return printable(lines[start:end])


def printable(lines: Sequence[str]) -> str:
    """Join lines for printing: no common indent, no secrets, readable symbols, a bounded width."""
    indent = min((_indent_of(line) for line in lines), default=0)
    shown = []
    for line in lines:
        # Secrets are masked before the line is cut, since half of one would not be recognised.
        text = redact_log(line[indent : indent + 10 * _SHOWN_WIDTH])
        text = _MANGLED.sub(lambda symbol: demangled(symbol[0]) or symbol[0], text)
        if len(text) > _SHOWN_WIDTH:
            text = text[:_SHOWN_WIDTH] + "..."
        shown.append(text)
    return "\n".join(shown)


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())
