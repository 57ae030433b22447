"""Runs extensions/tests with a built environment's Python: this one has no torch."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.common import ROOT

EXTENSIONS = ROOT / "extensions"
SCRIPT = ROOT / "scripts" / "test_gpu.py"
SUITES = sorted(path.stem for path in (EXTENSIONS / "tests").glob("test_*.py"))
QUIET = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONNOUSERSITE": "1", "OMP_WAIT_POLICY": "PASSIVE"}


def run(python, *arguments):
    return subprocess.run(
        [python, *arguments],
        cwd=EXTENSIONS / "tests",
        env={**os.environ, **QUIET},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize("suite", SUITES)
def test_suite(cpu_prefix, suite):
    result = run(cpu_prefix / "bin" / "python", "-m", "unittest", "-v", "-b", suite)
    reasons = set(re.findall(r"skipped ['\"](.*)['\"]$", result.stdout, re.MULTILINE))
    assert re.search(r"^OK\b", result.stdout, re.MULTILINE), result.stdout
    if not re.search(r"\.\.\. ok$", result.stdout, re.MULTILINE):
        assert reasons, result.stdout
        pytest.skip("; ".join(sorted(reasons)))


@pytest.mark.parametrize("package", ["knn_cuda", "pointnet2_ops"])
def test_the_installed_package_carries_the_licence(cpu_prefix, package):
    (licence,) = cpu_prefix.glob(f"lib/python3.9/site-packages/{package}-*.dist-info/**/LICENSE")
    assert licence.read_text() == (ROOT / "LICENSE").read_text()


def test_the_gpu_script_fails_without_a_gpu(cpu_prefix):
    result = run(cpu_prefix / "bin" / "python", SCRIPT)
    assert result.returncode == 1
    assert re.fullmatch(r"No GPU, so nothing was tested: .* without CUDA\.\n", result.stdout)


def test_the_gpu_script_names_a_python_without_torch():
    result = run(sys.executable, "-S", SCRIPT)
    assert result.returncode == 1
    assert "has no torch" in result.stdout


@pytest.mark.full
def test_the_gpu_script_rehearses_on_the_cpu(cpu_prefix):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    result = run(cpu_prefix / "bin" / "python", SCRIPT, "--rehearse")
    assert result.returncode == 0, result.stdout
    assert re.search(r"fps pointnet2_ops +cpu +passed", result.stdout)
    assert result.stdout.endswith("It proves no GPU.\n")


def test_the_gpu_benchmark_rehearses_on_the_cpu(cpu_prefix):
    result = run(cpu_prefix / "bin" / "python", ROOT / "benchmarks/gpu_ops.py", "--rehearse")
    assert result.returncode == 0, result.stdout
    assert re.search(r"KNN for a rehearsal \| \S+ ms \| cdist and topk", result.stdout)


def test_what_the_gpu_scripts_take_from_envbuild_needs_no_library():
    scripts = "".join(path.read_text() for path in SCRIPT.parent.glob("gpu_*.py"))
    imports = re.findall(r"(?m)^from envbuild.*", scripts)
    assert imports
    subprocess.run([sys.executable, "-S", "-c", "\n".join(imports)], cwd=ROOT, check=True)
