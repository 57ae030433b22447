"""Judge an import that went wrong: it shows a fault, or only something that this machine lacks."""

from __future__ import annotations

import errno
import importlib
import linecache
import os
import re
import runpy
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from traceback import FrameSummary

from ..isolate import KEPT_OUTPUT, describe_error, missing_module
from ..model import FAILED, NEEDS_GPU, SKIPPED, Skipped

LACKS_GPU = "needs a GPU"
MEND_IT = "Mend that line, or choose package versions that it works with."
# What a sandbox answers to a write outside its scratch folder.
REFUSED = (errno.EROFS, errno.EACCES, errno.EPERM)

# Patterns for the messages of errors.
_ASKS_FOR_GPU = re.compile(
    r"Torch not compiled with CUDA enabled|no attribute '_cuda_|0 active drivers|cuInit"
    r"|no CUDA-capable device|CUDA driver|CudaSupportError|object on a CUDA device"
)
_NO_NETWORK = re.compile(
    r"Network is unreachable|name resolution|Name or service not known|LocalEntryNotFound"
    r"|couldn't connect to|Max retries exceeded"
)
_NO_FILE = re.compile(r"not found|No such file")
# Patterns for the code that raised an error.
_RAISES_ON_PURPOSE = re.compile(r"assert |raise |exit\(")
_TESTS_FOR_GPU = re.compile(r"cuda\.(is_available|device_count)\(")
_TESTS_FOR_FILE = re.compile(r"\b(exists|isdir|isfile|is_dir|is_file)\(")
# The starts of the file names whose frames say nothing to the user: the probe's and Python's own.
_MACHINERY = (os.path.dirname(os.path.dirname(__file__)), importlib.__file__, runpy.__file__, "<")
_MAX_PROBLEMS_SHOWN = 8


class Stopped(BaseException):
    """This is raised in place of an import that killed an earlier process.

    It is no `Exception`, so that the project's own `except Exception` does not hide it.
    """

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


@dataclass(frozen=True)
class ImportProblem:
    """An import failed at this line of the project, or could not be tried."""

    status: str
    file: str
    line: int
    error: str
    # The fix for a failure; for a skip, what the import needs.
    advice: str
    output: str = ""
    # The module that was not found, if that is the fault.
    missing: str = ""
    # Whether what could not be imported belongs to the project itself.
    is_own: bool = False
    # What the error means, where envbuild's doctor knows.
    cause: str = ""
    # Whether this is a skip that leaves the script untested, for another reason than the GPU.
    gap: bool = False
    # The class of a failure's exception.
    error_type: str = ""

    @property
    def may_depend_on_order(self) -> bool:
        """Return whether the import may have failed only because of those before it."""
        return not self.missing and self.error_type not in (Stopped.__name__, "SyntaxError")

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}"
        if self.status == SKIPPED:
            return f"{place} {self.advice} ({self.error})"
        cause = f"cause: {self.cause}\n" if self.cause else ""
        return f"{place}: {self.error}\n{cause}fix: {self.advice}"


def summary(problems: Sequence[ImportProblem]) -> tuple[str, str]:
    """Return the status and the reason of a check that has these problems."""
    worst = [problem for problem in problems if problem.status == FAILED] or problems
    lines = [str(problem) for problem in worst[:_MAX_PROBLEMS_SHOWN]]
    if len(worst) > _MAX_PROBLEMS_SHOWN:
        lines.append(f"and {len(worst) - _MAX_PROBLEMS_SHOWN} more")
    return worst[0].status, "\n".join(lines)


def leaves_gap(problems: Sequence[ImportProblem]) -> bool:
    """Return whether a script with these problems is skipped, and so stays untested."""
    has_failed = any(problem.status == FAILED for problem in problems)
    return not has_failed and any(problem.gap for problem in problems)


def problem_of(
    error: BaseException, file: str, line: int, root: str, own_modules: set[str], has_gpu: bool
) -> ImportProblem:
    """Judge the error of the statement at this line. The fault may lie in an imported file."""
    chain = _with_causes(error)
    if isinstance(error, Stopped):
        output, lack = error.output, ""
    else:
        output, lack = _format_traceback(chain), _what_is_lacking(chain, root, has_gpu)
    # `except ImportError: sys.exit("...")` only passes the fault on.
    if isinstance(error, SystemExit) and len(chain) > 1 and not lack:
        error = chain[1]

    file, line = _place_in_project(error, root) or (file, line)
    message = str(error) if isinstance(error, (Stopped, Skipped)) else describe_error(error)
    message = message.replace(f"{root}/", "")
    if lack:
        return ImportProblem(SKIPPED, file, line, message, lack, gap=lack != LACKS_GPU)
    is_own = isinstance(error, ImportError) and (error.name or "").partition(".")[0] in own_modules
    return ImportProblem(
        FAILED,
        file,
        line,
        message,
        advice=_advice(error, is_own),
        output=output.replace(f"{root}/", ""),
        missing=missing_module(error),
        is_own=is_own,
        error_type=type(error).__name__,
    )


