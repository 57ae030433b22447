"""Give locks today's Debian base, and change nothing else in them.

    python scripts/renew_debian.py lockfiles/*.lock.json tests/support/tiny.lock.json

Debian deletes a security update when the next one comes, and the tests build with --locked.
"""

import sys
from pathlib import Path

from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.files import write_whole
from envbuild.core.platform import Platform
from envbuild.lock.io import dump_lock, read_lock
from envbuild.solve.resolve.debian import DebianSuite, with_latest_system
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader


def main(paths: list[Path]) -> None:
    with open_cache() as cache:
        suites = {platform: DebianSuite(Downloader(cache), platform) for platform in Platform}
        for path in paths:
            lock = read_lock(path)
            renewed = with_latest_system(lock, suites[lock.platform], (), Location(str(path)))
            if renewed != lock:
                write_whole(path, dump_lock(renewed))
                print(f"renewed {path}")


if __name__ == "__main__":
    try:
        main([Path(argument) for argument in sys.argv[1:]])
    except EnvbuildError as error:
        sys.exit(str(error))
