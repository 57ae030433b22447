"""Assets as layers, so that a change to one leaves the large ones as they are."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envbuild.build.assets.layout import asset_places, shared_places
from envbuild.build.install.tree import Content
from envbuild.core.files import key_of
from envbuild.engine.image import Layer
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.asset_places import Places
from envbuild.lock.model import Asset, AssetFile, Lock
from envbuild.ship.image import tars
from envbuild.ship.image.trees import cached_tree, write_nodes
from envbuild.store.cache import Cache
from envbuild.store.place import TREES

_OWN_LAYER_SIZE = 100_000_000
_MAX_OWN_LAYERS = 8  # an image has room for about 120 layers


class _AssetGroup(NamedTuple):
    """These assets share a layer. `places` are its files, by path in the environment."""

    assets: Sequence[Asset]
    places: Places


def asset_layers(lock: Lock, paths: Mapping[str, Path], cache: Cache) -> list[Layer]:
    """Return the assets' layers, and make those that the cache lacks."""
    layers = []
    for group in _group_assets(lock):
        nodes = {}
        for place, file in group.places.items():
            content = file if isinstance(file, bytes) else paths[file.sha256]
            nodes[f"{PREFIX[1:]}/{place}"] = Content(content)
        names = tuple(asset.name for asset in group.assets)
        fill = partial(write_nodes, nodes)
        layers.append(cached_tree(cache, _layer_key(group), "assets", names, fill))
    return layers


def new_asset_layers(lock: Lock, cache: Cache) -> list[int]:
    """Return the size of each layer of assets that the cache lacks."""
    sizes = []
    for group in _group_assets(lock):
        if not cache.has(TREES, _layer_key(group)):
            sizes.append(sum(asset.size for asset in group.assets))
    return sizes


def _group_assets(lock: Lock) -> list[_AssetGroup]:
    """Give each of the largest assets a layer of its own, and put the rest together on top."""
    if not lock.assets:
        return []
    by_size = sorted(lock.assets, key=lambda asset: -asset.size)
    large = [asset for asset in by_size[:_MAX_OWN_LAYERS] if asset.size >= _OWN_LAYER_SIZE]
    groups = [_AssetGroup([asset], asset_places(asset)) for asset in large]

    rest = by_size[len(large) :]
    places: dict[str, AssetFile | bytes] = {}
    for asset in rest:
        places.update(asset_places(asset))
    places.update(shared_places(lock))
    return [*groups, _AssetGroup(rest, places)]


def _layer_key(group: _AssetGroup) -> str:
    hashes = {}
    for place, file in group.places.items():
        hashes[place] = hashlib.sha256(file).hexdigest() if isinstance(file, bytes) else file.sha256
    return key_of(tars.FORMAT, "assets", hashes)
