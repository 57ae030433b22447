"""Where assets lie in an environment, and the variables that lead libraries to them."""

import json
from pathlib import Path

from envbuild.engine.sandbox import PREFIX
from envbuild.lock.asset_places import (
    FILES,
    HUB,
    TORCH,
    Places,
    asset_folder,
    model_folder,
    places_of,
)
from envbuild.lock.model import Asset, Lock

ROOT = "share/envbuild/assets"
# Users run it with `python -m`, and the smoke test's checks run where it is installed.
MODULE = "envbuild_assets"
# Older releases of transformers prefer these to HF_HUB_CACHE, and would miss the assets.
OTHER_HUB_CACHES = ("TRANSFORMERS_CACHE", "PYTORCH_TRANSFORMERS_CACHE")
_INSIDE = Path(__file__).with_name("inside")


def asset_places(asset: Asset) -> Places:
    """Return the places of an asset's files, from the environment's top."""
    return {f"{ROOT}/{place}": content for place, content in places_of(asset).items()}


def asset_variables(lock: Lock) -> dict[str, str]:
    """Return the variables that make the libraries load the locked assets, and no others."""
    kinds = {asset.kind for asset in lock.assets}
    root = f"{PREFIX}/{ROOT}"
    variables: dict[str, str] = {}
    if "hf" in kinds:
        # Not HF_HOME, which also holds the token and what the libraries write.
        variables |= dict.fromkeys(("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), f"{root}/{HUB}")
        # Online, the libraries would take the hub's newest commit in place of the locked one.
        variables |= dict.fromkeys(("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"), "1")
    if "torch_hub" in kinds:
        variables["TORCH_HOME"] = f"{root}/{TORCH}"
    if "url" in kinds or "path" in kinds:
        variables["ENVBUILD_ASSETS"] = f"{root}/{FILES}"
    return variables


def shared_places(lock: Lock) -> Places:
    """Return the files that belong to no single asset, from the environment's top.

    Those are the list of the assets, the module that reads it, and the hub cache's own records.
    """
    if not lock.assets:
        return {}
    # A build with nothing to do never loads the installer.
    from envbuild.build.install.wheels import site_packages

    listed = [
        {
            **asset.model_dump(include={"kind", "name", "revision", "files"}),
            "in": asset_folder(asset),
        }
        for asset in lock.assets
    ]
    places = {
        f"{ROOT}/assets.json": json.dumps(listed, indent=1).encode(),
        f"{site_packages(lock.python)}/{MODULE}.py": (_INSIDE / "command.py").read_bytes(),
    }
    hub = [asset for asset in lock.assets if asset.commit]
    if hub:  # or else older transformers and diffusers try to convert the folder
        names = ("version.txt", "version_diffusers_cache.txt")
        places |= {f"{ROOT}/{HUB}/{name}": b"1" for name in names}
    # Code that names no revision gets the recipe's, unless the recipe has the main branch too.
    on_main = {asset.name for asset in hub if not asset.revision}
    for asset in hub:
        if asset.name not in on_main:
            main_branch = f"{ROOT}/{model_folder(asset)}/refs/main"
            places.setdefault(main_branch, str(asset.commit).encode())
    return places


def asset_checks(lock: Lock) -> dict[str, str]:
    """Return the source of the smoke test's checks, by the module that switches them on."""
    return {MODULE: (_INSIDE / "checks.py").read_text("utf-8")} if lock.assets else {}
