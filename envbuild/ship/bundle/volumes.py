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

# In the join script, a volume's hash and its number.
_VOLUME_LINE = re.compile(rb"^([0-9a-f]{64}) (\d{3})$", re.MULTILINE)


def volume_path(whole: Path, number: int) -> Path:
    return whole.with_name(f"{whole.name}.{number:03}")


def join_script(whole: Path) -> Path:
    return whole.with_suffix(".join.sh")


def whole_of(path: Path) -> Path:
    """Return NAME.tar, given any of its volumes or its join script. Other paths stay the same."""
    match = re.fullmatch(r"(.+)\.(?:tar\.\d{3}|join\.sh)", path.name)
    return path.with_name(f"{match[1]}.tar") if match else path


def volumes_of(whole: Path) -> dict[int, Path]:
    """Return the volumes that exist, by number."""
    volumes = {}
    for number in range(1, MOST_VOLUMES + 1):
        path = volume_path(whole, number)
        if path.is_file():
            volumes[number] = path
    return volumes


def listed_volumes(whole: Path) -> dict[int, str]:
    """Return each volume's sha256 by number, or nothing if the join script is missing."""
    script = join_script(whole)
    if not script.is_file():
        return {}
    rows = _VOLUME_LINE.findall(script.read_bytes())
    return {int(number): sha256.decode() for sha256, number in rows}


class JoinedFiles(io.RawIOBase):
    """This reads several files as if they were one."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        # The offset at which each file starts, and then the total size.
        self._starts = [0, *accumulate(path.stat().st_size for path in paths)]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._starts[-1]}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        """Read from the file that holds the current position, up to that file's end."""
        index = bisect.bisect_right(self._starts, self._position) - 1
        if index >= len(self._paths):
            return 0
        with self._paths[index].open("rb", buffering=0) as file:
            file.seek(self._position - self._starts[index])
            count = file.readinto(buffer) or 0
        self._position += count
        return count
