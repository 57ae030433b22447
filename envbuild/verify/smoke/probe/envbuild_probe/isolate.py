"""Run functions in forked processes, so that one which crashes or hangs fails alone."""

from __future__ import annotations

import ctypes
import faulthandler
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Callable

from .model import FAILED, SKIPPED, Failed, Outcome, Skipped

# How much of the end of a failed check's output is kept.
KEPT_OUTPUT = 6000
# How long a process gets to end by itself before it is killed.
GRACE_SECONDS = 5
PR_SET_PDEATHSIG = 1


def describe_exit(code: int) -> str:
    """Put an exit code into words. A negative code stands for a signal."""
    if code >= 0:
        return f"exited with code {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"


def describe_error(error: BaseException) -> str:
    """Return an exception's class and the first line of its message."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # torch passes a worker's error on with the whole traceback for a message.
    if "Traceback (most recent call last):" in str(error):
        return lines[-1].replace(f"{Failed.__module__}.Failed: ", "")
    return ": ".join([type(error).__name__, *lines[:1]])[:500]


def missing_module(error: BaseException) -> str:
    """Return the name of the module that was not found, or "" for any other error.

    Many libraries catch that error, and raise an ImportError in words of their own.
    """
    if isinstance(error, ImportError) and not error.name:
        error = error.__cause__ or error.__context__ or error
    if isinstance(error, ModuleNotFoundError) and error.name:
        return error.name
    return ""


def _outcome_of(function: Callable[[], Outcome | None]) -> Outcome:
    """Call a check, and turn whatever it returns or raises into an outcome."""
    try:
        return function() or Outcome()
    except Skipped as reason:
        return Outcome(SKIPPED, str(reason))
    except Failed as reason:
        return Outcome(FAILED, str(reason))
    except BaseException as error:  # libraries call sys.exit too
        traceback.print_exc()
        data = {"error_type": type(error).__name__, "missing_module": missing_module(error)}
        return Outcome(FAILED, describe_error(error), data=data)


class Process:
    """This runs one function, in a folder and a process group of its own."""

    def __init__(
        self, function: Callable[[], Outcome | None], scratch: Path, timeout: int, steps: int = 1
    ) -> None:
        """Start the function.

        It may take `steps` times the timeout, and must then set the alarm for each step itself.
        """
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._output = self._folder.with_suffix(".output")
        self._result = self._folder.with_suffix(".result")
        self._timeout = timeout
        self._total_timeout = timeout * steps
        self._started = time.monotonic()
        self._output.touch()
        _flush()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                self._run_in_child(function)
            finally:
                os._exit(0)

    def _run_in_child(self, function: Callable[[], Outcome | None]) -> None:
        """Detach from the parent, run the function, and leave its outcome in a file."""
        os.setsid()
        os.chdir(self._folder)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        output = os.open(self._output, os.O_WRONLY | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for number in (signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        # Even if its parent is killed outright, the whole group ends.
        signal.signal(signal.SIGHUP, lambda *_: os.killpg(0, signal.SIGKILL))
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGHUP))
        # A crash or the alarm prints the Python stack, and then ends the process.
        faulthandler.enable(2)
        faulthandler.unregister(signal.SIGALRM)
        faulthandler.register(signal.SIGALRM, 2, chain=True)
        signal.alarm(self._total_timeout)

        outcome = _outcome_of(function)
        _flush()
        draft = self._result.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(outcome))
        draft.rename(self._result)

    def poll(self) -> Outcome | None:
        """Return the outcome if the process has ended or has run out of time."""
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if pid:
            return self._finish(status)
        if time.monotonic() - self._started > self._total_timeout + GRACE_SECONDS:
            # It ignored the alarm. If it is stuck in a driver, it may never die: do not wait.
            return self._finish(signal.SIGALRM)
        return None

    def wait(self) -> Outcome:
        """Wait for the outcome, with no deadline but the alarm, which the process may cancel."""
        try:
            _, status = os.waitpid(self._pid, 0)
            return self._finish(status)
        except KeyboardInterrupt:
            with suppress(OSError):
                os.kill(self._pid, signal.SIGTERM)  # it has processes of its own to end
                os.waitpid(self._pid, 0)
            raise

    def kill(self) -> None:
        """End the process and all that it has started."""
        with suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)

    def _finish(self, status: int) -> Outcome:
        """Return the outcome of a process that ended with this status, as `waitpid` gives it."""
        self.kill()  # whatever it left running
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        outcome: Outcome
        if self._result.exists():
            outcome = pickle.loads(self._result.read_bytes())
        elif code == -signal.SIGALRM:
            outcome = Outcome(FAILED, f"it hung, and was stopped after {self._timeout} s")
        else:
            outcome = Outcome(FAILED, f"it crashed: the process {describe_exit(code)}")
        outcome.seconds = outcome.seconds or time.monotonic() - self._started
        output = _end_of(self._output)
        if outcome.status == FAILED and output:
            outcome.data["output"] = output
        return outcome


def _end_of(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - KEPT_OUTPUT))
        return file.read().decode(errors="replace").strip()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def stop_on_signals() -> None:
    """Clean up after SIGTERM and SIGHUP as after Ctrl-C."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def run_in_processes(
    functions: Sequence[Callable[[], Outcome | None]],
    scratch: Path,
    timeout: int,
    at_once: int,
    steps: int = 1,
) -> list[Outcome]:
    """Run each function in a `Process`, `at_once` at a time. Return the outcomes in order."""
    waiting = list(enumerate(functions))
    running: dict[int, Process] = {}
    outcomes: dict[int, Outcome] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                index, function = waiting.pop(0)
                running[index] = Process(function, scratch, timeout, steps)
            # A closed pipe cannot signal a crash, because the check's children would hold it open.
            time.sleep(0.01)
            for index, process in list(running.items()):
                outcome = process.poll()
                if outcome:
                    outcomes[index] = outcome
                    del running[index]
    finally:
        for process in running.values():
            process.kill()
    return [outcomes[index] for index in range(len(functions))]
