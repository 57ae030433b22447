"""Become a command whose Pythons are all watched. This runs as `start.py FOLDER COMMAND`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

_SITE = Path(__file__).absolute().parents[1]


def _use_as_user_site() -> None:
    """Make every later Python read the .pth file, even if a script overwrites PYTHONPATH."""
    base = _SITE.with_name("user")
    link = base / "lib/python{}.{}/site-packages".format(*sys.version_info)
    if not link.exists():
        link.parent.mkdir(parents=True)
        link.symlink_to(_SITE)
    os.environ.pop("PYTHONNOUSERSITE", None)
    os.environ["PYTHONUSERBASE"] = str(base)
    if sys.prefix != sys.base_prefix:  # a virtual environment has no user site
        folders = [str(_SITE / "for_venv"), os.environ.get("PYTHONPATH", "")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


def main(folder: str, command: str) -> None:
    """Run a shell command in the working copy of the project."""
    os.chdir(folder)
    if find_spec("envbuild_assets"):
        subprocess.run([sys.executable, "-Im", "envbuild_assets", "link", folder])
    _use_as_user_site()
    os.environ["PATH"] = f"{_SITE / 'bin'}:{os.environ['PATH']}"
    os.environ["ENVBUILD_REHEARSAL_LEADER"] = str(os.getpid())
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # or the command would inherit Python's choice
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    os.execv(shell, [shell, "-c", command])


if __name__ == "__main__":
    main(*sys.argv[1:])
