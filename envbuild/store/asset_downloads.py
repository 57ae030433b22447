"""Turn a lock's assets into downloads."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

from envbuild.core.errors import EnvbuildError
from envbuild.knowledge.compat import transformers
from envbuild.knowledge.compat.versions import admits
from envbuild.lock.model import Asset, AssetFile, Lock
from envbuild.lock.provided import installed_versions
from envbuild.store.downloads import Address, Download
from envbuild.store.settings import pip_mirrors

_ELSEWHERE = "Or get the file another way, and name its folder with --files DIR."
_FIX_BY_KIND = {
    "hf": "If the model is gated or private, get access on its page and set HF_TOKEN. "
    f"HF_ENDPOINT names a mirror. {_ELSEWHERE}",
    "path": f"Restore the file. {_ELSEWHERE}",
}
_FIX = f"If the file has changed or moved, correct `assets` and run `envbuild lock`. {_ELSEWHERE}"


def plain_name(path: str) -> str:
    """Return the name of an asset's file in the cache and in a bundle, which any disk can hold."""
    name = re.sub(r"[^\w.+-]", "_", path.rpartition("/")[2], flags=re.ASCII)
    return name[-100:].lstrip(".") or "file"


def _addresses(asset: Asset, file: AssetFile, location: str | None) -> Iterator[Address]:
    if asset.kind == "hf":
        from envbuild.store import hub

        yield from hub.addresses(asset.name, asset.commit or "", file.path)
    elif address := location or asset.address:
        yield address, pip_mirrors().transport


def _refuse_old_transformers(lock: Lock) -> None:
    """Raise an error if the locked transformers could not find the locked models."""
    version = installed_versions(lock).get("transformers")
    has_models = any(asset.kind == "hf" for asset in lock.assets)
    if version and has_models and not admits(transformers.READS_HUB_CACHE, version):
        cause = f"the lock has transformers {version}: {transformers.CAUSE}"
        raise EnvbuildError(cause, transformers.FIX)


def asset_downloads(lock: Lock, locations: Mapping[tuple[str, str], str]) -> list[Download]:
    """Return a download for each file of the lock's assets.

    `locations` holds what a lock cannot: addresses with credentials, and files on disk. Its keys
    are an asset's `asked` and a file's `path`.
    """
    _refuse_old_transformers(lock)
    downloads = []
    for asset in lock.assets:
        for file in asset.files:
            location = locations.get((asset.asked, file.path))
            download = Download(
                plain_name(file.path),
                file.size,
                file.sha256,
                partial(_addresses, asset, file, location),
                _FIX_BY_KIND.get(asset.kind, _FIX),
                needs_network=asset.kind != "path",
            )
            downloads.append(download)
    return downloads
