"""Switch on all that a rehearsal watches in one Python process."""

from __future__ import annotations

import builtins
import errno
import functools
import os
import sys
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING, Any

from . import downloads, exits, journal, training, writes
from .wrapping import after_import

if TYPE_CHECKING:
    from envbuild.verify.fake_gpu.inside import envbuild_fake_gpu
else:
    import envbuild_fake_gpu

_MARK = "envbuild_raised_by_import"


def watch() -> None:
    """Watch this process, and give it the fake GPU if the rehearsal has no real one."""
    exits.watch()
    if envbuild_fake_gpu.VARIABLE in os.environ:
        envbuild_fake_gpu.activate(strict=False)
    _watch_imports_of_script()
    _watch_errors()
    downloads.watch()
    writes.allow()
    after_import("subprocess", _watch_programs)
    after_import("torch", _watch_torch)


def _watch_torch(torch: ModuleType) -> None:
    if "optim" not in vars(torch):
        return
    if envbuild_fake_gpu.is_installed:
        journal.note(journal.FAKE_GPU)
        kernels = sys.modules["envbuild_fake_gpu.kernels"]
        kernels.listeners.append(functools.partial(training.end_command, journal.KERNEL))
    training.watch(torch, has_real_gpu=envbuild_fake_gpu.VARIABLE not in os.environ)
    writes.allow_checkpoints(torch)


def _watch_imports_of_script() -> None:
    """Note the start and the end of each import at the top level of the main script."""
    real_import = builtins.__import__

    def import_noted(
        name: str, globals: Any = None, locals: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if not globals or globals is not locals or globals.get("__name__") != "__main__":
            return real_import(name, globals, locals, *args, **kwargs)
        journal.note(journal.IMPORTING, name)
        try:
            return real_import(name, globals, locals, *args, **kwargs)
        except BaseException as error:
            setattr(error, _MARK, True)
            raise
        finally:
            journal.note(journal.IMPORTED, name)

    builtins.__import__ = import_noted


def _watch_errors() -> None:
    """Note the error that ends the process, with its traceback."""
    show = sys.excepthook

    def note_and_show(kind: Any, error: BaseException, trace: TracebackType | None) -> None:
        import traceback

        # Without a traceback, the script itself could not be compiled.
        is_from_import = (
            trace is None
            or hasattr(error, _MARK)
            or (isinstance(error, ImportError) and trace.tb_next is None)
        )
        text = "".join(traceback.format_exception(kind, error, trace))
        journal.note(journal.IMPORT_ERROR if is_from_import else journal.ERROR, text)
        show(kind, error, trace)

    sys.excepthook = note_and_show


def _watch_programs(subprocess: ModuleType) -> None:
    """Note each program that is not found. The error alone looks like that of a missing file."""
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_noted(self: Any, *args: Any, **kwargs: Any) -> None:
        try:
            start(self, *args, **kwargs)
        except OSError as error:
            if error.errno == errno.ENOENT and error.filename != kwargs.get("cwd"):
                journal.note(journal.NO_PROGRAM, os.fsdecode(error.filename or ""))
            raise

    subprocess.Popen.__init__ = start_noted
