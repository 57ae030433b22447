"""An image that holds only the system, and gets its environment from the cache by a mount.

Such an image is ready in a second, where loading a CUDA environment into Docker takes a minute.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from envbuild.core.files import key_of
from envbuild.engine.image import Image
from envbuild.engine.sandbox import PREFIX
from envbuild.engine.unpacking import unpack_layers
from envbuild.store.cache import Cache
from envbuild.store.place import LINKED, LINKED_FROM, TREE_ROOT, TREES

# Its value is the cache's key of the environment to mount.
_MOUNTED_LABEL = "envbuild.mounted"


def without_environment(image: Image, cache: Cache) -> Image:
    """Link the image's unpacked layers together in the cache, and return the rest of it."""
    system, unpacked = image.split()
    tree_keys = [layer.path.parent.name for layer in unpacked]

    def link(entry: Path) -> None:
        unpack_layers(unpacked, entry / TREE_ROOT, may_link=True)
        (entry / LINKED_FROM).write_text("\n".join(tree_keys))

    entry = cache.entry(LINKED, key_of(tree_keys), link)
    return replace(system, labels={**system.labels, _MOUNTED_LABEL: entry.name})


def reserve_environment(labels: Mapping[str, str], cache: Cache) -> bool:
    """Keep what an image has to mount from being pruned, and return whether it is still whole."""
    key = labels.get(_MOUNTED_LABEL)
    if key is None:
        return True
    if not cache.reserve(LINKED, key):
        return False
    # To prune these would free no space, and the next edit would need them.
    for tree_key in (cache.root / LINKED / key / LINKED_FROM).read_text().split():
        cache.mark_used(TREES, tree_key)
    return True


def prefix_to_mount(labels: Mapping[str, str], cache: Cache) -> Path | None:
    """Return the environment that an image lacks, if any. It must be mounted read-only."""
    key = labels.get(_MOUNTED_LABEL)
    return cache.root / LINKED / key / TREE_ROOT / PREFIX[1:] if key else None
