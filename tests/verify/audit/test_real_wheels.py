"""Published wheels with known answers."""

import zipfile

import pytest

from envbuild.store.cache import open_cache
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.run import audit
from tests.support.cuobjdump import assert_architectures_agree, install_cuobjdump, real_wheel
from tests.support.miniature_environment import (
    NEW_ABI_FAIL,
    PYTHON,
    codes,
    fatbin,
    link,
    only,
    verdicts,
)

pytestmark = pytest.mark.heavy

PYTORCH3D = ("pytorch3d", r"pytorch3d-0\.3\.0-cp38-.*manylinux1_x86_64\.whl")
PIPABLE = ("pipablepytorch3d", r"pipablepytorch3d-0\.7\.6-py3-none-any\.whl")
SPCONV = ("spconv-cu118", r"spconv_cu118-2\.3\.6-cp311-.*manylinux.*x86_64\.whl")


def torchvision(version, python):
    return "torchvision", rf"torchvision-{version}-{python}-{python}-manylinux.*x86_64\.whl"


def audit_wheel(wheel, *gpus, within=None):
    with open_cache() as cache:
        return audit(
            cache, str(real_wheel(*wheel)), AuditTarget(gpus), within=within and str(within)
        )


@pytest.fixture(scope="module")
def cuobjdump(tmp_path_factory):
    return install_cuobjdump(tmp_path_factory.mktemp("cuobjdump"))


@pytest.mark.parametrize(
    ("wheel", "with_device_code"),
    [
        pytest.param(PYTORCH3D, 1, id="cuda-10.1"),
        pytest.param(torchvision("0.10.1", "cp38"), 2, id="cuda-10.2"),
        pytest.param(torchvision("0.15.2", "cp311"), 2, id="cuda-11.7"),
        pytest.param(SPCONV, 1, id="cuda-11.8"),
        pytest.param(torchvision("0.23.0", "cp311"), 2, id="cuda-12.8"),
        pytest.param(torchvision("0.26.0", "cp311"), 2, id="cuda-13.0"),
    ],
)
def test_architectures_agree_with_cuobjdump(tmp_path, cuobjdump, wheel, with_device_code):
    with zipfile.ZipFile(real_wheel(*wheel)) as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if ".so" in name])
    assert assert_architectures_agree(tmp_path, cuobjdump) == with_device_code


def test_the_comparison_can_fail(gcc, tmp_path):
    link(tmp_path / "libops.so", device=fatbin("sm_75"))
    other = tmp_path / "cuobjdump"
    other.write_text("#!/bin/sh\necho 'ELF file    1: libops.1.sm_86.cubin'\n")
    other.chmod(0o755)
    with pytest.raises(AssertionError, match="sm_86"):
        assert_architectures_agree(tmp_path, other)


def test_old_pytorch3d_runs_on_a_t4_and_reaches_an_a100_through_ptx():
    result = audit_wheel(PYTORCH3D, "T4", "A100")
    assert verdicts(result) == {("pytorch3d", "T4"): "machine code", ("pytorch3d", "A100"): "ptx"}
    assert (codes(result), codes(result, "warning")) == ([], ["ptx-only"])
    assert "libcudart.so.10.1" in only(result, "unchecked").cause


def test_a_wheel_tagged_as_pure_python_with_code_for_one_gpu():
    result = audit_wheel(PIPABLE, "V100", "T4")
    assert only(result, "no-kernel-image").gpu == "V100"
    assert "Python 3.11" in only(result, "wheel-tag").cause


def test_that_wheel_beside_a_cuda_11_torch_with_the_new_abi(mini):
    names = ("libtorch.so", "libtorch_cpu.so", "libtorch_python.so", "libc10_cuda.so")
    mini.torch(fail=NEW_ABI_FAIL, needs=[link(mini.site / "torch/lib" / name) for name in names])
    expected = ["other-cuda", "other-cxx-abi"] + ["other-python"] * (PYTHON != "3.11")
    assert sorted(set(codes(audit_wheel(PIPABLE, within=mini.prefix)))) == expected


def test_spconv_is_judged_fatbin_by_fatbin():
    result = audit_wheel(SPCONV, "GTX 750", "RTX 4090")
    assert (codes(result), codes(result, "warning")) == ([], ["partial-coverage"])
    finding = only(result, "partial-coverage")
    assert finding.gpu == "GTX 750" and f"{411 - 133} of its 411 fatbins" in finding.cause
    assert "libcudart" not in only(result, "unchecked").cause  # it brings its own, renamed


def test_the_shipped_cpu_environment_gets_no_alarm(cpu_prefix):
    with open_cache() as cache:
        result = audit(cache, str(cpu_prefix), AuditTarget())
    assert result.binaries > 200 and codes(result) == codes(result, "warning") == []