def _with_causes(error: BaseException) -> list[BaseException]:
    """Return an error, followed by the earlier ones that led to it."""
    chain = [error]
    while True:
        earlier = chain[-1].__cause__ or chain[-1].__context__
        if earlier is None or earlier in chain:
            return chain
        chain.append(earlier)


def _frames(error: BaseException) -> list[FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith(_MACHINERY)]


def _is_in_project(frame: FrameSummary, root: str) -> bool:
    return frame.filename.startswith(f"{root}/") and "/site-packages/" not in frame.filename


def _place_in_project(error: BaseException, root: str) -> tuple[str, int] | None:
    """Return the last file and line of the project that an error came through."""
    if isinstance(error, SyntaxError) and error.filename and error.filename.startswith(f"{root}/"):
        return os.path.relpath(error.filename, root), error.lineno or 1
    for frame in reversed(_frames(error)):
        if _is_in_project(frame, root):
            return os.path.relpath(frame.filename, root), frame.lineno or 1
    return None


def _format_traceback(chain: list[BaseException]) -> str:
    parts = []
    for error in reversed(chain):
        parts.append("Traceback (most recent call last):\n")
        parts += traceback.format_list(_frames(error))
        parts += traceback.format_exception_only(type(error), error)
    return "".join(parts).strip()[-KEPT_OUTPUT:]


def _failed_condition(frames: list[FrameSummary]) -> str:
    """Return the line that raised an error on purpose, with the two above it that hold its `if`."""
    if not frames or not _RAISES_ON_PURPOSE.search(frames[-1].line or ""):
        return ""
    file, last = frames[-1].filename, frames[-1].lineno or 1
    return "".join(linecache.getline(file, line) for line in range(last - 2, last + 1))


def _what_is_lacking(chain: list[BaseException], root: str, has_gpu: bool) -> str:
    """Say what this machine lacks for the import. Return "" if the error is a real fault."""
    error = chain[0]
    if isinstance(error, Skipped):
        return "cannot be tried"
    frames = _frames(error)
    messages = " ".join(f"{type(cause).__name__} {cause}" for cause in chain[:2])
    condition = _failed_condition(frames)
    asks_for_gpu = NEEDS_GPU.search(messages) or _ASKS_FOR_GPU.search(messages)
    if not has_gpu and (asks_for_gpu or _TESTS_FOR_GPU.search(condition)):
        return LACKS_GPU

    # Only the project's modules are excused. A package that cannot import itself is broken.
    modules = [frame for frame in frames if frame.name == "<module>"]
    if not modules or not _is_in_project(modules[-1], root) or isinstance(error, ImportError):
        return ""
    outside = [frame for frame in frames if not _is_in_project(frame, root)]
    library_files = {os.path.basename(frame.filename) for frame in outside}
    if getattr(error, "errno", None) == errno.EROFS:
        return "writes a file, and only a temporary folder is writable here"
    if any(getattr(cause, "errno", None) in REFUSED for cause in chain):
        return "needs a file or the network, which the sandbox keeps from it"
    if _NO_NETWORK.search(messages):
        return "downloads something, and there is no network here"
    is_usage_error = isinstance(error, SystemExit) and "argparse.py" in library_files
    if is_usage_error or isinstance(error, EOFError):
        return "needs the user's arguments"
    if isinstance(error, KeyError) and "environ" in (modules[-1].line or ""):
        return "needs a variable that is not set"
    # A program, a compiler or a shared library that is missing is the environment's fault.
    starts_program = library_files & {"subprocess.py", "cpp_extension.py"}
    if starts_program or re.search(r"\.so\b", messages + condition):
        return ""
    if _is_missing_file(error, messages) or _TESTS_FOR_FILE.search(condition):
        return "needs a data set or another file"
    return ""


def _is_missing_file(error: BaseException, messages: str) -> bool:
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        return True
    return isinstance(error, OSError) and bool(_NO_FILE.search(messages))


def _advice(error: BaseException, is_own: bool) -> str:
    """Return the likeliest fix for an error that the doctor may not know."""
    missing = missing_module(error)
    if is_own and not missing:
        return (
            "If that name is a compiled module, put the folder of its setup.py under `packages:`."
        )
    if is_own:
        return (
            f"The checkout has no {missing}. If it is compiled, put the folder of its setup.py"
            " under `packages:`; if it is a git submodule, fetch it."
        )
    if missing and "." not in missing:
        return (
            f"Add the package that provides {missing} to the recipe, under `pip:` or `packages:`."
        )
    if isinstance(error, (ImportError, AttributeError)):
        return (
            "The code was written for another version of that package. Pin that one in the recipe."
        )
    return MEND_IT
