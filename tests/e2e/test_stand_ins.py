"""How the libraries build whose sources are only in git, on a stand-in with their settings."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.e2e.test_libraries import MIDDLE
from tests.knowledge.catalog.test_building import LOCAL_SUBMODULES
from tests.support.common import ROOT, commit_all, envbuild_json, write_files, write_recipe

pytestmark = pytest.mark.full


def test_cmake_a_submodule_a_subdirectory_and_the_drivers_stub(tmp_path, monkeypatch):
    for name, value in LOCAL_SUBMODULES.items():
        monkeypatch.setenv(name, value)
    inner = commit_all(write_files(tmp_path / "inner", {"factor.h": "#define FACTOR 2\n"}), "v1")
    outer = commit_all(shutil.copytree(Path(__file__).parent / "with_cmake", tmp_path / "a"), "v0")
    subprocess.run(["git", "-C", outer, "submodule", "-q", "add", inner, "third_party"], check=True)
    commit_all(outer, "v1")

    def shipped(name):
        return yaml.safe_load((ROOT / f"catalog/{name}/package.yaml").read_text())

    tools = {
        *shipped("tinycudann")["toolchain"]["cuda12"],
        *shipped("torchmcubes")["toolchain"]["cuda12"],
    }
    entry = {
        "kind": "git",
        "address": str(outer),
        "subdir": "bindings/torch",
        "reads_requirements": True,
        "cuda": True,
        "toolchain": {"cuda12": sorted(tools)},
        "releases": [{"version": "1.0", "rev": "v1"}],
    }
    write_recipe(tmp_path / "catalog/with-cmake/package.yaml", **entry)
    monkeypatch.setenv("ENVBUILD_CATALOG", str(tmp_path / "catalog"))
    oldest_nvcc = shipped("torchmcubes")["releases"][0]["nvcc"].rstrip("-")
    fields = {**MIDDLE, "gpus": "A100", "nvcc": oldest_nvcc}
    recipe = write_recipe(tmp_path / "r.yaml", **fields, packages=["with_cmake"])
    flags = ("--engine", "host", "--no-bundle", "--out", tmp_path / "dist")
    report = envbuild_json("make", recipe, *flags)
    assert report["status"] == "passed"
    verdicts = {one["package"]: one["verdict"] for one in report["coverage"]}
    assert verdicts["with-cmake"] == "machine code"
