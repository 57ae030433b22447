"""The other CUDA recipes, from 10.2 to 13."""

import pytest

from tests.e2e.builds import (
    WITHOUT,
    architectures,
    assert_proven,
    bundle_of,
    installed_and_audited,
    new_site,
    wheel_from,
)
from tests.support.common import envbuild
from tests.support.cuobjdump import install_cuobjdump

pytestmark = pytest.mark.full


@pytest.fixture
def site(tmp_path):
    with new_site(tmp_path / "site") as site:
        yield site


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("cu117-pt200", "sm_70 sm_75 sm_80 sm_86 compute_80"),
        ("cu128-pt280", "sm_80 sm_86 sm_89 sm_90 sm_120 compute_120"),
        ("cu130-pt2110", "sm_75 sm_80 sm_89 sm_90 sm_100 sm_120 compute_120"),
    ],
    ids=["cu117", "cu128", "cu130"],
)
def test_it_is_built_audited_and_proven(site, tmp_path, cuobjdump, recipe, expected):
    if recipe.startswith("cu13"):
        cuobjdump = install_cuobjdump(tmp_path / "cuobjdump", "13")
    report = site.make(recipe, *WITHOUT, "--locked")
    assert_proven(report, "fps pointnet2_ops", "import torchvision")
    with installed_and_audited(report, tmp_path, cuobjdump):
        wheel = wheel_from(bundle_of(report), "pointnet2_ops", tmp_path)
        assert architectures(wheel, tmp_path, cuobjdump) == set(expected.split())
    if recipe == "cu117-pt200":  # while its layers are at hand
        deploy = site.make("pytorch3d-deploy", *WITHOUT, "--locked", "--no-bundle")
        assert_proven(deploy, "onnx", "import tensorrt")


def test_cuda_10_is_proven_with_knn_cuda_and_asks_for_a_toolchain(site, tmp_path, cuobjdump):
    refusal = envbuild("make", "cu102-pt190", *WITHOUT, "--out", site.out, expect=1).stderr
    assert "Add `toolchain: IMAGE`" in refusal and "download ..." not in refusal
    report = site.make("cu102-pt190", *WITHOUT, "--without", "pointnet2_ops", "--locked")
    with installed_and_audited(report, tmp_path, cuobjdump):
        assert_proven(report, "import torchvision")


@pytest.mark.parametrize("recipe", ["cpu-pt190", "cpu-pt1120", "cpu-pt231", "cpu-pt280"])
def test_the_cpu_twins_are_proven(site, recipe):
    report = site.make(recipe, *WITHOUT, "--locked", "--no-bundle")
    assert report["status"] == "passed"
    passed = {check["name"] for check in report["checks"] if check["status"] == "passed"}
    assert {"knn knn_cuda", "fps pointnet2_ops", "import torchvision"} <= passed
