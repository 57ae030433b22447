"""Sizes as people write them after --split."""

import re
from decimal import Decimal

from pydantic import ByteSize, TypeAdapter

from envbuild.core.errors import InputError

SMALLEST_VOLUME = 1_000_000
FAT32_LARGEST_FILE = (1 << 32) - 1

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?((?:[kmgt]i?)?)b?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Return the bytes in `4G`, `700 MB` or `1.5GiB`. Units without an `i` are powers of ten."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text!r} is not a size", "Write it as 4G, 700M or 1.5GiB.")
    number, unit = match.groups()
    # ByteSize alone ignores what follows a size, and its floats make 4.1G one byte short.
    size = int(Decimal(number) * TypeAdapter(ByteSize).validate_python(f"1{unit}B"))
    if size < SMALLEST_VOLUME:
        raise InputError(f"a volume is at least 1M, and {text!r} is less", "Try 4G or 700M.")
    # Whoever asks for 4GiB has FAT32 in mind, and that is one byte too many for it.
    return FAT32_LARGEST_FILE if size == FAT32_LARGEST_FILE + 1 else size
