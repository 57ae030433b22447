"""Build extensions/ against this Python's torch, and run everything that needs a GPU.

Needs torch, NumPy, setuptools, nvcc and a C++ compiler; no Docker, no network, and none of
envbuild's dependencies. Nothing is installed: the build lives in a temporary folder.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("knn_cuda", "pointnet2_ops")
PROBE = ROOT / "envbuild" / "verify" / "smoke" / "probe"
# As in verify/smoke/files.py, which an old Python cannot import.
CARRIED_BY_PROBE = (
    ROOT / "envbuild/source/imports",
    ROOT / "envbuild/verify/fake_gpu/inside/envbuild_fake_gpu",
)


def build_variables(rehearse: bool) -> dict:
    """Return the variables that the build adds, or exit if this machine cannot do the work."""
    for module in "torch", "numpy", "setuptools":
        if importlib.util.find_spec(module) is None:
            sys.exit(f"{sys.executable} has no {module}. Use the Python of your torch environment.")
    import torch

    if torch.cuda.is_available():
        print(f"torch {torch.__version__} on {torch.cuda.get_device_name()}", flush=True)
        return {"FORCE_CUDA": "1"}
    if not rehearse:
        cause = "sees none: check nvidia-smi" if torch.version.cuda else "was built without CUDA"
        sys.exit(f"No GPU, so nothing was tested: torch {torch.__version__} {cause}.")
    if not torch.version.cuda:
        return {"FORCE_CUDA": "0"}
    # With no GPU to ask, compile for one that every toolkit from 10 to 13 knows.
    architectures = os.environ.get("TORCH_CUDA_ARCH_LIST", "7.5")
    return {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": architectures}


def build(package: str, work: Path, site: Path, variables: dict) -> None:
    print(f"Building {package}", flush=True)
    source = work / package
    shutil.copytree(ROOT / "extensions" / package, source, ignore=shutil.ignore_patterns("build"))
    # Not as a wheel, which older setuptools cannot make without another package.
    steps = "egg_info", "--egg-base", str(site), "build", "--build-lib", str(site)
    result = subprocess.run(
        [sys.executable, "setup.py", *steps],
        cwd=source,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}\n{package} did not build.")


def copy_probe(folder: Path) -> Path:
    """Copy the probe with the checks of the two packages, and return its script."""
    shutil.copytree(PROBE, folder)
    for carried in CARRIED_BY_PROBE:
        shutil.copytree(carried, folder / "envbuild_probe" / carried.name)
    (folder / "libraries").mkdir()
    for package in PACKAGES:
        check = ROOT / "catalog" / package.replace("_", "-") / "check.py"
        shutil.copyfile(check, folder / "libraries" / f"{package}.py")
    return folder / "smoke.py"


def passes(title: str, arguments: list, site: Path) -> bool:
    print(f"\nRunning {title}", flush=True)
    search_path = os.pathsep.join(
        filter(None, [str(site), str(ROOT), os.environ.get("PYTHONPATH")])
    )
    variables = {**os.environ, "PYTHONPATH": search_path, "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.call([sys.executable, *map(str, arguments)], cwd=site, env=variables) == 0


def binary_runs(variables: dict, flags: list) -> dict:
    """List the runs that use envbuild's own reading of device code."""
    runs = {"the audit's verdicts": "gpu_launches.py", "a slim torch": "gpu_slim.py"}
    if sys.version_info < (3, 11) or variables["FORCE_CUDA"] == "0":
        print(f"Skipped {' and '.join(runs)}: they need Python 3.11 and a torch with CUDA.")
        return {}
    return {title: [ROOT / "scripts" / script, *flags] for title, script in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse", action="store_true", help="go on without a GPU, and skip what needs one"
    )
    parser.add_argument("--bench", action="store_true", help="time the operators instead")
    asked = parser.parse_args()
    rehearse = asked.rehearse
    flags = ["--rehearse"] if rehearse else []
    variables = build_variables(rehearse)
    with tempfile.TemporaryDirectory(prefix="envbuild-test-gpu-") as folder:
        probe, tests = copy_probe(Path(folder, "probe")), ROOT / "extensions" / "tests"
        runs = {
            "the extensions' tests": ["-m", "unittest", "discover", "-b", tests],
            "the smoke probe": [probe] if rehearse else [probe, "--require-gpu"],
        }
        if not asked.bench:
            runs.update(binary_runs(variables, flags))
            runs["the fake GPU"] = [ROOT / "scripts/gpu_fake.py", *flags]
        else:
            runs = {"the benchmark": [ROOT / "benchmarks/gpu_ops.py", *flags]}
        site = Path(folder, "site")
        site.mkdir()
        for package in PACKAGES:
            build(package, Path(folder), site, variables)
        failed = [title for title, arguments in runs.items() if not passes(title, arguments, site)]
    if failed:
        sys.exit(f"\nFailed: {' and '.join(failed)}.")
    if rehearse:
        print("\nThe rehearsal passed. It proves no GPU.")
    else:
        print(f"\nPassed on the GPU: {', '.join(runs)}.")


if __name__ == "__main__":
    main()
