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
    """Return what the driver may load: the newest machine code that fits, else the newest PTX.

    Whether it prefers sm_90a to sm_90 is not documented, so the newest of each form stays.
    """
    fitting = [code for code in codes if fits(code, sm)]
    candidates = [code for code in fitting if not code.is_ptx] or fitting
    newest_sm: dict[str, int] = {}
    for code in candidates:
        newest_sm[code.suffix] = max(code.sm, newest_sm.get(code.suffix, 0))
    return {code for code in candidates if code.sm == newest_sm[code.suffix]}


def device_code(file: FileRange) -> FileRange | None:
    """Return the section of a library that holds its fatbins, if it has one."""
    if file.peek(0, 4) != b"\x7fELF":
        return None
    return Elf(file).sections(b".nv_fatbin")[0]


def _relocatable_code(file: FileRange) -> FileRange | None:
    """Return the section with the inputs of nvcc's device linker, which NCCL still carries."""
    return Elf(file).sections(b"__nv_relfatbin")[0]


def _compact(target: FileRange, parts: Iterable[FileRange]) -> int:
    """Move the parts to the front of `target`, and return their size.

    The rest is filled with zeros, which compress to nothing.
    """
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
    """Remove the code that none of the GPUs would load, and return whether there was any.

    A library that is damaged, or lacks code for one of the GPUs, stays whole, so that the audit
    still sees its fault.
    """
    with path.open("r+b") as file:
        try:
            section = device_code(FileRange.of(file))
            if not section:
                return False
            fatbins = read_fatbins(section)
            places = list(containers(section))
            if relocatable := _relocatable_code(FileRange.of(file)):
                read_fatbins(relocatable)  # damage must show before the first byte changes
                places += containers(relocatable)
        except DamagedError:
            return False
        if not all(is_served(fatbins, sm) for sm in capabilities):
            return False
        changed = False
        for size_field, body in places:
            changed |= _slim_fatbin(size_field, body, capabilities)
        return changed


def _slim_fatbin(size_field: FileRange, body: FileRange, capabilities: Sequence[int]) -> bool:
    """Slim one fatbin and correct the size in its header. Return whether anything was removed."""
    entries = list(entries_in(body))
    codes = {entry.code for entry in entries if entry.code}
    wanted: set[DeviceCode] = set()
    for sm in capabilities:
        wanted |= chosen(codes, sm)
    # An entry that is no device code stays.
    kept = [entry for entry in entries if entry.code is None or entry.code in wanted]
    if len(kept) == len(entries):
        return False
    size = _compact(body, [body.part(entry.offset, entry.size, "a fatbin") for entry in kept])
    os.pwrite(size_field.descriptor, size.to_bytes(size_field.size, "little"), size_field.start)
    return True
