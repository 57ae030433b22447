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
    was_interrupted = False

    def interrupt(*_: object) -> NoReturn:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    def interrupt_again(event: Event) -> None:
        if was_interrupted and isinstance(event, StepStarted | StepFinished):
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a background job ignores it
        signal.signal(signal.SIGINT, interrupt)
    with listening(interrupt_again):
        yield
