"""What steps say while they work. Only `cli` turns events into output."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from envbuild.core.secrets import redact

if TYPE_CHECKING:
    from envbuild.core.report import Finding


@dataclass(frozen=True)
class StepStarted:
    """A step, such as `download`, has begun."""

    name: str


@dataclass(frozen=True)
class StepFinished:
    """A step has ended without an error."""

    name: str
    seconds: float


@dataclass(frozen=True)
class Notice:
    """A note or a warning for the user."""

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


@dataclass(frozen=True)
class Found:
    """A finding for the summary and the report of the build that is running."""

    finding: "Finding"


@dataclass(frozen=True)
class LockChanged:
    """The lock of this environment was written, with other packages than it had."""

    environment: str
    changes: Sequence[Mapping[str, object]]


Event = StepStarted | StepFinished | Notice | Progress | FilesCompiled | Found | LockChanged
Listener = Callable[[Event], None]

# Not a context variable, because worker threads emit too.
_listeners: list[Listener] = []


def emit(event: Event) -> None:
    """Send an event to every listener."""
    for listener in tuple(_listeners):
        listener(event)


def some_of(names: Sequence[str], most: int) -> str:
    """Join the first names for a message, and count the rest."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def note(text: str) -> None:
    """Tell the user something, with its secrets masked."""
    emit(Notice(redact(text)))


def warn(text: str) -> None:
    """Warn the user, with secrets masked."""
    emit(Notice(redact(text), warning=True))


def report_finding(finding: "Finding") -> None:
    """Add a finding to the build's report. A step must do so also when its result is cached."""
    emit(Found(finding))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send events to `listener` until the block ends."""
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
