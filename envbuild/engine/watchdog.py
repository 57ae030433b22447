"""Tie a command's life to envbuild's, so that even `kill -9` leaves nothing running."""

from collections.abc import Sequence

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
    return ["/bin/sh", "-c", _SCRIPT, "sh", *argv]
