"""Sizes as people write them after --split."""

import re
from decimal import Decimal

from envbuild.core.errors import InputError

SMALLEST_VOLUME = 1_000_000
FAT32_LARGEST_FILE = (1 << 32) - 1

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Bytes from `4G`, `700 MB` or `1.5GiB`. Units without an `i` are powers of ten."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text!r} is not a size", "Write it as 4G, 700M or 1.5GiB.")
    number, unit, binary = match.groups()
    power = "kmgt".index(unit.lower()) + 1 if unit else 0
    size = int(Decimal(number) * (1024 if binary else 1000) ** power)
    if size < SMALLEST_VOLUME:
        raise InputError(f"a volume is at least 1M, and {text!r} is less", "Try 4G or 700M.")
    # Whoever asks for 4GiB has FAT32 in mind, and that is one byte too many for it.
    return FAT32_LARGEST_FILE if size == FAT32_LARGEST_FILE + 1 else size
