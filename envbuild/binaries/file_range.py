"""Read a range of an open file, with every read checked against its bounds."""

import io
import os
from dataclasses import dataclass
from struct import Struct
from typing import IO, Any, Self


class DamagedError(Exception):
    """The bytes contradict their format. The text completes "The file is damaged: ..."."""


@dataclass(frozen=True, slots=True)
class FileRange:
    """A run of bytes in an open file, such as a member of a tar or a section of a library.

    Offsets count from its start. `what` names the thing being read, for the message of a
    DamagedError. It reads with pread, because a mapping would count gigabytes as memory, and
    would crash on a file that is cut short.
    """

    descriptor: int
    start: int
    size: int

    @classmethod
    def of(cls, file: IO[bytes]) -> Self:
        """Return the whole of a file, which must stay open while the range is used."""
        return cls(file.fileno(), 0, os.fstat(file.fileno()).st_size)

    def part(self, offset: int, size: int, what: str) -> "FileRange":
        """Return a smaller range inside this one."""
        self._check(offset, size, what)
        return FileRange(self.descriptor, self.start + offset, size)

    def read(self, offset: int, size: int, what: str) -> bytes:
        """Return exactly these bytes."""
        self._check(offset, size, what)
        data = os.pread(self.descriptor, size, self.start + offset)
        if len(data) != size:
            raise DamagedError(f"it ends inside {what}")
        return data

    def peek(self, offset: int, size: int) -> bytes:
        """Return as many of these bytes as there are."""
        available = max(0, min(size, self.size - offset))
        return os.pread(self.descriptor, available, self.start + offset)

    def unpack(self, layout: Struct, offset: int, what: str) -> tuple[Any, ...]:
        """Return the fields of the record at `offset`."""
        return layout.unpack(self.read(offset, layout.size, what))

    def open(self) -> io.BufferedReader:
        """Open the range as a file of its own, for an archive inside an archive."""
        return io.BufferedReader(_RangeReader(self))

    def _check(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise DamagedError(f"{what} would reach past the end")


class _RangeReader(io.RawIOBase):
    """This gives a FileRange the methods of a file, for libraries that want one."""

    def __init__(self, part: FileRange) -> None:
        self._part = part
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move to an offset, and return the new position."""
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._part.size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._part.peek(min(self._position, self._part.size), len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
