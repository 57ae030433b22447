"""Assets as layers, so that a change to one leaves the large ones as they are."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.build.assets.layout import asset_places, shared_places
from envbuild.build.install.tree import Content
from envbuild.core.files import key_of
from envbuild.engine.image import Layer
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.asset_places import Places
from envbuild.lock.model import Asset, Lock
from envbuild.ship.image import tars
from envbuild.store.cache import Cache

_ALONE_FROM = 100_000_000
_MOST_ALONE = 8  # an image has room for about 120 layers


def _groups(lock: Lock) -> list[tuple[Sequence[Asset], Places]]:
    by_size = sorted(lock.assets, key=lambda asset: -asset.size)
    alone = [asset for asset in by_size[:_MOST_ALONE] if asset.size >= _ALONE_FROM]
    rest = by_size[len(alone) :]
    places = {place: file for asset in rest for place, file in asset_places(asset).items()}
    together = [(rest, {**places, **shared_places(lock)})] if lock.assets else []
    return [*(([asset], asset_places(asset)) for asset in alone), *together]


def _key(places: Places) -> str:
    hashes = {
        place: hashlib.sha256(file).hexdigest() if isinstance(file, bytes) else file.sha256
        for place, file in places.items()
    }
    return key_of(tars.FORMAT, "assets", hashes)


def new_asset_layers(lock: Lock, cache: Cache) -> list[int]:
    """The sizes of those that the cache lacks."""
    missing = (each for each, places in _groups(lock) if not cache.has(tars.KIND, _key(places)))
    return [sum(asset.size for asset in assets) for assets in missing]


def asset_layers(lock: Lock, paths: Mapping[str, Path], cache: Cache) -> list[Layer]:
    def layer(assets: Sequence[Asset], places: Places) -> Layer:
        nodes = {
            f"{PREFIX[1:]}/{place}": Content(
                file if isinstance(file, bytes) else paths[file.sha256]
            )
            for place, file in places.items()
        }
        names = tuple(asset.name for asset in assets)
        return tars.cached_layer(
            cache, _key(places), "assets", names, lambda entry: tars.write_layer(nodes, entry)
        )

    return [layer(*group) for group in _groups(lock)]
