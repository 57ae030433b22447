"""Choose how commands on the host are confined, and decide what may run where they cannot be."""

import os
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.engine import bubblewrap, landlock
from envbuild.engine.access import Command, Launch, system_paths

Confinement = Callable[[Command], AbstractContextManager[Launch]]

SETTING = "ENVBUILD_SANDBOX"
# The stronger one first.
CONFINEMENTS: dict[str, Confinement] = {
    "bubblewrap": bubblewrap.launch,
    "landlock": landlock.launch,
}
_NONE = "none"
NO_SANDBOX = "this machine has no sandbox: neither bubblewrap nor Landlock works here"
NO_SANDBOX_FIX = (
    "Install bubblewrap; without root, `conda install -c conda-forge bubblewrap` does it. "
    f"To run code that you trust with your own rights, set {SETTING}={_NONE}."
)


def _setting() -> str:
    """Return the sandbox that the user has chosen, or "" for the best that works."""
    value = os.environ.get(SETTING, "")
    if value not in ("", _NONE, *CONFINEMENTS):
        fix = f"Set it to {', '.join(CONFINEMENTS)} or {_NONE}, or unset it."
        raise InputError(f"{SETTING} is {value!r}, which is no sandbox", fix)
    return value


@cache
def works(name: str) -> bool:
    """Return whether a confinement works on this machine.

    It has to be tried, since the kernel, a security module or a container may each forbid it.
    """
    command = Command(["/bin/sh", "-c", ":"], Path("/usr"), {}, system_paths())
    with CONFINEMENTS[name](command) as launch:
        try:
            result = subprocess.run(
                launch.argv,
                cwd="/",
                env=launch.variables,
                pass_fds=launch.files,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError:
            return False
    return result.returncode == 0


def find_confinement() -> Confinement | None:
    """Return the strongest confinement that works here and that the user's setting allows."""
    wanted = _setting()
    for name, confinement in CONFINEMENTS.items():
        if wanted in ("", name) and works(name):
            return confinement
    return None


def mounts_read_only() -> bool:
    """Return whether commands can change nothing about a file that they may only read.

    Landlock lets them change its mode and its time, and on older kernels cut it short.
    """
    return find_confinement() is bubblewrap.launch


def may_run_foreign_code() -> bool:
    """Return whether this machine has a sandbox, or the user has asked to go without one."""
    return _setting() == _NONE or find_confinement() is not None
