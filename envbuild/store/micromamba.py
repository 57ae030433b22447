"""The one micromamba that solves and installs, out of its conda package."""

from pathlib import Path

from envbuild.store.cache import Cache


def extract_conda(package: Path, folder: Path) -> None:
    from rattler import package_streaming

    if package.name.endswith(".conda"):
        package_streaming.extract(package, folder)
        return
    with package.open("rb") as file:  # its annotations say paths, but it takes these
        package_streaming.extract_tar_bz2(file, str(folder))  # type: ignore[arg-type]


def unpack_micromamba(cache: Cache, package: Path, sha256: str) -> Path:
    def make(entry: Path) -> None:
        with cache.scratch("micromamba") as folder:
            extract_conda(package, folder)
            (folder / "bin/micromamba").rename(entry / "micromamba")

    return cache.entry("micromamba", sha256, make) / "micromamba"
