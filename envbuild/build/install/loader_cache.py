"""Write a Debian system's ld.so.cache with its own ldconfig, which is static and needs no root."""

import re
from collections.abc import Mapping
from pathlib import Path

from envbuild.build.install.tree import Content, Link, Node, content_of
from envbuild.core.errors import EnvbuildError
from envbuild.core.processes import run_program

LOADER_CACHE = "etc/ld.so.cache"
_LDCONFIG = "usr/sbin/ldconfig"
_READ_BY_LDCONFIG = re.compile(
    rf"{_LDCONFIG}|lib(64)?|etc/ld\.so\.conf(\.d/[^/]+)?|usr/(.+/)?(lib|ld)[^/]*\.so[^/]*"
)


def matters_to_ldconfig(name: str) -> bool:
    """Return whether this path is ldconfig, its settings, or a library that it may list."""
    return bool(_READ_BY_LDCONFIG.fullmatch(name))


def _lay_out(nodes: Mapping[str, Node], root: Path) -> None:
    """Write the nodes to disk under `root`."""
    # All folders come first, so that nothing is written through a link that leads out of `root`.
    for name in nodes:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name, node in nodes.items():
        path = root / name
        if path.exists():
            continue
        if isinstance(node, Link):
            path.symlink_to(node.target)
        elif isinstance(node, Content):
            path.write_bytes(content_of(node))


def loader_cache(nodes: Mapping[str, Node], root: Path, qemu: Path | None = None) -> Content:
    """Return the ld.so.cache for the system in `nodes`. `root` is a new folder to work in."""
    _lay_out({name: node for name, node in nodes.items() if matters_to_ldconfig(name)}, root)
    (root / _LDCONFIG).chmod(0o755)
    ldconfig = [qemu, root / _LDCONFIG] if qemu else [root / _LDCONFIG]
    try:
        # -X leaves the links as the packages made them, which is how the image has them.
        result = run_program([*ldconfig, "-X", "-r", root], env={})
    except OSError as error:
        raise _failure(str(error.strerror)) from None
    if result.returncode:
        raise _failure(result.stderr.strip() or "it was stopped")
    return Content((root / LOADER_CACHE).read_bytes())


def _failure(reason: str) -> EnvbuildError:
    fix = "Check that the cache's disk has space and lets programs run."
    return EnvbuildError(f"Debian's ldconfig could not list the libraries: {reason}", fix)
