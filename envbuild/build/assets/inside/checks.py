"""Every asset is in place, and the libraries that load them find them without a network."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Callable

from envbuild_assets import ROOT, assets
from envbuild_probe.library import Skipped, cpu_only, expect

_KINDS = {asset["kind"] for asset in assets()}


def _files(device: str) -> None:
    """Check that every file is readable, and has its locked size."""
    for asset in assets():
        for file in asset["files"]:
            path = ROOT / asset["in"] / file["path"]
            expect(os.access(path, os.R_OK), f"{path} is missing, or cannot be read")
            expect(path.stat().st_size == file["size"], f"{path} does not have its locked size")


def _expect_own(used: str, wanted: str, variable: str) -> None:
    """Fail unless the path that a library `used` is the locked file."""
    is_same = os.path.realpath(used) == os.path.realpath(ROOT / wanted)
    expect(is_same, f"the library uses {used}, not the locked file. Has {variable} been changed?")


def _hub(device: str) -> None:
    """Check that huggingface_hub and transformers find the locked models."""
    if not find_spec("huggingface_hub"):
        raise Skipped("the environment has no huggingface_hub")
    from huggingface_hub import hf_hub_download

    _expect_models_found(hf_hub_download, "HF_HUB_CACHE")
    if find_spec("transformers"):  # it has variables of its own for the cache
        from transformers.utils import cached_file

        _expect_models_found(cached_file, "TRANSFORMERS_CACHE")


def _expect_models_found(find: Callable[..., str], variable: str) -> None:
    """Ask a library's function `find` for each file of each model, with no network."""
    for asset in assets():
        if asset["kind"] != "hf":
            continue
        for file in asset["files"]:
            path = file["path"]
            used = find(asset["name"], path, revision=asset["revision"], local_files_only=True)
            _expect_own(used, f"{asset['in']}/{path}", variable)


def _torch_hub(device: str) -> None:
    """Check that torch.hub looks for its checkpoints where the locked ones are."""
    import torch.hub

    for asset in assets():
        if asset["kind"] != "torch_hub":
            continue
        used = os.path.join(torch.hub.get_dir(), "checkpoints", asset["name"])
        _expect_own(used, f"{asset['in']}/{asset['name']}", "TORCH_HOME")


check_files = cpu_only(_files)
if "hf" in _KINDS:
    check_huggingface = cpu_only(_hub)
if "torch_hub" in _KINDS:
    check_torch_hub = cpu_only(_torch_hub)
