"""Run a program as a user who is not root, even if the tests themselves run as root."""

import os
import shutil
import stat
import sys
from pathlib import Path

import pytest

from envbuild.engine.confinement import works
from tests.support.common import ROOT

USER = 54321


def require_confinement(name):
    if name != "none" and not works(name):
        pytest.skip(f"{name} does not work on this machine")


def as_plain_user(folder, *, groups=(), mounted=None):
    """Give the folder to a plain user, and return the words that start a program as that user.

    `mounted` maps places to the folders that the program will find mounted there.
    """
    if not shutil.which("bwrap") and (mounted or not os.getuid()):
        pytest.skip("this needs bwrap, to set up what the user sees")
    binds = [word for at, source in (mounted or {}).items() for word in ("--bind", source, at)]
    if os.getuid():
        if mounted:
            require_confinement("bubblewrap")
        return ["bwrap", "--dev-bind", "/", "/", *binds] if mounted else []
    for path in (folder, *folder.rglob("*")):
        os.lchown(path, USER, USER)
    # Python and the test's folder may lie in folders that only root can enter.
    needed = sorted(Path(path).resolve() for path in (sys.prefix, sys.base_prefix, ROOT, folder))
    closed = {
        parent
        for path in needed
        for parent in path.parents
        if not parent.stat().st_mode & stat.S_IXOTH
    }
    words = ["bwrap", "--dev-bind", "/", "/"]
    for parent in sorted(closed):
        words += ["--tmpfs", parent]
    for path in needed:
        for parent in reversed(path.parents):
            words += ["--dir", parent]
        words += ["--bind", path, path]
    others = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return [*words, *binds, "setpriv", f"--reuid={USER}", f"--regid={USER}", others]
