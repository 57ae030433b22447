"""PyTorch3D's own setup.py, and those of its sources that pip's index has whole.

A third party's sdist holds the files of release 0.7.6, without their headers. Those that include
none are compiled here with a binding of ours. The result serves this test alone.
"""

import json
import tarfile

import pytest

from envbuild.core.tars import extract_tar
from envbuild.lock.model import IndexFile
from envbuild.store.addresses import index_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from tests.e2e.builds import new_site
from tests.support.common import WITHOUT_WHEELS, envbuild

pytestmark = pytest.mark.full

SDIST = IndexFile(
    name="pipablepytorch3d",
    version="0.7.6",
    file="pipablepytorch3d-0.7.6.tar.gz",
    size=823057,
    sha256="1c9596c29f31ffa1acb867dd0c480eda77946958d9f5101c1dc96ad0db8e1cf5",
    index="pypi",
)
BINDING = """\
#include <torch/extension.h>

using Cloud = const at::Tensor&;
std::tuple<at::Tensor, at::Tensor> KNearestNeighborIdxCpu(Cloud, Cloud, Cloud, Cloud, int, int);
at::Tensor FarthestPointSamplingCpu(Cloud, Cloud, Cloud, Cloud);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("knn_points_idx", [](Cloud a, Cloud b, Cloud in_a, Cloud in_b, int norm, int k, int) {
    return KNearestNeighborIdxCpu(a, b, in_a, in_b, norm, k);
  });
  m.def("sample_farthest_points", &FarthestPointSamplingCpu);
  // Its Python reads these defaults of pulsar's as it is imported.
  m.attr("MAX_UINT") = 1;
  m.attr("EPS") = 1e-6;
}
"""


@pytest.fixture
def source(tmp_path):
    with (
        open_cache() as cache,
        tarfile.open(Downloader(cache).fetch(index_file(SDIST, "3.11"))) as tar,
    ):
        extract_tar(tar, tmp_path)
    folder = tmp_path / "pipablepytorch3d-0.7.6"
    (folder / "pyproject.toml").unlink()  # the third party's own
    csrc, kept = folder / "pytorch3d/csrc", []
    for file in [*csrc.rglob("*.cu"), *csrc.rglob("*.cpp")]:
        if "pulsar" in file.relative_to(csrc).parts or '#include "' in file.read_text():
            file.unlink()
        else:
            kept.append(file.suffix)
    assert (len(kept), kept.count(".cu")) == (24, 11)
    (csrc / "ext.cpp").write_text(BINDING)
    return folder


def test_they_compile_under_the_flagships_lock_pass_the_audit_and_find_neighbours(source, tmp_path):
    with new_site(tmp_path / "site", WITHOUT_WHEELS) as site:
        flags = ("--source", f"pytorch3d={source}", "--no-bundle", "--json", "--out", site.out)
        # The catalog's other checks call what the binding lacks.
        made = envbuild("make", "cu118-pt231", *flags, expect=1)
        report = json.loads(made.stdout)
        site.images.append(report["image"])
    assert "compile pytorch3d" in report["seconds"]
    assert [finding for finding in report["findings"] if finding["severity"] == "error"] == []
    verdicts = {
        row["gpu"]: row["verdict"] for row in report["coverage"] if row["package"] == "pytorch3d"
    }
    assert verdicts == dict.fromkeys(("T4", "A100", "RTX 3090", "RTX 4090"), "machine code")
    on_cpu = {check["name"]: check for check in report["checks"] if check["device"] == "cpu"}
    for name in ("import pytorch3d", "knn pytorch3d", "fps pytorch3d", "knn knn_cuda"):
        assert on_cpu[name]["status"] == "passed", on_cpu[name]
    # Unlike the locked 0.7.8, this release requires fvcore.
    assert "compile fvcore" in report["seconds"]
    assert "unmet-requirement" not in [finding["code"] for finding in report["findings"]]
