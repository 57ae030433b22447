"""Unpack conda packages, and from one of them the micromamba that solves and installs."""

from pathlib import Path

from envbuild.store.cache import Cache


def extract_conda(package: Path, folder: Path) -> None:
    """Unpack a conda package of either format into a folder."""
    from rattler import package_streaming  # slow to import

    if package.name.endswith(".conda"):
        package_streaming.extract(package, folder)
        return
    with package.open("rb") as file:  # its annotations say paths, but it takes these
        package_streaming.extract_tar_bz2(file, str(folder))  # type: ignore[arg-type]


def unpack_micromamba(cache: Cache, package: Path, sha256: str) -> Path:
    """Return the path of the micromamba program from this package, which is unpacked only once."""

    def make(entry: Path) -> None:
        with cache.scratch("micromamba") as folder:
            extract_conda(package, folder)
            (folder / "bin/micromamba").rename(entry / "micromamba")

    return cache.entry("micromamba", sha256, make) / "micromamba"
