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
    return {_MODULE: _CHECKS.read_text("utf-8")} if lock.dev.parts else {}


def _mark(node: Node) -> object:
    """The locked packages' hashes stand for the content of their files."""
    if isinstance(node, Content) and isinstance(node.data, bytes):
        return hashlib.sha256(node.data).hexdigest(), node.executable
    return node.target if isinstance(node, Link) else None


def dev_pieces(
    cache: Cache, lock: Lock, root: Path, paths: Mapping[str, Path], installed: Collection[str]
) -> tuple[Piece, ...]:
    """One for each part, and one that joins them to the `installed` files, of which it hides none.

    `root` is the unpacked toolchain.
    """
    dev, files = lock.dev, sort_files(root)
    parts = {name: files[name] for name in (*dev.parts, *([EXTRAS] if dev.for_projects else []))}
    parts.get("nvcc", {}).pop(f"{CUDA_HOME}/bin", None)  # a link, which `commands` makes a folder
    joints = commands(dev, root)
    if "cuda-headers" in parts:
        parts["cuda-headers"] |= more_headers(root, (paths[one.sha256] for one in dev.headers))
        joints |= library_links(root, installed)
        joints |= header_links(root, installed, parts["cuda-headers"])
    marker = f'"""The compilers in this environment."""\n\nPARTS = {list(dev.parts)!r}\n'
    joints[f"{site_packages(lock.python)}/{_MODULE}.py"] = Content(marker.encode())

    def packages_of(part: str) -> tuple[File, ...]:
        names = owners(root, parts[part])
        cuda = (*dev.headers, *lock.toolchain.debian) if part == "cuda-headers" else ()
        return (*(one for one in lock.toolchain.conda if one.name in names), *cuda)

    packages = {part: packages_of(part) for part in parts}
    joints |= licences(cache, [one for each in packages.values() for one in each], paths)
    taken = set(installed).union(*parts.values())
    parts["commands"] = {place: node for place, node in joints.items() if place not in taken}
    locked = toolchain_key(lock), [one.sha256 for one in dev.headers]
    return tuple(
        Piece(
            name,
            key_of(locked, {place: _mark(node) for place, node in nodes.items()}),
            nodes,
            packages.get(name, ()),
        )
        for name, nodes in parts.items()
    )
