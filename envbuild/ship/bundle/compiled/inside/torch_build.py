"""Compare this Python's torch with the one that the wheels were compiled against."""

from __future__ import annotations

import re
import sys
from typing import Any, Mapping


def installed_build() -> dict[str, Any]:
    """Ask torch itself, because the version that pip sees tells neither its CUDA nor its ABI."""
    import torch

    has_new_abi = getattr(getattr(torch, "_C", None), "_GLIBCXX_USE_CXX11_ABI", None)
    return {
        "python": "{}.{}".format(*sys.version_info),
        # 2.3.1+cu118 and conda-forge's 2.3.1.post300 are both the release 2.3.1.
        "torch": re.sub(r"(\.post\d+)?(\+.*)?$", "", str(torch.__version__)),
        "cuda": torch.version.cuda,
        "cxx11_abi": has_new_abi,
    }


def describe(build: Mapping[str, Any]) -> str:
    """Put a build into words, such as "torch 2.3.1 for CUDA 11.8 ..., on Python 3.11"."""
    device = "CUDA {}".format(build["cuda"]) if build["cuda"] else "the CPU"
    abi = ""
    if build["cxx11_abi"] is not None:
        abi = " with _GLIBCXX_USE_CXX11_ABI={:d}".format(build["cxx11_abi"])
    return "torch {} for {}{}, on Python {}".format(build["torch"], device, abi, build["python"])


def mismatch(needed: Mapping[str, Any], installed: Mapping[str, Any]) -> str:
    """Return why the wheels do not fit the installed torch, or nothing if they do."""
    if dict(needed) == dict(installed):
        return ""
    return f"these wheels need {describe(needed)}, but this is {describe(installed)}"
