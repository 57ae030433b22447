"""Tiny libraries that ask for an executable stack, and what the real loader makes of them."""

import shutil
import struct
import subprocess
import sys

import pytest

PLAIN = "int answer(int n) { return n + 1; }"
# The address of a nested function leads to code that gcc builds on the stack.
NESTED = """
__attribute__((noipa)) static int call(int (*function)(int)) { return function(1); }
int answer(int n) { int add(int m) { return m + n; } return call(add); }
"""
_LOAD = """
import ctypes, sys
assert ctypes.CDLL(sys.argv[1]).answer(41) == 42
print(next(line for line in open("/proc/self/maps") if "[stack]" in line).split()[1])
"""
_GNU_STACK = struct.pack("<II", 0x6474E551, 7)


def asking_library(folder, source=PLAIN, *flags):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    path = folder / "built.so"
    command = ["gcc", "-shared", "-fPIC", "-nostdlib", "-xc", "-", "-o", path, *flags]
    subprocess.run([*command, "-Wl,--build-id,-z,execstack"], input=source.encode(), check=True)
    return path.read_bytes()


def _table(library):
    start, count = struct.unpack_from("<32xQ16xH", library)
    return [library[start + 56 * index :][:56] for index in range(count)]


def _with_table(library, rows):
    """With its table of segments at the end, where patchelf may put it."""
    header = library[:32] + struct.pack("<Q", len(library)) + library[40:56]
    return header + struct.pack("<H", len(rows)) + library[58:] + b"".join(rows)


def with_table_at_end(library):
    return _with_table(library, _table(library))


def without_stack_segment(library):
    """As an old linker writes it. The loader then takes it to ask for an executable stack."""
    return _with_table(library, [row for row in _table(library) if row[:8] != _GNU_STACK])


def needs_executable_stack(path):
    """A glibc before 2.41 grants one, and a later one refuses the library."""
    result = subprocess.run([sys.executable, "-IS", "-c", _LOAD, path], capture_output=True)
    if b"cannot enable executable stack" in result.stderr:
        return True
    assert result.returncode == 0, result
    return b"x" in result.stdout
