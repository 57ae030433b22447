"""Run small programs on the real GPU and on the fake one, and compare how they end."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "tests/verify/fake_gpu/cases.py"
FAKE_GPU = ROOT / "envbuild/verify/fake_gpu/inside"
RUN_FAKED = f"""
import runpy, sys
sys.path.insert(0, {str(FAKE_GPU)!r})
import envbuild_fake_gpu
envbuild_fake_gpu.activate()
runpy.run_path({str(CASES)!r}, run_name="__main__")
"""


def outcomes(arguments: list, **variables: str) -> dict:
    """Run the cases, and return each one's outcome by its name."""
    command = [sys.executable, *arguments]
    return json.loads(subprocess.check_output(command, env={**os.environ, **variables}))


def without_wording(outcome: str) -> str:
    """Keep only the type of an error, since each operator and each release words it differently."""
    return outcome.partition(":")[0] if outcome.startswith("raises ") else outcome


def main() -> None:
    has_gpu = torch.cuda.is_available()
    if not has_gpu and "--rehearse" not in sys.argv:
        sys.exit("No GPU, so nothing was compared.")
    if tuple(map(int, torch.__version__.split(".")[:2])) < (1, 13):
        print("Skipped: the fake GPU needs torch 1.13 or later.")
        return
    fake = outcomes(["-c", RUN_FAKED], CUDA_VISIBLE_DEVICES="")
    if not has_gpu:
        print(f"{len(fake)} cases ran on the fake GPU. Skipped the comparison: no GPU.")
        return
    # The fake GPU is a single one.
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    real = outcomes([str(CASES)], CUDA_VISIBLE_DEVICES=first_gpu)
    differing = [
        name for name in real if without_wording(real[name]) != without_wording(fake[name])
    ]
    for name in differing:
        print(f"{name}\n  real: {real[name]}\n  fake: {fake[name]}")
    if differing:
        sys.exit(f"The fake GPU is wrong in {len(differing)} of {len(real)} cases.")
    print(f"The fake GPU agrees in all {len(real)} cases.")


if __name__ == "__main__":
    main()
