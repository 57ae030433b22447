"""Pick a log's first real error out from the errors that merely pass it on."""

import re
from collections.abc import Sequence

from envbuild.core.secrets import redact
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
_CLUES = (
    *_ERROR_WORDS,
    *("Error", "ERROR", "FATAL", "fatal", "Exception", "ld:", "ld."),
    *("undefined", "not found", "Segmentation", "Illegal", "Killed"),
)
_MESSENGER = re.compile(
    r"subprocess-exited-with-error|metadata-generation-failed|legacy-install-failure"
    r"|CalledProcessError|Error compiling objects|command .{0,300} failed|ld returned \d"
    r"|Failed (?:building wheel|to build|cleaning)|Could not build wheels|Command errored out"
    r"|build backend returned an error|ChildFailedError|failed to solve|Backend subprocess"
    r"|Error building extension '\w+'(?!.*error)"
)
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
_DETAIL = re.compile(r"\s*(?:\d+\s)?\||\s+\S")
_MANGLED = re.compile(r"\b_Z\w{1,1000}")
_WIDTH = 400


def is_error(line: str) -> bool:
    line = line[:2000]
    if not any(map(line.__contains__, _CLUES)):
        return False
    return bool(_ERROR.search(line) and not _HARMLESS.search(line))


def is_real_error(line: str) -> bool:
    return is_error(line) and not _MESSENGER.search(line[:2000])


def complaint_before(lines: Sequence[str], index: int) -> str:
    """If the error at `index` is of a kind that follows from another: the complaint above it."""
    if not _FOLLOW_ON.search(lines[index][:2000]):
        return ""
    above = lines[max(index - _LINES_ABOVE, 0) : index]
    found = [
        at
        for at, line in enumerate(above)
        if _COMPLAINT.search(line[:2000]) and not _NO_COMPLAINT.search(line[:2000])
    ]
    # Of a run of complaints, the first gives the reason.
    starts = [at for at in found if at - 1 not in found]
    return f"{shown([above[starts[-1]]])}\n...\n" if starts else ""


def around(lines: Sequence[str], index: int) -> str:
    """The error at `index`, with the frame that raised it, or the source that it quotes."""
    line = lines[index]
    start, end = index, index + 1
    for back in range(1, min(index, 4) + 1):
        if lines[index - back].lstrip().startswith('File "'):
            start = index - back
            break
    margin = len(line) - len(line.lstrip())
    unfinished = line.endswith(":")
    for following in lines[end : index + 4]:
        detail = following[:margin].strip() == "" and _DETAIL.match(following[margin:])
        if not following or not (detail or unfinished) or is_error(following):
            break
        end += 1
    return shown(lines[start:end])


def shown(lines: Sequence[str]) -> str:
    """Lines fit to print: no common indent, no secrets, readable symbols, a bounded width."""
    margin = min((len(line) - len(line.lstrip()) for line in lines), default=0)
    safe = (redact(line[margin : margin + 10 * _WIDTH]) for line in lines)
    readable = (_MANGLED.sub(lambda name: demangled(name[0]) or name[0], line) for line in safe)
    return "\n".join(line[:_WIDTH] + "..." * (len(line) > _WIDTH) for line in readable)
