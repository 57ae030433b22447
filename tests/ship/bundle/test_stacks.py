"""glibc 2.41 refuses to open a library that asks for an executable stack."""

import os
import shutil
from pathlib import Path

import pytest

from envbuild.ship.bundle.pack import write_bundle
from envbuild.store.settings import debian_mirrors
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.run import audit
from tests.support.bundle_installs import NOBODY, assert_equals_image
from tests.support.common import envbuild
from tests.support.libraries import NESTED, PLAIN, asking_library, needs_executable_stack
from tests.support.small_bundle import (
    in_namespace,
    make_conda_package,
    make_wheel,
    run,
    untar,
    with_conda,
    with_wheel,
)

SITE = "lib/python3.9/site-packages"
IN_ROOT = """
mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev" && mount --bind "$1" "$0/mnt" &&
    exec chroot --userspec="$2" "$0" env -i PATH=/usr/bin:/bin sh -euc "$3"
"""
AS_A_USER = """
sh /mnt/cpu-pt200/install.sh --no-compile /mnt/env
. /mnt/env/bin/activate
echo "$(id -u) on $(getconf GNU_LIBC_VERSION)"
python -c 'import torch, pytorch3d.ops, pointnet2_ops; print(torch.ones(3) @ torch.ones(3))'
"""


def test_the_bundle_and_the_image_clear_it_alike_and_the_audit_knows(small, cache, tmp_path):
    def module(name, source=PLAIN):
        return asking_library(tmp_path, f"{source} void PyInit_{name}() {{}}")

    conda = make_conda_package(tmp_path, "asking", {f"{SITE}/by_conda.so": module("by_conda")})
    files = {"by_pip.so": module("by_pip"), "nested.so": module("nested", NESTED)}
    environment = with_wheel(with_conda(small, *conda), make_wheel(tmp_path, "asks", files))
    folder = untar(write_bundle(environment, cache, tmp_path)[0].path, tmp_path)
    run("sh", folder / "install.sh", "--no-compile", prefix := tmp_path / "env")
    names = ("by_conda.so", "by_pip.so", "nested.so")
    assert [name for name in names if needs_executable_stack(prefix / SITE / name)] == ["nested.so"]
    assert_equals_image(environment, cache, prefix)

    def refused(subject):
        findings = audit(cache, str(subject), AuditTarget((), glibc="2.41")).findings
        return sorted(one.file for one in findings if one.code == "executable-stack")

    assert refused(folder) == refused(prefix) == [f"{SITE}/nested.so"]
    (folder / "manifest.json").write_text("{}")  # as with an installer that clears nothing
    assert f"{SITE}/by_conda.so" in refused(folder)


@pytest.fixture
def debian_13(tmp_path):
    """A root file system; or the one in ENVBUILD_TEST_DEBIAN_13."""
    if os.getuid():
        pytest.skip("chroot needs root")
    if ready := os.environ.get("ENVBUILD_TEST_DEBIAN_13"):
        return Path(ready)
    if not shutil.which("debootstrap"):
        pytest.skip("debootstrap is not installed")
    bootstrap = ["debootstrap", "--variant=minbase", "trixie", tmp_path / "root"]
    run(*in_namespace("--mount"), *bootstrap, debian_mirrors().urls[0])
    return tmp_path / "root"


@pytest.mark.full
def test_conda_forges_early_torch_imports_on_debian_13(debian_13, tmp_path):
    home = tmp_path / "home"
    envbuild("bundle", "cpu-pt200", "--locked", "--out", tmp_path)
    untar(tmp_path / "cpu-pt200.tar", home)
    home.chmod(0o777)
    start = in_namespace("--mount", "--net")
    said = run(*start, "sh", "-c", IN_ROOT, debian_13, home, NOBODY, AS_A_USER)
    assert said.endswith("54321 on glibc 2.41\ntensor(3.)\n")
