"""Run ARM programs on an x86-64 machine, under qemu, inside bubblewrap.

The kernel must hand every ARM program to qemu, or the children of an emulated program could not
start. Its table for that, binfmt_misc, belongs to the whole machine. From Linux 6.7 on, a user
namespace can have a table of its own, which ends with the namespace and needs no root.
"""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from envbuild.engine import bubblewrap
from envbuild.engine.access import Command, Launch, system_paths
from envbuild.engine.confinement import find_confinement

# How many times longer than usual a program may take under qemu, before it counts as hung.
SLOWDOWN = 10
NO_EMULATION = "emulating ARM needs bubblewrap, user namespaces and Linux 6.7 or later"
# Debian's qemu looks here first for any file that a program opens. A variable would not do,
# because programs start their children with `env -i`.
_QEMU_PREFIX = "/etc/qemu-binfmt/aarch64"
# A server's core without SVE and pointer authentication, both of which qemu emulates slowly.
_PROCESSOR = "neoverse-n1"
_START = Path(__file__).with_name("own_binfmt.py")


@dataclass(frozen=True)
class Emulator:
    """A folder with qemu, and with what ARM programs expect of the system that they run on."""

    folder: Path
    # The same minor version as the environment's, for this machine. It writes bytecode quickly.
    python: Path

    @property
    def qemu(self) -> Path:
        return self.folder / "qemu"

    @property
    def root(self) -> Path:
        """Return the folder that stands for `/`. It holds the loader and the system's libraries."""
        return self.folder / "root"

    @property
    def programs(self) -> Path:
        """Return the folder of the programs by which scripts ask what machine they are on."""
        return self.folder / "bin"

    @property
    def command(self) -> list[str]:
        """Return the words that start one ARM program, with no help from the kernel."""
        return [str(self.qemu), "-L", str(self.root), "-cpu", _PROCESSOR]

    @property
    def starts_any_program(self) -> bool:
        """Return whether `launch` works here. Without it, there is only `command`."""
        return find_confinement() is bubblewrap.launch and _has_own_table(self)

    @contextmanager
    def launch(
        self, command: Command, system: Mapping[Path, str] | None = None
    ) -> Iterator[Launch]:
        """Yield how to start a command in bubblewrap, where ARM programs run as if native.

        `system` are the folders of a whole ARM system, with their places. Without them, the
        command sees this machine's programs, and qemu finds ARM's libraries in `root`.
        """
        variables = {**command.variables, "QEMU_CPU": _PROCESSOR}
        read_only = list(command.read_only)
        if not system:
            variables["PATH"] = f"{self.programs}:{variables.get('PATH', '')}"
            read_only.append(self.folder)
        command = replace(command, variables=variables, read_only=read_only)
        with bubblewrap.launch(command, system or {self.root: _QEMU_PREFIX}) as confined:
            start = [sys.executable, "-IS", str(_START), str(self.folder), str(self.qemu)]
            yield replace(confined, argv=[*start, *confined.argv])


@cache
def _has_own_table(emulator: Emulator) -> bool:
    """Try an ARM program. The kernel, a security module or a container may each forbid it."""
    command = Command(["uname", "-m"], Path("/usr"), {}, system_paths())
    with emulator.launch(command) as launch:
        result = subprocess.run(
            launch.argv, cwd="/", env=launch.variables, pass_fds=launch.files, capture_output=True
        )
    return result.stdout == b"aarch64\n"
