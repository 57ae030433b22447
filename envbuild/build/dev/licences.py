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
    if package.suffix == ".deb":
        for member, content in members(package):
            if content and member.name.endswith("/copyright"):
                yield "copyright", content.read()
        return
    for component in ("info", "pkg"):  # older builds keep them among the installed files
        yield from conda_files(package, component, "info/licenses")


def _keep(package: Path, entry: Path) -> None:
    (entry / "notices").mkdir()
    for name, text in _notices(package):
        (entry / "notices" / name).parent.mkdir(parents=True, exist_ok=True)
        (entry / "notices" / name).write_bytes(text)


def licences(
    cache: Cache, packages: Collection[File], paths: Mapping[str, Path]
) -> dict[str, tree.Node]:
    by_name: dict[str, File] = {p.name: p for p in packages if isinstance(p, CondaPackage)}
    # Debian's packages of one source share a notice, so the smallest of each is read.
    debs = sorted((p for p in packages if isinstance(p, DebianPackage)), key=lambda p: -p.size)
    by_name |= {deb.folder.rpartition("/")[2]: deb for deb in debs}
    nodes: dict[str, tree.Node] = {}
    for name, package in by_name.items():
        entry = cache.entry("licences", package.sha256, partial(_keep, paths[package.sha256]))
        nodes |= tree.tree_of(entry / "notices", f"{FOLDER}/licenses/{name}")
    return {place: node for place, node in nodes.items() if isinstance(node, tree.Content)}
