"""Tell how far a compile is, by reading its log while it grows."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.events import FilesCompiled, emit

_SECONDS_BETWEEN_READS = 0.5
# `inside/build_wheel.py` prints this line for each call of `setup`.
_ANNOUNCED = re.compile(rb"envbuild: (\d+) files to compile")
# Ninja reports a file when it is finished, and starts counting again for each extension module.
_NINJA = re.compile(rb"\[(\d+)/(\d+)\] ")
# Without ninja, setuptools and CMake report a file when they start on it.
_STARTED = re.compile(rb"(\S*/)?(gcc|g\+\+|cc|c\+\+|nvcc) .*-c |\[ *\d+%\] Building \w+ object")


@dataclass
class FileCount:
    """This counts the compiled files in a build's log."""

    announced: int = 0
    started: int = 0
    finished: int = 0
    waiting_in_ninja: int = 0

    def read(self, line: bytes) -> None:
        """Count one line of the log."""
        if announced := _ANNOUNCED.match(line):
            self.announced += int(announced[1])
        elif status := _NINJA.match(line):
            self.finished += 1
            self.waiting_in_ninja = int(status[2]) - int(status[1])
        elif _STARTED.match(line):
            self.started += 1

    @property
    def done(self) -> int:
        """Return how many are compiled. Without ninja, a file is done when the next starts."""
        return self.finished + max(self.started - 1, 0)

    @property
    def total(self) -> int | None:
        """Return how many files there are, or None if the build does not say, as with make."""
        seen = self.started + self.finished + self.waiting_in_ninja
        is_known = self.finished or self.announced >= max(seen, 1)
        return max(self.announced, seen) if is_known else None


@contextmanager
def reporting_progress(package: str, log: Path) -> Iterator[None]:
    """Emit an event whenever the count changes. The block's end is the end of the count."""
    count = FileCount()
    build_ended = threading.Event()

    def follow() -> None:
        unfinished_line = b""
        is_last_read = False
        with log.open("rb") as file:
            while not is_last_read:
                is_last_read = build_ended.wait(_SECONDS_BETWEEN_READS)
                *lines, unfinished_line = (unfinished_line + file.read()).split(b"\n")
                for line in lines:
                    before = (count.done, count.total)
                    count.read(line)
                    if (count.done, count.total) != before:
                        emit(FilesCompiled(package, count.done, count.total))

    reader = threading.Thread(target=follow, daemon=True)
    reader.start()
    try:
        yield
    finally:
        build_ended.set()
        reader.join()
        emit(FilesCompiled(package, count.done, count.total, is_over=True))
