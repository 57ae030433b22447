"""PyTorch3D from its makers' repository."""

import subprocess

import pytest

from tests.e2e.builds import assert_proven, new_site
from tests.support.recipes import load_plan

pytestmark = pytest.mark.upstream


@pytest.mark.parametrize("recipe", ["cu121-pt231", "cu118-pt231"])
def test_pytorch3d_compiles_and_is_right(tmp_path, recipe):
    address = next(one for one in load_plan(recipe).sources if one.name == "pytorch3d").address
    if subprocess.run(["timeout", "20", "git", "ls-remote", address, "HEAD"]).returncode:
        pytest.skip("PyTorch3D's repository cannot be reached")
    with new_site(tmp_path / "site") as site:
        report = site.make(recipe, "--locked", "--no-bundle")
    assert_proven(report, "knn pytorch3d", "fps pytorch3d", "rasterizer pytorch3d")
