"""Versions with an epoch, such as x264's 1!164.3095, which ffmpeg needs."""

import subprocess

from envbuild.lock.io import read_lock
from tests.support.common import statuses
from tests.support.small_bundle import run, untar


def test_a_conda_package_with_an_epoch_is_locked_built_and_installed(lab):
    lab.write(conda=["x264>=1!164"], smoke=["x264 --version"])
    assert statuses(lab.make())["command 1"] == "passed"
    (x264,) = [package for package in read_lock(lab.lock).conda if package.name == "x264"]
    assert x264.version.startswith("1!") and x264.version in x264.file
    run("sh", untar(lab.out / f"{lab.name}.tar", lab.folder) / "install.sh", lab.folder / "env")
    assert b"x264" in subprocess.check_output([lab.folder / "env/bin/x264", "--version"])
