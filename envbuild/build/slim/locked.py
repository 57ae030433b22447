"""Replace a lock's files with slim ones, each made once and kept in the cache."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import zstandard

from envbuild.build.install.conda_archives import OLD_SUFFIX, repacked
from envbuild.build.slim.packages import slim_conda, slim_wheel
from envbuild.core.files import key_of, sha256_of
from envbuild.core.parallel import cores, run_all
from envbuild.core.resources import code_digest
from envbuild.lock.model import CondaPackage, IndexFile, Lock
from envbuild.store.cache import Cache

KIND = "slim"
Package = TypeVar("Package", CondaPackage, IndexFile)


def slim_file(
    cache: Cache, package: Package, path: Path, capabilities: Sequence[int]
) -> tuple[Package, Path]:
    """Return the slim package and its file; or the given ones, if there is nothing to remove."""
    source, old = package, path
    if isinstance(package, CondaPackage):
        source, old = repacked(cache, package, path)
        if source.file.endswith(OLD_SUFFIX):  # too small to matter
            return package, path

    def make(folder: Path) -> None:
        slim = slim_conda if isinstance(package, CondaPackage) else slim_wheel
        with cache.scratch(KIND) as scratch:
            changed = slim(old, folder / source.file, capabilities, scratch)
        (folder / "sha256").write_text(sha256_of(folder / source.file) if changed else "")

    compressors = zlib.ZLIB_RUNTIME_VERSION, zstandard.ZSTD_VERSION
    key = key_of(
        source.sha256,
        source.file,
        capabilities,
        compressors,
        code_digest("build/slim", "binaries", "verify/audit"),
    )
    new = cache.entry(KIND, key, make) / source.file
    sha256 = new.with_name("sha256").read_text()
    if not sha256:  # nothing was removed
        return package, path
    return source.model_copy(update={"size": new.stat().st_size, "sha256": sha256}), new


def slim_lock(
    cache: Cache, lock: Lock, paths: Mapping[str, Path], capabilities: Sequence[int]
) -> tuple[Lock, dict[str, Path]]:
    """Return a lock of the slim files, which no index has, and their paths by sha256."""

    def slim(package: Package) -> tuple[Package, Path]:
        return slim_file(cache, package, paths[package.sha256], capabilities)

    conda = run_all(lambda package: slim(package), lock.conda, cores())
    wheels = run_all(lambda package: slim(package), lock.wheels, cores())
    files = {
        "conda": tuple(package for package, _ in conda),
        "wheels": tuple(package for package, _ in wheels),
    }
    slim_paths = {package.sha256: path for package, path in conda}
    slim_paths |= {package.sha256: path for package, path in wheels}
    return lock.model_copy(update=files), slim_paths
