"""Gather the facts of one shared library or program."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from envbuild.binaries.elf import Elf, Tag
from envbuild.binaries.fatbin import Fatbin, read_fatbins
from envbuild.binaries.file_range import DamagedError, FileRange
from envbuild.binaries.inside.stack_segment import stack_withdrawal
from envbuild.core.platform import Platform, platform_of

# Names joined by NUL. A large library has 100,000, and most are never looked at.
Names = bytes | memoryview

_LINKER_SCRIPT = re.compile(rb"\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)")
_MACH_O_MAGIC = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xce\xfa\xed\xfe")
_ELF_MACHINES = {
    3: "32-bit x86",
    21: "POWER",
    22: "s390x",
    40: "32-bit Arm",
    62: "x86_64",
    183: "aarch64",
}
# Strings in a module that uses NumPy's C API: see `_needs_numpy_1`.
_NUMPY_1_MARKS = frozenset({b"_ARRAY_API", b"numpy.core."})
_NUMPY_2_MARKS = frozenset({b"numpy._core", b"NumpyVersion", b"/numpy-0."})
_BLOCK = 1 << 22


@dataclass(frozen=True, eq=False)
class Binary:
    """This is all that an audit needs to know of an ELF file."""

    # What is wrong with the file, if it contradicts its format.
    damage: str | None = None
    # The processor or the system that it is for, if that can be told. The other facts are read
    # only for envbuild's own platforms.
    machine: str | None = None
    soname: str | None = None
    # The libraries that it needs, and the folders in which it asks the loader to look for them.
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    # By library, the symbol versions that it must define.
    versions_needed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    versions_defined: tuple[str, ...] = ()
    # The symbols that must be found elsewhere, and those that it defines.
    imports: Names = b""
    exports: Names = b""
    # Whether it is an extension module of Python.
    is_module: bool = False
    needs_numpy_1: bool = False
    executable_stack: bool = False
    # Whether it stops asking for one when envbuild installs it.
    stack_can_be_cleared: bool = False
    # How many fatbins hold each set of architectures.
    fatbins: Mapping[Fatbin, int] = field(default_factory=dict)

    def is_foreign_to(self, platform: Platform) -> bool:
        return self.machine not in (None, platform.machine)


def split_names(names: Names) -> list[bytes]:
    return bytes(names).split(b"\0") if names else []


def read_binary(file: FileRange) -> Binary | None:
    """Read a binary, and record any damage as one of its facts. Return None for a linker script."""
    head = file.peek(0, 64)
    if _LINKER_SCRIPT.match(head):
        return None
    machine = _machine_of(head)
    if machine and not platform_of(machine):
        return Binary(machine=machine)
    return replace(_read_elf(file, machine), machine=machine)


def _read_elf(file: FileRange, machine: str | None) -> Binary:
    try:
        elf = Elf(file, executable_stack=machine != Platform.AARCH64.machine)
        binary = _read_linking(elf)
    except DamagedError as error:
        return Binary(damage=str(error))
    if binary.executable_stack and stack_withdrawal(file.peek):
        binary = replace(binary, stack_can_be_cleared=True)
    try:
        return _add_section_facts(binary, elf)
    except DamagedError as error:
        return replace(binary, damage=str(error))


def _machine_of(head: bytes) -> str | None:
    """Name the processor or the system of a file that starts with these bytes, if it is known."""
    if head.startswith(_MACH_O_MAGIC):
        return "macOS"
    if head.startswith(b"MZ"):
        return "Windows"
    if not head.startswith(b"\x7fELF") or len(head) < 20:
        return None
    is_big_endian = head[5] == 2
    machine = int.from_bytes(head[18:20], "big" if is_big_endian else "little")
    return _ELF_MACHINES.get(machine, f"ELF machine {machine}")


def _read_linking(elf: Elf) -> Binary:
    """Return the facts that the dynamic loader reads."""
    imports, exports = elf.symbols()
    sonames = elf.texts(Tag.SONAME)
    return Binary(
        soname=sonames[0] if sonames else None,
        needed=elf.texts(Tag.NEEDED),
        rpath=_search_folders(elf, Tag.RPATH),
        runpath=_search_folders(elf, Tag.RUNPATH),
        versions_needed=elf.versions_needed(),
        versions_defined=elf.versions_defined(),
        imports=imports,
        exports=exports,
        is_module=exports.startswith(b"PyInit_") or b"\0PyInit_" in exports,
        executable_stack=elf.executable_stack,
    )


def _search_folders(elf: Elf, tag: Tag) -> tuple[str, ...]:
    folders = ":".join(elf.texts(tag)).split(":")
    return tuple(folder for folder in folders if folder)


def _add_section_facts(binary: Binary, elf: Elf) -> Binary:
    """Add the facts that only the sections show: the device code, and which NumPy it needs."""
    device_code, constants = elf.sections(b".nv_fatbin", b".rodata")
    if constants and b"PyImport_Import" in bytes(binary.imports):
        binary = replace(binary, needs_numpy_1=_needs_numpy_1(constants))
    if device_code:
        binary = replace(binary, fatbins=read_fatbins(device_code))
    return binary


def _needs_numpy_1(constants: FileRange) -> bool:
    """Return whether a module's strings show that it can find only NumPy 1's C API.

    NumPy's headers and pybind11 both fetch `_ARRAY_API` from a module that NumPy 2 renamed.
    Code that can run on NumPy 2 holds the new name, or asks for NumPy's version to choose one.
    Rust's numpy crate has the old name and works all the same. The paths of its sources show it.
    """
    marks = _NUMPY_1_MARKS | _NUMPY_2_MARKS
    overlap = max(len(mark) for mark in marks)
    seen: set[bytes] = set()
    for offset in range(0, constants.size, _BLOCK):
        block = constants.peek(offset, _BLOCK + overlap)
        seen.update(mark for mark in marks if mark in block)
    return seen == _NUMPY_1_MARKS
