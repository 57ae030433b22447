"""A tiny environment for ARM, built across on this machine, and run under qemu."""

import json
import subprocess
import tarfile

import pytest

from envbuild.core.platform import Platform, this_platform
from envbuild.engine.confinement import works
from envbuild.lock.io import read_lock
from tests.e2e.builds import assert_proven, new_site
from tests.support.common import envbuild, envbuild_json, statuses
from tests.support.tiny import Lab, module_source, setup_script

pytestmark = pytest.mark.skipif(this_platform() is not Platform.X86_64, reason="not on x86-64")

# The stand-in for torch lies on an index that plays PyTorch's, for which ARM has no row.
TABLE = "torch: [{torch: 2.3.1, source: pytorch, platform: linux-aarch64, python: 3.9}]"
# Only a compiler for ARM defines this.
MODULE = module_source("native", "__ARM_ARCH")
SETUP = "import platform\nassert platform.machine() == 'aarch64'\n" + setup_script(
    "name='native', version='1', ext_modules=[Extension('native', ['native.c'])]"
)
CHILD = (
    'python -c "import native, subprocess, sys; assert native.value == 8; '
    "subprocess.run([sys.executable, '-c', 'import numpy'], check=True)\""
)


@pytest.fixture(scope="module")
def arm_lab(torch_index, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("arm"))
    files = {"tables.yaml": TABLE, "native/native.c": MODULE, "native/setup.py": SETUP}
    lab.write(files, platform="linux-aarch64", packages={"native": "./native"}, smoke=[CHILD])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVBUILD_TORCH_INDEX", torch_index)
        patch.setenv("ENVBUILD_TABLES", str(lab.folder / "tables.yaml"))
        yield lab
    lab.remove_images()


@pytest.fixture(scope="module")
def report(arm_lab):
    if not works("bubblewrap"):
        pytest.skip("bubblewrap does not work here")
    return arm_lab.make()


@pytest.fixture(scope="module")
def bundle(arm_lab, report):
    return arm_lab.folder / report["bundle"][0]["path"]


def test_an_extension_is_compiled_across_and_runs_under_qemu(arm_lab, report):
    assert (report["status"], report["platform"]) == ("passed", "linux-aarch64")
    ran = statuses(report)
    assert ran["import native"] == "passed"
    assert [ran[name] for name in ran if name.startswith("command")] == ["passed"]
    assert all(one["emulated"] == (one["status"] == "passed") for one in report["checks"])
    assert "emulated" in arm_lab("make").stdout


def test_the_compilers_are_this_machines_and_the_packages_are_the_targets(arm_lab, report):
    lock = read_lock(arm_lab.lock)
    assert {package.subdir for package in lock.toolchain.conda} == {"linux-64", "noarch"}
    assert {package.subdir for package in lock.conda} == {"linux-aarch64", "noarch"}
    assert not any("amd64" in package.file for package in lock.base)


def test_the_image_says_that_it_is_for_arm(docker_client, report):
    assert docker_client.images.get(report["image"]).attrs["Architecture"] == "arm64"


def test_the_machines_own_table_of_programs_is_untouched(arm_lab, bundle, tmp_path):
    with tarfile.open(bundle) as archive:
        program = archive.extractfile(f"{arm_lab.name}/tools/micromamba").read()
    (tmp_path / "micromamba").write_bytes(program)
    (tmp_path / "micromamba").chmod(0o755)
    # A machine that emulates ARM by itself fails later, for want of a loader.
    with pytest.raises(OSError, match=r"Exec format error|No such file"):
        subprocess.run([tmp_path / "micromamba", "--version"])


def test_the_wrong_machine_is_told_before_anything_is_unpacked(arm_lab, bundle, tmp_path):
    subprocess.run(["tar", "-xf", bundle, "-C", tmp_path], check=True)
    script = tmp_path / arm_lab.name / "install.sh"
    result = subprocess.run(["sh", script, tmp_path / "env"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "is for Linux aarch64, and this machine is Linux x86_64" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == [arm_lab.name]
    assert "is for ARM" in arm_lab("run", "--", "true", expect=2).stderr


def test_the_bundle_passes_an_audit_of_its_own(bundle):
    audit = envbuild_json("audit", bundle)
    assert audit["binaries"] > 50
    assert [finding for finding in audit["findings"] if finding["severity"] == "error"] == []


@pytest.mark.full
def test_smoke_emulates_a_bundle(bundle):
    result = envbuild("smoke", bundle)
    assert "cpu (emulated)" in result.stdout


@pytest.mark.full
def test_with_no_table_of_its_own_it_compiles_and_is_incomplete(arm_lab, report):
    if not works("landlock"):
        pytest.skip("Landlock does not work here")
    (arm_lab.folder / "native/native.c").write_text(f"{MODULE}\n// {arm_lab.name}\n")
    result = arm_lab("make", "--json", env={"ENVBUILD_SANDBOX": "landlock"}, expect=3)
    assert "compile native" in result.stderr
    (check,) = json.loads(result.stdout)["checks"]
    assert check["gap"] and not check["emulated"]
    assert "sh install.sh" in check["reason"]


@pytest.mark.full
def test_the_shipped_recipe_has_code_for_its_gpus_and_its_bundle_computes(tmp_path):
    """It takes about a quarter of an hour on two cores."""
    with new_site(tmp_path / "site") as site:
        report = site.make("cu130-pt2110-arm", "--locked", "--no-image")
    assert_proven(report, "fps pointnet2_ops", "distance chamferdist")
    covered = {(one["package"], one["gpu"], one["verdict"]) for one in report["coverage"]}
    for package in ("knn-cuda", "pointnet2-ops", "chamferdist"):
        assert {(package, gpu, "machine code") for gpu in ("GH200", "DGX Spark")} <= covered
