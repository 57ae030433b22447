"""What the catalog knows that a library's own metadata does not say."""

import sys

import pytest

from envbuild.core.errors import InputError
from envbuild.knowledge.catalog.search import known_package
from tests.support.common import forget_tables, write_files
from tests.support.planted_faults import only, probe_in, run_probe
from tests.support.recipes import codes, plan, verdict


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("package", "bound"),
    [
        *((name, "setuptools<81") for name in ("detectron2", "mmcv", "mmdet", "mmdet3d")),
        ("kaolin", "warp-lang<1.10"),
    ],
)
def test_a_library_holds_back_a_package_that_dropped_what_it_uses(package, bound):
    assert bound in plan(f"torch: 2.4.1\ngpus: A100\npackages: [{package}]").constraints
    assert bound not in plan("torch: 2.4.1\ngpus: A100").constraints


@pytest.mark.parametrize(
    ("package", "library"), [("tinycudann", "cuda-nvrtc"), ("torch-batch-svd", "libcusolver")]
)
def test_a_library_that_torchs_wheel_hides_comes_from_conda(package, library):
    recipe = f"torch: 2.1.2\ncuda: 12.1\ngpus: A100\npackages: [{package}]\ntorch_from: "
    assert library in plan(recipe + "pytorch").conda
    assert library not in plan(recipe + "pypi").conda


def test_cuda_11s_toolchain_has_nvtx_for_torchs_cmake_files():
    planned = plan("torch: 2.1.2\ncuda: 11.8\ngpus: A100\npackages: [pyg-lib]")
    assert "libnvtoolsext1" in planned.toolchain.debian


def test_the_torch_for_cuda_11_8_that_aborts_in_a_convolution_is_refused():
    assert plan("torch: 2.0\ncuda: 11.8\ntorch_from: pytorch\ngpus: H100").torch == "2.0.1"
    refused = verdict("torch: 2.0.0\ncuda: 11.8\ntorch_from: pytorch\ngpus: H100").findings[0]
    assert refused.severity == "error" and "2.0.1" in refused.fix


@pytest.mark.parametrize(("version", "is_refused"), [("4.21.3", True), ("4.22.2", False)])
def test_check_refuses_models_that_transformers_would_not_find(version, is_refused):
    recipe = f"torch: 2.0.1\ncuda: cpu\npip: [transformers=={version}]\n"
    found = codes(verdict(recipe + "assets: [{hf: lab/model}]"))
    assert (("assets-not-found", "error") in found) == is_refused
    assert ("assets-not-found", "error") not in codes(verdict(recipe))


@pytest.mark.parametrize("line", ["run_env: {MY-VAR: x}", "env: {any: {MY VAR: x}}"])
def test_an_entrys_bad_variable_name_is_refused_at_its_line(tmp_path, monkeypatch, line):
    write_files(tmp_path, {"catalog/ops/package.yaml": f"format: 1\nmodules: [ops]\n{line}\n"})
    monkeypatch.setenv("ENVBUILD_CATALOG", str(tmp_path / "catalog"))
    forget_tables()
    try:
        with pytest.raises(InputError) as caught:
            known_package("ops")
    finally:
        forget_tables()
    assert caught.value.where.line == 3 and "MY" in caught.value.cause


@pytest.mark.parametrize(
    ("compiled", "status"), [("", "skipped"), ("raise ImportError('undefined symbol')", "failed")]
)
def test_without_a_gpu_only_fused_ssims_compiled_module_is_imported(tmp_path, compiled, status):
    stand_ins = {
        "torch/__init__.py": "from . import cuda, version\n__version__ = '2.4.1'",
        "torch/version.py": "cuda = None",
        "torch/cuda.py": "def is_available(): return False",
        "fused_ssim/__init__.py": "import torch; torch.mps.is_available()",
        "fused_ssim_cuda.py": compiled,
    }
    entry, site = known_package("fused-ssim"), write_files(tmp_path / "site", stand_ins)
    imports = {entry.name: entry.modules}
    probe = probe_in(tmp_path / "probe", imports=imports, gpu_modules=entry.gpu_modules)
    check = "import fused-ssim"
    results = run_probe(sys.executable, tmp_path, *only(check), probe=probe, path=[site])
    assert results[check]["status"] == status, results.text
