"""Note a script that fails without a traceback, as after `sys.exit(1)` or a crash.

A shell script of the project may drop that exit code, in a pipe or by going on to its next line.
Python cannot learn its own exit code, so the process forks, and the parent stays behind to read it.
"""

from __future__ import annotations

import os
import signal
import sys

from . import journal

# Set for all that a watched Python starts. That Python judges its children itself.
_HAS_WATCHER = "ENVBUILD_REHEARSAL_WATCHER"
# These end a helper on purpose, as `kill $!` and `| head` do.
_ASKED_TO_STOP = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)


def watch() -> None:
    """Fork, if a shell has started this Python on a script. Only the child returns."""
    is_question = getattr(sys, "argv", [""])[0] == "-c"  # its exit code is often the answer
    is_leader = os.environ.get(journal.LEADER) == str(os.getpid())
    has_watcher = _HAS_WATCHER in os.environ
    os.environ[_HAS_WATCHER] = "1"
    if is_question or is_leader or has_watcher:
        return
    child = os.fork()
    if child:
        os._exit(_await(child))


def _await(child: int) -> int:
    """Wait for the child, note its failure, and return its exit code as a shell would."""
    for number in _ASKED_TO_STOP:
        signal.signal(number, lambda received, _: os.kill(child, received))
    _, status = os.waitpid(child, 0)
    code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    if code and code - 128 not in _ASKED_TO_STOP:
        journal.note(journal.EXIT, str(code))
    return code
