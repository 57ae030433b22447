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
    announced: int = 0
    started: int = 0
    finished: int = 0
    waiting_in_ninja: int = 0

    def read(self, line: bytes) -> None:
        if announced := _ANNOUNCED.match(line):
            self.announced += int(announced[1])
        elif status := _NINJA.match(line):
            self.finished += 1
            self.waiting_in_ninja = int(status[2]) - int(status[1])
        elif _STARTED.match(line):
            self.started += 1

    @property
    def done(self) -> int:
        return self.finished + max(self.started - 1, 0)

    @property
    def total(self) -> int | None:
        """None if the build does not say, as under CMake with make."""
        seen = self.started + self.finished + self.waiting_in_ninja
        is_known = self.finished or self.announced >= max(seen, 1)
        return max(self.announced, seen) if is_known else None


@contextmanager
def reporting_progress(package: str, log: Path) -> Iterator[None]:
    """Emit an event whenever the count changes. The block's end is the end of the count."""
    count, over = FileCount(), threading.Event()

    def follow() -> None:
        rest, last, is_last_read = b"", (0, 0), False
        with log.open("rb") as file:
            while not is_last_read:
                is_last_read = over.wait(_SECONDS_BETWEEN_READS)
                *lines, rest = (rest + file.read()).split(b"\n")
                for line in lines:
                    count.read(line)
                    if last != (last := (count.done, count.total or 0)):
                        emit(FilesCompiled(package, count.done, count.total))

    (reader := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        reader.join()
        emit(FilesCompiled(package, count.done, count.total, is_over=True))
