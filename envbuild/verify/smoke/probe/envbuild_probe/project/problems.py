"""What an import that went wrong means: a fault, or something that this machine lacks."""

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

from ..isolate import KEPT_OUTPUT, one_line
from ..model import FAILED, NEEDS_GPU, SKIPPED, Skipped
from .folders import REFUSED

ASKS_FOR_GPU = re.compile(
    r"Torch not compiled with CUDA enabled|no attribute '_cuda_|0 active drivers|cuInit"
    r"|no CUDA-capable device|CUDA driver|CudaSupportError|object on a CUDA device"
)
TESTS_FOR_GPU = re.compile(r"cuda\.(is_available|device_count)\(")
TESTS_FOR_FILE = re.compile(r"\b(exists|isdir|isfile|is_dir|is_file)\(")
NO_NETWORK = re.compile(
    r"Network is unreachable|name resolution|Name or service not known|LocalEntryNotFound"
    r"|couldn't connect to|Max retries exceeded"
)
MACHINERY = (os.path.dirname(os.path.dirname(__file__)), importlib.__file__, runpy.__file__, "<")
SHOWN = 8
LACKS_GPU = "needs a GPU"
MEND_IT = "Mend that line, or choose package versions that it works with."


class Stopped(BaseException):
    """Raised in place of an import that killed an earlier process. It evades `except Exception`."""

    def __init__(self, how: str, output: str) -> None:
        super().__init__(how)
        self.output = output


@dataclass(frozen=True)
class ImportProblem:
    status: str
    file: str
    line: int
    error: str
    # The fix for a failure; for a skip, what the import needs.
    advice: str
    output: str = ""
    # The module that was not found, if that is the fault.
    missing: str = ""
    is_own: bool = False
    # What the error means, where envbuild's doctor knows.
    cause: str = ""
    # A skip that leaves the script untested, for another reason than the GPU.
    gap: bool = False

    @property
    def may_depend_on_order(self) -> bool:
        return not self.missing and not self.error.startswith(("importing ", "SyntaxError"))

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}"
        if self.status == SKIPPED:
            return f"{place} {self.advice} ({self.error})"
        cause = f"cause: {self.cause}\n" if self.cause else ""
        return f"{place}: {self.error}\n{cause}fix: {self.advice}"


def summary(problems: Sequence[ImportProblem]) -> tuple[str, str]:
    """A check's status and reason."""
    shown = [one for one in problems if one.status == FAILED] or problems
    more = [f"and {len(shown) - SHOWN} more"] * (len(shown) > SHOWN)
    return shown[0].status, "\n".join([*map(str, shown[:SHOWN]), *more])


def leaves_gap(problems: Sequence[ImportProblem]) -> bool:
    """Return whether a script with these problems is skipped, and so stays untested."""
    has_failed = any(problem.status == FAILED for problem in problems)
    return not has_failed and any(problem.gap for problem in problems)


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while True:
        earlier = chain[-1].__cause__ or chain[-1].__context__
        if earlier is None or earlier in chain:
            return chain
        chain.append(earlier)


def _frames(error: BaseException) -> list[FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [one for one in frames if not one.filename.startswith(MACHINERY)]


def _traceback(chain: list[BaseException]) -> str:
    parts = []
    for error in reversed(chain):
        parts.append("Traceback (most recent call last):\n")
        parts += traceback.format_list(_frames(error))
        parts += traceback.format_exception_only(type(error), error)
    return "".join(parts).strip()[-KEPT_OUTPUT:]


def _test_before(frame: FrameSummary) -> str:
    """The line that raised, with those above it, where its condition stands."""
    line = frame.lineno or 1
    return "".join(linecache.getline(frame.filename, at) for at in range(line - 2, line + 1))


def _lack(chain: list[BaseException], root: str, has_gpu: bool) -> str:
    """What this machine lacks for the import, through no fault of the environment."""
    error, frames = chain[0], _frames(chain[0])
    text = " ".join(f"{type(one).__name__} {one}" for one in chain[:2])
    is_chosen = bool(frames) and bool(re.search(r"assert |raise |exit\(", frames[-1].line or ""))
    test = _test_before(frames[-1]) if is_chosen else ""
    if isinstance(error, Skipped):
        return "cannot be tried"
    if not has_gpu and (
        NEEDS_GPU.search(text) or ASKS_FOR_GPU.search(text) or TESTS_FOR_GPU.search(test)
    ):
        return LACKS_GPU
    modules = [one for one in frames if one.name == "<module>"]
    # A package that cannot import itself is broken, whatever it misses.
    if not modules or not _is_own(modules[-1], root) or isinstance(error, ImportError):
        return ""
    inside = {os.path.basename(one.filename) for one in frames if not _is_own(one, root)}
    if getattr(error, "errno", None) == errno.EROFS:
        return "writes a file, and only a temporary folder is writable here"
    if any(getattr(cause, "errno", None) in REFUSED for cause in chain):
        return "needs a file or the network, which the sandbox keeps from it"
    if NO_NETWORK.search(text):
        return "downloads something, and there is no network here"
    if isinstance(error, EOFError) or (isinstance(error, SystemExit) and "argparse.py" in inside):
        return "needs the user's arguments"
    if isinstance(error, KeyError) and "environ" in (modules[-1].line or ""):
        return "needs a variable that is not set"
    if inside & {"subprocess.py", "cpp_extension.py"} or re.search(r"\.so\b", text + test):
        return ""
    is_absent = isinstance(error, (FileNotFoundError, NotADirectoryError)) or (
        isinstance(error, OSError) and bool(re.search(r"not found|No such file", text))
    )
    return "needs a data set or another file" if is_absent or TESTS_FOR_FILE.search(test) else ""


def _is_own(frame: FrameSummary, root: str) -> bool:
    return frame.filename.startswith(f"{root}/") and "/site-packages/" not in frame.filename


def _fix(error: BaseException, missing: str, is_own: bool) -> str:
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


def problem_of(
    error: BaseException, place: tuple[str, int], root: str, own: set[str], has_gpu: bool
) -> ImportProblem:
    """`place` is the statement that was tried; the fault may lie in a file that it imports."""
    chain = _chain(error)
    if isinstance(error, Stopped):
        output, lack = error.output, ""
    else:
        output, lack = _traceback(chain), _lack(chain, root, has_gpu)
    # `except ImportError: sys.exit("...")` only passes the fault on.
    if isinstance(error, SystemExit) and chain[1:] and not lack:
        error = chain[1]
    frames = [one for one in _frames(error) if _is_own(one, root)]
    if frames:
        place = os.path.relpath(frames[-1].filename, root), frames[-1].lineno or 1
    if isinstance(error, SyntaxError) and (error.filename or "").startswith(f"{root}/"):
        place = os.path.relpath(error.filename or "", root), error.lineno or 1
    said = str(error) if isinstance(error, (Stopped, Skipped)) else one_line(error)
    said, output = (text.replace(f"{root}/", "") for text in (said, output))
    if lack:
        return ImportProblem(SKIPPED, *place, said, lack, gap=lack != LACKS_GPU)
    missing = (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
    is_own = isinstance(error, ImportError) and (error.name or "").partition(".")[0] in own
    return ImportProblem(
        FAILED, *place, said, _fix(error, missing, is_own), output, missing, is_own
    )
