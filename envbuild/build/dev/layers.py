"""The files that a lock's `dev` adds to its environment, and the smoke test's checks of them."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

from envbuild.build.dev.commands import CUDA_HOME, commands
from envbuild.build.dev.components import EXTRAS, owners, sort_files
from envbuild.build.dev.cuda import header_links, library_links, more_headers
from envbuild.build.dev.licences import licences
from envbuild.build.install.environment import Piece
from envbuild.build.install.tree import Content, Link, Node
from envbuild.build.install.wheels import site_packages
from envbuild.build.toolchain.unpack import toolchain_key
from envbuild.core.files import key_of
from envbuild.lock.model import File, Lock
from envbuild.store.cache import Cache

# The checks run where this module is installed, and so not on a wheelhouse, which has no compilers.
_MODULE = "envbuild_dev"
_CHECKS = Path(__file__).parent / "inside/checks.py"


def dev_checks(lock: Lock) -> dict[str, str]:
    """Return the source of the smoke test's checks, by the module that switches them on."""
    return {_MODULE: _CHECKS.read_text("utf-8")} if lock.dev.parts else {}


def dev_pieces(
    cache: Cache, lock: Lock, root: Path, paths: Mapping[str, Path], installed: Collection[str]
) -> tuple[Piece, ...]:
    """Return a piece for each part of the toolchain, and a last one that joins them up.

    That one has the commands, links and licences. It hides none of the `installed` files.
    `root` is the unpacked toolchain.
    """
    dev = lock.dev
    files = sort_files(root)
    parts: dict[str, dict[str, Node]] = {part: files[part] for part in dev.parts}
    if dev.for_projects:
        parts[EXTRAS] = files[EXTRAS]
    if "nvcc" in parts:
        parts["nvcc"].pop(f"{CUDA_HOME}/bin", None)  # a link, which `commands` makes a folder

    joining = commands(dev, root)
    if "cuda-headers" in parts:
        header_packages = [paths[package.sha256] for package in dev.headers]
        parts["cuda-headers"] |= more_headers(root, header_packages)
        joining |= library_links(root, installed)
        joining |= header_links(root, installed, parts["cuda-headers"])
    marker = f'"""The compilers in this environment."""\n\nPARTS = {list(dev.parts)!r}\n'
    joining[f"{site_packages(lock.python)}/{_MODULE}.py"] = Content(marker.encode())

    pieces = []
    all_packages: list[File] = []
    for part, nodes in parts.items():
        packages = _packages_of(part, nodes, lock, root)
        pieces.append(_piece(part, nodes, packages, lock))
        all_packages += packages
    joining |= licences(cache, all_packages, paths)
    taken = set(installed).union(*parts.values())
    joining = {place: node for place, node in joining.items() if place not in taken}
    return (*pieces, _piece("commands", joining, (), lock))


def _packages_of(part: str, places: Collection[str], lock: Lock, root: Path) -> tuple[File, ...]:
    """Return the locked packages that a part's files come from."""
    names = owners(root, places)
    packages: list[File] = [package for package in lock.toolchain.conda if package.name in names]
    if part == "cuda-headers":
        packages += [*lock.dev.headers, *lock.toolchain.debian]
    return tuple(packages)


def _piece(name: str, nodes: Mapping[str, Node], packages: tuple[File, ...], lock: Lock) -> Piece:
    locked = toolchain_key(lock), [package.sha256 for package in lock.dev.headers]
    key = key_of(locked, {place: _fingerprint(node) for place, node in nodes.items()})
    return Piece(name, key, nodes, packages)


def _fingerprint(node: Node) -> object:
    """Return what a node adds to a piece's key. The locked hashes stand for files on disk."""
    if isinstance(node, Content) and isinstance(node.data, bytes):
        return hashlib.sha256(node.data).hexdigest(), node.executable
    return node.target if isinstance(node, Link) else None
