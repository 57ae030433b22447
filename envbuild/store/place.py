"""Where the cache lies."""

import os
from pathlib import Path

from platformdirs.unix import Unix

# The cache's folder for the records of finished builds.
BUILDS = "builds"
# Its folders for unpacked layers, for the environments that link to them, and for the large files
# that several layers share.
TREES = "trees"
LINKED = "linked"
LARGE_FILES = "large-files"
# The folder in an entry of TREES or LINKED that stands for an image's `/`.
TREE_ROOT = "root"
# The file in an entry of LINKED that lists the keys of its trees.
LINKED_FROM = "trees"


def cache_root() -> Path:
    """Return the folder that ENVBUILD_CACHE names, or else the user's usual cache folder."""
    if moved := os.environ.get("ENVBUILD_CACHE"):
        return Path(moved).expanduser().absolute()
    return Unix("envbuild").user_cache_path
