"""Tie a command's life to envbuild's, so that even `kill -9` leaves nothing running."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager

TIMED_OUT = 124

# envbuild holds the other end of standard input, and the system closes it when envbuild dies.
# The command's output goes to standard output, and its exit code alone to standard error.
_SCRIPT = """
exec 3<&0 4>&2 2>&1
"$@" </dev/null 3<&- 4>&- &
job=$!
(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 4>&- &
wait $job
echo $? >&4
"""


def watched(argv: Sequence[str]) -> list[str]:
    """Wrap a command in the shell script that kills it when its standard input closes."""
    return ["/bin/sh", "-c", _SCRIPT, "sh", *argv]


class RunningCommands:
    """This tracks a sandbox's commands, so that another thread can stop them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stoppers: set[Callable[[], object]] = set()
        self._is_stopped = False

    @contextmanager
    def track(self, stopper: Callable[[], object]) -> Iterator[None]:
        """Register the function that ends a command, for as long as the command runs."""
        with self._lock:
            if self._is_stopped:
                raise CancelledError
            self._stoppers.add(stopper)
        try:
            yield
        finally:
            with self._lock:
                self._stoppers.remove(stopper)

    def stop(self) -> None:
        """End every running command, and make later ones raise CancelledError."""
        with self._lock:
            self._is_stopped = True
            for stopper in self._stoppers:
                stopper()
