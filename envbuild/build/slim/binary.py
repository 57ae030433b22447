"""Slim one library in place. Every fatbin, and every other byte, keeps its offset."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from envbuild.binaries.elf import Elf
from envbuild.binaries.fatbin import DeviceCode, Fatbin, containers, entries_in, read_fatbins
from envbuild.binaries.file_range import DamagedError, FileRange
from envbuild.binaries.gpu_coverage import fits
from envbuild.core.files import CHUNK

# Whether a library with these fatbins has all the code that it needs for a GPU.
IsServed = Callable[[Mapping[Fatbin, int], int], bool]


def chosen(codes: Collection[DeviceCode], sm: int) -> set[DeviceCode]:
    """What the driver may load: the newest machine code that fits, or failing that the newest PTX.

    Whether it prefers sm_90a to sm_90 is not documented, so the newest of each form stays.
    """
    fitting = [code for code in codes if fits(code, sm)]
    ready = [code for code in fitting if not code.is_ptx] or fitting
    return {a for a in ready if not any(b.suffix == a.suffix and b.sm > a.sm for b in ready)}


def device_code(file: FileRange) -> FileRange | None:
    return Elf(file).sections(b".nv_fatbin")[0] if file.peek(0, 4) == b"\x7fELF" else None


def _rewrite(target: FileRange, parts: Iterable[FileRange]) -> int:
    """Move the parts to the front, and fill the rest with zeros, which compress to nothing."""
    filled = 0
    for part in parts:
        for offset in range(0, part.size, CHUNK):
            block = part.peek(offset, CHUNK)
            filled += os.pwrite(target.descriptor, block, target.start + filled)
    for offset in range(filled, target.size, CHUNK):
        zeros = bytes(min(CHUNK, target.size - offset))
        os.pwrite(target.descriptor, zeros, target.start + offset)
    return filled


def slim_binary(path: Path, capabilities: Sequence[int], is_served: IsServed) -> bool:
    """Whether anything was removed.

    A library that is damaged, or lacks code for one of the GPUs, stays whole, so that the audit
    still sees its fault.
    """
    with path.open("r+b") as file:
        try:
            section = device_code(FileRange.of(file))
            fatbins = read_fatbins(section) if section else {}
        except DamagedError:
            return False
        if not section or not all(is_served(fatbins, sm) for sm in capabilities):
            return False
        changed = False
        for stated, body in list(containers(section)):
            entries = list(entries_in(body))
            codes = {entry.code for entry in entries if entry.code}
            wanted = {None, *(code for sm in capabilities for code in chosen(codes, sm))}
            kept = [body.part(e.offset, e.size, "a fatbin") for e in entries if e.code in wanted]
            if len(kept) < len(entries):
                size = _rewrite(body, kept)
                os.pwrite(stated.descriptor, size.to_bytes(stated.size, "little"), stated.start)
                changed = True
        return changed
