"""The notices of the toolchain's packages, which travel with their files."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path

from envbuild.build.dev.components import FOLDER, conda_files
from envbuild.build.install import tree
from envbuild.build.install.debian import members
from envbuild.lock.model import CondaPackage, DebianPackage, File
from envbuild.store.cache import Cache


def _notices(package: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and text of each licence file in a conda or Debian package."""
    if package.suffix == ".deb":
        for member, content in members(package):
            if content and member.name.endswith("/copyright"):
                yield "copyright", content.read()
        return
    for component in ("info", "pkg"):  # older builds keep them among the installed files
        yield from conda_files(package, component, "info/licenses")


def _extract_notices(package: Path, entry: Path) -> None:
    """Write a package's licence files into an entry of the cache."""
    (entry / "notices").mkdir()
    for name, text in _notices(package):
        (entry / "notices" / name).parent.mkdir(parents=True, exist_ok=True)
        (entry / "notices" / name).write_bytes(text)


def licences(
    cache: Cache, packages: Collection[File], paths: Mapping[str, Path]
) -> dict[str, tree.Node]:
    """Return the licence files of these packages, by their paths in the environment."""
    by_name: dict[str, File] = {
        package.name: package for package in packages if isinstance(package, CondaPackage)
    }
    # Debian's packages of one source share a notice, so the smallest of each is read.
    debs = [package for package in packages if isinstance(package, DebianPackage)]
    for deb in sorted(debs, key=lambda deb: -deb.size):
        source_package = deb.folder.rpartition("/")[2]
        by_name[source_package] = deb
    nodes: dict[str, tree.Node] = {}
    for name, package in by_name.items():
        entry = cache.entry(
            "licences", package.sha256, partial(_extract_notices, paths[package.sha256])
        )
        nodes |= tree.tree_of(entry / "notices", f"{FOLDER}/licenses/{name}")
    return {place: node for place, node in nodes.items() if isinstance(node, tree.Content)}
