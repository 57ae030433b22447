"""What every kind of wheel store can do."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import Progress, emit
from envbuild.ship.wheel_stores.statement import Signed, WheelStatement


class EntryUnreadable(EnvbuildError):
    """The store answers, but does not give this entry. It may still give others."""


class Store(Protocol):
    """A store holds wheels by build key. Nothing that it gives has been checked yet."""

    def statement(self, key: str) -> Signed | None:
        """Return the signed statement for a build key, or None if the store has none."""

    def download(self, statement: WheelStatement, target: Path) -> None:
        """Write the wheel that a statement names to `target`."""


class WritableStore(Store, Protocol):
    """This store can also be filled."""

    def put(self, statement: WheelStatement, signed: Signed, wheel: Path) -> bool:
        """Store a wheel in place of any earlier one for its key. Return False if it was there."""


def receive(blocks: Iterable[bytes], statement: WheelStatement, target: Path) -> None:
    """Write a wheel to `target`. Stop past its stated size, or a store could fill the disk."""
    done = 0
    try:
        with target.open("wb") as file:
            for block in blocks:
                done += file.write(block)
                if done > statement.size:
                    return
                if done < statement.size:
                    emit(Progress(statement.file, done, statement.size))
    finally:
        emit(Progress(statement.file, statement.size, statement.size))
