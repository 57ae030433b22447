"""What locking adds to a plan once it has seen the packages."""

import pytest

from envbuild.solve.resolve.implied import with_needs_of_sources
from envbuild.source.packaging.metadata import read_project
from tests.support.common import write_files, write_recipe
from tests.support.recipes import load_plan


@pytest.mark.parametrize(("source", "nvcc"), [("kernel.cu", "12.1"), ("kernel.c", None)])
def test_an_sdist_that_no_entry_knows_gets_nvcc_for_its_cuda_sources(tmp_path, source, nvcc):
    fields = {"python": "3.10", "torch": "2.4.0", "gpus": "A100", "pip": ["fused-things"]}
    plan = load_plan(str(write_recipe(tmp_path / "recipe.yaml", **fields)))
    assert plan.toolchain.nvcc is None
    sdist = write_files(tmp_path / "sdist", {"setup.py": "setup()", f"csrc/{source}": ""})
    wider = with_needs_of_sources(plan, {"fused-things": read_project(sdist, "fused-things")})
    assert (wider or plan).toolchain.nvcc == nvcc


def test_a_known_one_under_pip_gets_it_at_once(tmp_path):
    fields = {"python": "3.10", "torch": "2.4.0", "gpus": "A100", "pip": ["flash-attn"]}
    assert load_plan(str(write_recipe(tmp_path / "recipe.yaml", **fields))).toolchain.nvcc == "12.1"
