"""Stop on Ctrl-C, and on the SIGTERM with which schedulers end a job."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from envbuild.core.events import Event, StepFinished, StepStarted, listening


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt on either signal.

    Python drops an interrupt that lands in a finalizer, so it is raised again when a step starts or
    ends.
    """
    asked = False

    def interrupt(*_: object) -> NoReturn:
        nonlocal asked
        asked = True
        raise KeyboardInterrupt

    def remind(event: Event) -> None:
        if asked and isinstance(event, StepStarted | StepFinished):
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as in a background job
        signal.signal(signal.SIGINT, interrupt)
    with listening(remind):
        yield
