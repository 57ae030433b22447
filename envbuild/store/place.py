"""Where the cache lies."""

import os
from pathlib import Path

from platformdirs.unix import Unix

# The cache's folder for the records of finished builds.
BUILDS = "builds"


def cache_root() -> Path:
    """Return the folder that ENVBUILD_CACHE names, or else the user's usual cache folder."""
    if moved := os.environ.get("ENVBUILD_CACHE"):
        return Path(moved).expanduser().absolute()
    return Unix("envbuild").user_cache_path
