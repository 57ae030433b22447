"""conda-forge's CUDA 11.8 torch, with Debian's nvcc. Needs about 40 GB of disk."""

import pytest

from envbuild.ship.publish.oci import oci_image
from envbuild.store.cache import open_cache
from tests.e2e.builds import (
    WITHOUT,
    architectures,
    assert_habits_compile,
    assert_proven,
    bundle_of,
    installed_and_audited,
    new_site,
    wheel_from,
)
from tests.support.bundle_installs import assert_installs_in_bare_container
from tests.support.common import envbuild_json, remove_images

pytestmark = pytest.mark.full

RECIPE = "cu118-pt231"


@pytest.fixture(scope="module")
def first():
    """What the first cold build gave, for the second to equal."""
    return {}


def hashes(site, report, **fields):
    image = site.recall(RECIPE, **fields)
    with open_cache() as cache:
        return {
            "bundle": report["bundle"][0]["sha256"],
            "digest": oci_image(image, cache).manifest.digest,
        }


@pytest.fixture(scope="class")
def site(tmp_path_factory):
    with new_site(tmp_path_factory.mktemp("cu118")) as site:
        yield site


@pytest.fixture(scope="class")
def report(site, first):
    report = site.make(RECIPE, *WITHOUT, "--locked")
    first.update(hashes(site, report))
    return report


class TestOneBuild:
    def test_it_is_proven_and_named_for_what_it_lacks(self, report):
        assert_proven(report, "fps pointnet2_ops")
        assert bundle_of(report).name == "cu118-pt231-without-pytorch3d.tar"
        assert report["image"] in (None, "envbuild/cu118-pt231-without-pytorch3d:latest")

    def test_the_extension_holds_the_recipes_architectures(self, report, tmp_path, cuobjdump):
        wheel = wheel_from(bundle_of(report), "pointnet2_ops", tmp_path)
        expected = {"sm_75", "sm_80", "sm_86", "sm_89", "compute_80"}
        assert architectures(wheel, tmp_path, cuobjdump) == expected

    def test_the_audit_of_its_bundle_knows_which_gpus_run_it(self, report):
        def audit(gpu, expect):
            return envbuild_json("audit", bundle_of(report), "--gpu", gpu, expect=expect)

        assert audit("RTX 4090", 0)["status"] == "passed"
        assert audit("RTX 5060", 1)["status"] == "failed"

    def test_the_bundle_works_without_network(self, report, tmp_path, cuobjdump):
        with installed_and_audited(report, tmp_path, cuobjdump) as prefix:
            assert list(prefix.glob("conda-meta/pytorch-2.3.1-cuda118*.json"))

    def test_the_bundle_works_for_a_stranger_without_python(
        self, site, report, docker_client, tmp_path
    ):
        base = site.recall(RECIPE).layers[0].path
        assert_installs_in_bare_container(docker_client, bundle_of(report), base, tmp_path)

    @pytest.mark.usefixtures("report")
    def test_pytorch3ds_habits_compile(self, site, tmp_path, cuobjdump):
        assert_habits_compile(site, RECIPE, tmp_path, cuobjdump)

    @pytest.mark.usefixtures("report", "docker_client")
    def test_the_dockerfile_builds_it_too(self, site):
        remove_images(*site.images)
        report = site.make(RECIPE, *WITHOUT, "--locked", "--dockerfile")
        assert_proven(report, "fps pointnet2_ops")


def test_a_second_cold_build_on_the_host_gives_the_same_bytes(first, tmp_path):
    if not first:
        pytest.skip("the first build did not run, so there is nothing to compare with")
    with new_site(tmp_path / "elsewhere") as site:
        report = site.make(RECIPE, *WITHOUT, "--locked", "--engine", "host")
        assert hashes(site, report, engine="host") == first
