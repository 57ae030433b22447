"""The fake GPU under many series of torch, since each checks its stand-ins in other ways."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from envbuild.verify.fake_gpu.files import fake_gpu_site_files
from tests.support.common import write_files
from tests.verify.fake_gpu.test_behaviours import TORCH_BEHAVIOURS

pytestmark = pytest.mark.full

HERE = Path(__file__).parent
OLDEST = "1.13"
LATER = ["2.1", "2.3", "2.4", "2.5", "2.6", "2.7", "2.8", "2.9", "2.10", "2.13"]
# Only a build with CUDA tries to ask the driver. These two come from pip's index.
WITH_CUDA = ["2.2", "2.16"]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Give a function that installs a series, and returns how the two scripts end under it."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed; `make tools` gets it")
    site, root = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("micromamba")
    write_files(site / "lib/python3.11/site-packages", fake_gpu_site_files())
    prefix = root / "torch"

    def run(script, *arguments):
        env = {"PYTHONUSERBASE": site, "ENVBUILD_FAKE_GPU": "9.0"}
        argv = [prefix / "bin/python", "-B", HERE / script, *arguments]
        # A loader waits for ever for a worker that cannot send its batch.
        result = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    @cache
    def under(series):
        for folder in (prefix, *root.glob("pkgs/*pytorch*"), *root.glob("pkgs/libtorch*")):
            shutil.rmtree(folder, ignore_errors=True)
        wanted = ["pip"] if series in WITH_CUDA else [f"pytorch={series}.*=cpu*", "numpy"]
        options = ["--yes", "--quiet", "--no-rc", "--no-pyc", "--channel=conda-forge"]
        argv = ["micromamba", "create", *options, "--prefix", prefix, "python=3.11", *wanted]
        subprocess.run(argv, env=os.environ | {"HOME": root, "MAMBA_ROOT_PREFIX": root}, check=True)
        if series in WITH_CUDA:
            pip = [prefix / "bin/python", "-m", "pip", "install", "--no-cache-dir", "--no-compile"]
            subprocess.run([*pip, f"torch=={series}.*", "numpy<2"], check=True)
        return run("behaviours.py", *TORCH_BEHAVIOURS), run("cases.py")

    yield under
    shutil.rmtree(root)


@pytest.mark.parametrize("series", [OLDEST, *LATER, *WITH_CUDA])
def test_the_fake_gpu_keeps_its_promises(outcomes, series):
    behaviours, _ = outcomes(series)
    assert behaviours == dict.fromkeys(TORCH_BEHAVIOURS), "\n".join(
        filter(None, behaviours.values())
    )


@pytest.mark.parametrize("series", [*LATER, *WITH_CUDA])
def test_small_programs_end_as_under_the_oldest_series(outcomes, series):
    assert outcomes(series)[1] == outcomes(OLDEST)[1]
