"""Volumes are NAME.tar.001, NAME.tar.002 and so on: the tar, cut up. NAME.join.sh lists them."""

import bisect
import io
import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MOST_VOLUMES = 999

_LISTED = re.compile(rb"^([0-9a-f]{64}) (\d{3})$", re.MULTILINE)


def volume_path(whole: Path, number: int) -> Path:
    return whole.with_name(f"{whole.name}.{number:03}")


def join_script(whole: Path) -> Path:
    return whole.with_suffix(".join.sh")


def whole_of(path: Path) -> Path:
    """NAME.tar, from the name of any of its volumes or of its script."""
    stem = re.fullmatch(r"(.+)\.(?:tar\.\d{3}|join\.sh)", path.name)
    return path.with_name(f"{stem[1]}.tar") if stem else path


def volumes_of(whole: Path) -> dict[int, Path]:
    """The volumes that are there, by number."""
    paths = ((number, volume_path(whole, number)) for number in range(1, MOST_VOLUMES + 1))
    return {number: path for number, path in paths if path.is_file()}


def listed_volumes(whole: Path) -> dict[int, str]:
    """Each volume's sha256 by number; nothing when the script has not come along."""
    script = join_script(whole)
    rows = _LISTED.findall(script.read_bytes()) if script.is_file() else []
    return {int(number): sha256.decode() for sha256, number in rows}


class Joined(io.RawIOBase):
    """Several files read as one."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._starts = [0, *accumulate(path.stat().st_size for path in paths)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._starts[-1])[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        index = bisect.bisect_right(self._starts, self._position) - 1
        if index >= len(self._paths):
            return 0
        with self._paths[index].open("rb", buffering=0) as file:
            file.seek(self._position - self._starts[index])
            count = file.readinto(buffer) or 0
        self._position += count
        return count
