"""What steps say while they work. Only `cli` turns events into output."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from envbuild.core.secrets import redact


@dataclass(frozen=True)
class StepStarted:
    name: str


@dataclass(frozen=True)
class StepFinished:
    name: str
    seconds: float


@dataclass(frozen=True)
class Notice:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Progress:
    """Bytes moved so far. A transfer is over when `done` reaches `total`."""

    name: str
    done: int
    total: int


@dataclass(frozen=True)
class FilesCompiled:
    """The progress of a package's build. `total` is None until the build reports it."""

    package: str
    done: int
    total: int | None
    is_over: bool = False


Event = StepStarted | StepFinished | Notice | Progress | FilesCompiled
Listener = Callable[[Event], None]

# Not a context variable, because worker threads emit too.
_listeners: list[Listener] = []


def emit(event: Event) -> None:
    for listener in tuple(_listeners):
        listener(event)


def note(text: str) -> None:
    emit(Notice(redact(text)))


def warn(text: str) -> None:
    emit(Notice(redact(text), warning=True))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def step(name: str) -> Iterator[None]:
    """Announce and time a piece of work. A step that raises never finishes."""
    emit(StepStarted(name))
    started = time.monotonic()
    yield
    emit(StepFinished(name, time.monotonic() - started))
