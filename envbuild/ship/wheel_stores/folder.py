"""A wheel store in a folder. Reading it writes nothing, so it may be read-only.

KEY/NAME.whl
KEY/statement.json
KEY/statement.json.sig
"""

import shutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.files import CHUNK, locked, replacing, write_whole
from envbuild.ship.wheel_stores.protocol import EntryUnreadable, receive
from envbuild.ship.wheel_stores.statement import (
    LARGEST_DOCUMENT,
    SIGNATURE,
    STATEMENT,
    Signed,
    WheelStatement,
)


@dataclass(frozen=True)
class FolderStore:
    """A store on a disk."""

    root: Path

    def prepare_to_write(self) -> None:
        """Make the folder if it is missing, and check that this user may write to it."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()
        except OSError as error:
            cause = f"wheels cannot be pushed here: {error.strerror}"
            fix = "Name a folder that you may write to."
            raise InputError(cause, fix, Location(str(self.root))) from None

    def statement(self, key: str) -> Signed | None:
        if not self.root.is_dir():
            raise EnvbuildError("there is no such folder")
        try:
            text = _read_document(self.root / key / STATEMENT)
            return Signed(text, _read_document(self.root / key / SIGNATURE)) if text else None
        except OSError as error:
            raise EntryUnreadable(f"its statement cannot be read: {error.strerror}") from None

    def download(self, statement: WheelStatement, target: Path) -> None:
        # A copy, not a link: the store's owner could change a linked file after it was checked.
        try:
            with (self.root / statement.key / statement.file).open("rb") as file:
                receive(iter(partial(file.read, CHUNK), b""), statement, target)
        except OSError as error:
            raise EntryUnreadable(f"it cannot be copied: {error.strerror}") from None

    def put(self, statement: WheelStatement, signed: Signed, wheel: Path) -> bool:
        entry = self.root / statement.key
        entry.mkdir(exist_ok=True)
        with locked(entry / ".pushing"):
            has_wheel = statement.describes(entry / statement.file)
            if has_wheel and self.statement(statement.key) == signed:
                return False
            if not has_wheel:
                with wheel.open("rb") as source, replacing(entry / statement.file) as copy:
                    shutil.copyfileobj(source, copy, CHUNK)
            write_whole(entry / SIGNATURE, signed.signature)
            # Last, because readers take an entry without a statement for a missing one.
            write_whole(entry / STATEMENT, signed.text)
        return True


def _read_document(path: Path) -> bytes:
    """Return the start of a file, or nothing if there is no such file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(LARGEST_DOCUMENT)
