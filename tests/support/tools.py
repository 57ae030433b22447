"""Install programs for the tests: `python -m tests.support.tools PREFIX SPEC...`."""

import asyncio
import os
import sys
from pathlib import Path

from envbuild.store.cache import open_cache
from envbuild.store.settings import conda_mirrors


def install_conda(prefix: Path, *specs: str) -> Path:
    """Install from conda-forge, through the user's mirror."""
    from rattler import Gateway, VirtualPackage, install, solve

    mirrors = conda_mirrors("conda-forge")
    os.environ.update(mirrors.transport.variables())

    async def create(repodata, packages):
        gateway, system = Gateway(cache_dir=repodata), VirtualPackage.detect()
        records = await solve(mirrors.urls[:1], specs, gateway=gateway, virtual_packages=system)
        await install(records, prefix, cache_dir=packages, show_progress=False)

    with open_cache() as cache, cache.scratch("conda") as packages:
        asyncio.run(create(cache.folder("repodata"), packages))
    return prefix


if __name__ == "__main__":
    install_conda(Path(sys.argv[1]).absolute(), *sys.argv[2:])
    os._exit(0)  # rattler's threads may still be in Python, and would crash its shutdown
