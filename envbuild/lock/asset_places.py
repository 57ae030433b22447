"""Lay a locked asset out as its library's own cache would hold it."""

from collections.abc import Mapping

from envbuild.lock.model import Asset, AssetFile

HUB, TORCH, FILES = "huggingface", "torch", "files"

# By path: a locked file, or the content of a small one that envbuild writes.
Places = Mapping[str, AssetFile | bytes]


def model_folder(asset: Asset) -> str:
    """Return the folder that holds every revision of a model from the hub."""
    return f"{HUB}/models--{asset.name.replace('/', '--')}"


def asset_folder(asset: Asset) -> str:
    """Return the folder that holds the asset's files."""
    if asset.kind == "hf":
        return f"{model_folder(asset)}/snapshots/{asset.commit}"
    if asset.kind == "torch_hub":
        return f"{TORCH}/hub/checkpoints"
    return FILES


def places_of(asset: Asset) -> Places:
    """Map each path below the environment's folder of assets to what this asset puts there."""
    places: dict[str, AssetFile | bytes] = {}
    for file in asset.files:
        places[f"{asset_folder(asset)}/{file.path}"] = file
    if asset.commit:
        places[f"{model_folder(asset)}/refs/{asset.revision or 'main'}"] = asset.commit.encode()
    return places
