"""The facts of one binary, and how they are gathered."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from envbuild.binaries.elf import Elf, Tag
from envbuild.binaries.fatbin import Fatbin, read_fatbins
from envbuild.binaries.file_range import DamagedError, FileRange
from envbuild.binaries.inside.stack_segment import withdrawal
from envbuild.core.platform import PLATFORM

# Names joined by NUL. A large library has 100,000, and most are never looked at.
Names = bytes | memoryview

_LINKER_SCRIPT = re.compile(rb"\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)")
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xce\xfa\xed\xfe")
_MACHINES = {
    3: "32-bit x86",
    21: "POWER",
    22: "s390x",
    40: "32-bit Arm",
    62: "x86_64",
    183: "aarch64",
}
_NUMPY_MARKS = (b"_ARRAY_API", b"numpy.core.", b"numpy._core", b"NumpyVersion", b"/numpy-0.")
_BLOCK = 1 << 22


@dataclass(frozen=True, eq=False)
class Binary:
    damage: str | None = None
    # The platform, if it is not the one that environments are built for.
    foreign: str | None = None
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    # By library, the symbol versions that it must define.
    versions_needed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    versions_defined: tuple[str, ...] = ()
    imports: Names = b""
    exports: Names = b""
    is_module: bool = False
    needs_numpy_1: bool = False
    executable_stack: bool = False
    # Whether it stops asking for one when envbuild installs it.
    stack_can_be_cleared: bool = False
    # How many fatbins hold each set of architectures.
    fatbins: Mapping[Fatbin, int] = field(default_factory=dict)


def split_names(names: Names) -> list[bytes]:
    return bytes(names).split(b"\0") if names else []


def read_binary(file: FileRange) -> Binary | None:
    """The facts, which for a broken file are its damage. A linker script gives None."""
    head = file.peek(0, 64)
    if _LINKER_SCRIPT.match(head):
        return None
    if platform := _foreign_platform(head):
        return Binary(foreign=platform)
    try:
        elf = Elf(file)
        binary = _linking(elf)
    except DamagedError as error:
        return Binary(damage=str(error))
    if binary.executable_stack and withdrawal(file.peek):
        binary = replace(binary, stack_can_be_cleared=True)
    try:
        return _with_sections(binary, elf)
    except DamagedError as error:
        return replace(binary, damage=str(error))


def _foreign_platform(head: bytes) -> str | None:
    if head.startswith(_MACH_O):
        return "macOS"
    if head.startswith(b"MZ"):
        return "Windows"
    if not head.startswith(b"\x7fELF") or len(head) < 20:
        return None
    machine = int.from_bytes(head[18:20], "big" if head[5] == 2 else "little")
    name = _MACHINES.get(machine, f"ELF machine {machine}")
    return None if name == PLATFORM.machine else name


def _linking(elf: Elf) -> Binary:
    def folders(tag: Tag) -> tuple[str, ...]:
        return tuple(folder for path in elf.texts(tag) for folder in path.split(":") if folder)

    imports, exports = elf.symbols()
    return Binary(
        soname=next(iter(elf.texts(Tag.SONAME)), None),
        needed=elf.texts(Tag.NEEDED),
        rpath=folders(Tag.RPATH),
        runpath=folders(Tag.RUNPATH),
        versions_needed=elf.versions_needed(),
        versions_defined=elf.versions_defined(),
        imports=imports,
        exports=exports,
        is_module=exports.startswith(b"PyInit_") or b"\0PyInit_" in exports,
        executable_stack=elf.executable_stack,
    )


def _with_sections(binary: Binary, elf: Elf) -> Binary:
    device_code, constants = elf.sections(b".nv_fatbin", b".rodata")
    if constants and b"PyImport_Import" in bytes(binary.imports):
        binary = replace(binary, needs_numpy_1=_needs_numpy_1(constants))
    return replace(binary, fatbins=read_fatbins(device_code)) if device_code else binary


def _needs_numpy_1(constants: FileRange) -> bool:
    """NumPy's headers and pybind11 both fetch `_ARRAY_API` from a module that NumPy 2 renamed.

    Code that can run on NumPy 2 holds the new name, or asks for NumPy's version to choose one.
    Rust's numpy crate has the old name and works all the same. The paths of its sources show it.
    """
    overlap = max(map(len, _NUMPY_MARKS))
    seen: set[bytes] = set()
    for offset in range(0, constants.size, _BLOCK):
        block = constants.peek(offset, _BLOCK + overlap)
        seen.update(mark for mark in _NUMPY_MARKS if mark in block)
    return seen == set(_NUMPY_MARKS[:2])
