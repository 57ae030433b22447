"""NVIDIA's libraries that `import torch` does not load, with the real torch and compilers."""

import subprocess

import pytest

from envbuild.core.files import remove_tree
from tests.e2e.builds import bundle_of, new_site
from tests.support.common import (
    REUSABLE,
    envbuild_json,
    remove_images,
    statuses,
    write_files,
    write_recipe,
)
from tests.support.small_bundle import untar
from tests.support.tiny import module_source, setup_script

pytestmark = pytest.mark.full

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
module = CUDAExtension(
    "links.deep._c", ["a.cpp"], libraries=["nvrtc", "cusolver"],
    extra_link_args=["-Wl,--no-as-needed", "-lc10"],
)
setup(name="links", packages=["links", "links.deep"], ext_modules=[module])
"""
# NVRTC compiles a kernel, which needs no GPU, and cuSOLVER gives its major version.
CALLS = """
#include <cusolverDn.h>
#include <nvrtc.h>
static int calls() {
  nvrtcProgram program;
  nvrtcCreateProgram(&program, "__global__ void kernel() {}", "a.cu", 0, nullptr, nullptr);
  int major = 0;
  cusolverGetProperty(MAJOR_VERSION, &major);
  return nvrtcCompileProgram(program, 0, nullptr) == NVRTC_SUCCESS ? major : -1;
}
"""
USE = "import torch, links.deep._c as c; assert c.value == 11, c.value"


def test_nvrtc_and_cusolver_load_in_the_image_the_bundle_and_a_plain_venv(tmp_path):
    files = {
        "setup.py": SETUP,
        "a.cpp": module_source("_c", "calls()", CALLS),
        "links/__init__.py": "",
        "links/deep/__init__.py": "",
    }
    write_files(tmp_path / "links", files)
    packages = dict.fromkeys(("pytorch3d", "knn_cuda", "pointnet2_ops"), False)
    packages["links"] = {"path": "links", "headers": ["cuda-nvrtc-dev"]}
    fields = {"extends": "cu121-pt231", "packages": packages, "smoke": [f'python -c "{USE}"']}
    with new_site(tmp_path / "site", REUSABLE) as site:
        report = site.make(write_recipe(tmp_path / "links.yaml", **fields))
        assert statuses(report)["command 1"] == "passed"
        remove_images(report["image"])  # each form of this environment takes 5 GB
        remove_tree(site.folder / "cache")

        bundle = untar(bundle_of(report), site.folder / "carried")
        bundle_of(report).unlink()
        prefix, venv = site.folder / "env", site.folder / "venv"
        subprocess.run(["sh", bundle / "install.sh", "--no-compile", prefix], check=True)
        subprocess.run([prefix / "bin/python", "-c", USE], check=True)

        # Without its run path the module does not import, and the audit says so.
        (module,) = prefix.glob("lib/python3.11/site-packages/links/deep/_c.*.so")
        module.write_bytes(module.read_bytes().replace(b"$ORIGIN", b"/absent"))
        refused = subprocess.run([prefix / "bin/python", "-c", USE], capture_output=True)
        assert b"libnvrtc.so.12: cannot open" in refused.stderr
        findings = envbuild_json("audit", prefix, expect=1)["findings"]
        errors = [finding for finding in findings if finding["severity"] == "error"]
        assert [error["code"] for error in errors] == ["library-off-path"] * 2

        subprocess.run([prefix / "bin/python", "-m", "venv", venv], check=True)
        remove_tree(prefix / "lib/python3.11/site-packages")
        pip = [venv / "bin/pip", "--isolated", "install", "--no-compile", "--no-index"]
        subprocess.run([*pip, "--find-links", bundle / "wheels", "torch", "links"], check=True)
        subprocess.run([venv / "bin/python", "-c", USE], check=True)


# What the CMake files of torch up to 2.4 ask, and stop without.
FINDS_NVTX = """
cmake_minimum_required(VERSION 3.24)
project(finds LANGUAGES CXX)
find_package(CUDAToolkit REQUIRED)
if(NOT TARGET CUDA::nvToolsExt)
  message(FATAL_ERROR "Failed to find nvToolsExt")
endif()
"""


def test_cmake_finds_nvtx_with_cuda_11(lab):
    script = (
        "import os, subprocess\n"
        "root = '-DCUDAToolkit_ROOT=' + os.environ['CUDA_HOME']\n"
        "del os.environ['CONDA_PREFIX']  # only some environments have conda's copy\n"
        "subprocess.check_call(['cmake', '-GNinja', '-B', 'configured', root])\n"
    )
    files = {
        "ext/setup.py": script + setup_script("name='finds', py_modules=['finds']"),
        "ext/finds.py": "",
        "ext/CMakeLists.txt": FINDS_NVTX,
    }
    lab.write(files, cuda="11.3", torch="1.12.0", gpus="A100", packages={"finds": "./ext"})
    assert statuses(lab.make("--engine", "host"))["import finds"] == "passed"
