"""Limit the compilers of all the packages that are built side by side."""

import fcntl
import itertools
import os
import time

# nvcc runs gcc, which must not wait for a second slot.
_HELD = "HOLDS_A_COMPILER_SLOT"
_SECONDS_BETWEEN_TRIES = 0.1


def wait_for_slot(folder: str, slots: int) -> None:
    """Wait until one of the slots is free, and take it.

    A slot is a locked file. It is free again when this process and its children have ended.
    """
    if _HELD in os.environ:
        return
    os.environ[_HELD] = "1"
    for slot in itertools.cycle(range(slots)):
        file = os.open(os.path.join(folder, f".slot{slot}"), os.O_CREAT | os.O_WRONLY, 0o666)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(file)
            time.sleep(_SECONDS_BETWEEN_TRIES / slots)
        else:
            os.set_inheritable(file, True)
            return
