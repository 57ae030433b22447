"""What a command on the host may reach of this machine. All else is kept from it."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# What programs need in order to start. The rest of /etc may hold passwords, as pip.conf can.
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys"),
    *("/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/alternatives"),
    *("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts", "/etc/localtime"),
    *("/etc/os-release", "/etc/fonts", "/etc/glvnd", "/etc/OpenCL", "/etc/vulkan"),
)
_GPU_DEVICES = ("/dev/nvidia*", "/dev/dri", "/dev/dxg")


@dataclass(frozen=True)
class Command:
    """A command to confine comes with all the paths that it may use."""

    argv: Sequence[str]
    cwd: Path
    variables: Mapping[str, str]
    read_only: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    devices: Sequence[Path] = ()


@dataclass(frozen=True)
class Launch:
    """A launch says how to start the program that confines a command.

    That program runs unconfined, so it must get neither the command's variables nor its folder:
    LD_PRELOAD or PYTHONPATH would bring foreign code into it.
    """

    argv: Sequence[str]
    variables: Mapping[str, str]
    # Open files that it reads the command from. Unlike arguments, they show in no process list.
    files: Sequence[int] = ()


def system_paths() -> list[Path]:
    """Return the system's folders and files that every command may read."""
    return [Path(path) for path in _SYSTEM if os.path.exists(path)]


def gpu_devices() -> list[Path]:
    """Return the device files that CUDA and OpenGL need."""
    devices = []
    for pattern in _GPU_DEVICES:
        devices += [Path(path) for path in sorted(glob.glob(pattern))]
    return devices


def links_to(path: Path) -> list[Path]:
    """Return the symbolic links that are followed on the way to an existing path."""
    links = []
    reached = Path("/")
    for part in path.absolute().parts:
        reached /= part
        if reached.is_symlink():
            links += [reached, *links_to(reached.parent / reached.readlink())]
        reached = reached.resolve()
    return links


def python_paths(prefix: Path) -> list[Path]:
    """Return an environment's folder, and the Python that it borrows if it is a virtual one."""
    python = prefix / "bin/python"
    homes = [python.resolve().parent]
    with suppress(OSError):
        settings = (prefix / "pyvenv.cfg").read_text(errors="replace")
        homes += [Path(home) for home in re.findall(r"(?m)^home *= *(.+)$", settings)]
    paths = [prefix]
    for home in homes:
        # Only its libraries: the installation may be the user's home, or hold other environments.
        for os_module in sorted(home.parent.glob("lib*/python*/os.py")):
            paths += [python, os_module.parent.parent]
    return paths
