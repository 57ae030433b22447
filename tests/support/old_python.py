"""Debian 12's own Python, 3.11.2, with the packages that the tests run on."""

import os
import subprocess
import sys
from functools import cache

import pytest

from tests.support.common import ROOT

PYTHON = "/usr/bin/python3"


@cache
def _is_old():
    check = "import sys; assert (3, 11) <= sys.version_info < (3, 11, 4)"
    same_abi = sys.version_info[:2] == (3, 11)
    return same_abi and os.path.exists(PYTHON) and not subprocess.call([PYTHON, "-c", check])


def run_on_old_python(code, folder):
    if not _is_old():
        pytest.skip(f"{PYTHON} is no 3.11 from before tarfile's filters")
    packages = [path for path in sys.path if path.endswith("site-packages")]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *packages])}
    subprocess.run([PYTHON, "-c", code], cwd=folder, env=env, check=True)
