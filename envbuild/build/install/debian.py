"""Assemble a Debian system from .deb files, tar to tar, so that root is never needed.

Maintainer scripts do not run. `_set_up` does by hand what the base's scripts would have done.
"""

import hashlib
import posixpath
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

from debian.arfile import ArFile
from debian.deb822 import Deb822

from envbuild.build.install.loader_cache import LOADER_CACHE, loader_cache, matters_to_ldconfig
from envbuild.build.install.tree import Content, Folder, Link, Node, content_of
from envbuild.core.platform import PLATFORM

_MERGED = ("bin", "sbin", "lib", "lib64")
_READING_MATTER = re.compile(
    r"usr/share/(man|info|locale|lintian)/.|usr/share/doc/[^/]+/(?!copyright$)"
)
_DPKG = "var/lib/dpkg"
_STATUS = f"{_DPKG}/status"
_COPIES = {
    "etc/passwd": "usr/share/base-passwd/passwd.master",
    "etc/group": "usr/share/base-passwd/group.master",
    "etc/nsswitch.conf": "usr/share/libc-bin/nsswitch.conf",
    "etc/profile": "usr/share/base-files/profile",
}
_LINKS = {
    **{name: f"usr/{name}" for name in _MERGED},
    "usr/bin/awk": "mawk",
    "usr/bin/which": "which.debianutils",
    "var/run": "/run",
    "var/lock": "/run/lock",
}
_AUTHORITIES = "usr/share/ca-certificates/"
_FOLDERS = ("mnt", "opt", "run/lock", "usr/local/bin", "usr/local/lib", f"{_DPKG}/updates")


def members(deb: Path, part: str = "data") -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each member with its content, which can be read until the next is asked for."""
    inner = next(m for m in ArFile(str(deb)).getmembers() if m.name.startswith(f"{part}.tar"))
    with closing(inner), tarfile.open(fileobj=inner, mode="r:*") as archive:  # type: ignore[call-overload]
        for member in archive:
            yield member, archive.extractfile(member) if member.isreg() else None


def _place(name: str) -> str:
    path = posixpath.normpath(f"/{name}").lstrip("/")
    return f"usr/{path}" if path.partition("/")[0] in _MERGED else path


def _unpack(deb: Path, nodes: dict[str, Node], spool: Path) -> list[str]:
    """Add the package's files to `nodes`, and give its paths as dpkg lists them."""
    listed = []
    for member, content in members(deb):
        name = _place(member.name)
        listed.append(posixpath.normpath(f"/{member.name}"))
        if not name or _READING_MATTER.match(name):
            continue
        if content:
            copy = spool / hashlib.sha256(f"{deb.name}/{name}".encode()).hexdigest()
            copy.write_bytes(content.read())
            nodes[name] = Content(copy, bool(member.mode & 0o100))
        elif member.issym():
            nodes[name] = Link(member.linkname)
        elif member.islnk() and _place(member.linkname) in nodes:
            nodes[name] = nodes[_place(member.linkname)]
        elif member.isdir():
            nodes[name] = Folder(0o1777 if member.mode & 0o1000 else 0o755)
    return listed


def _read(node: Node | None) -> bytes:
    return content_of(node) if isinstance(node, Content) else b""


def _register(deb: Path, listed: Sequence[str], nodes: dict[str, Node]) -> str:
    """Add the package to dpkg's database, and give its paragraph of the status file."""
    control = {
        posixpath.basename(member.name): Content(content.read(), bool(member.mode & 0o100))
        for member, content in members(deb, "control")
        if content
    }
    fields = Deb822(_read(control.pop("control")))
    fields["Status"] = "install ok installed"
    for path in _read(control.get("conffiles")).decode().splitlines():
        if path.startswith("/"):
            md5 = hashlib.md5(_read(nodes.get(_place(path))), usedforsecurity=False).hexdigest()
            fields["Conffiles"] = fields.get("Conffiles", "") + f"\n {path} {md5}"
    control["list"] = Content("".join(f"{'/.' if p == '/' else p}\n" for p in listed).encode())
    is_per_machine = fields.get("Multi-Arch") == "same"
    name = fields["Package"] + (f":{PLATFORM.architecture}" if is_per_machine else "")
    nodes.update({f"{_DPKG}/info/{name}.{kind}": node for kind, node in control.items()})
    return f"{fields.dump()}\n"


def _set_up(nodes: Mapping[str, Node]) -> dict[str, Node]:
    authorities = sorted(name for name in nodes if name.startswith(_AUTHORITIES))
    certificates = b"".join(_read(nodes[name]) for name in authorities)
    # update-ca-certificates keeps only those that this file lists.
    listed = "".join(f"{name.removeprefix(_AUTHORITIES)}\n" for name in authorities)
    return {
        **{name: Folder() for name in _FOLDERS},
        **{name: nodes[source] for name, source in _COPIES.items()},
        **{name: Link(target) for name, target in _LINKS.items()},
        "etc/ssl/certs/ca-certificates.crt": Content(certificates),
        "etc/ca-certificates.conf": Content(listed.encode()),
        f"{_DPKG}/info/format": Content(b"1\n"),
    }


def _read_base(layer: Path) -> dict[str, Node]:
    """The base's links, and those of its files that more packages bring up to date or depend on."""
    nodes: dict[str, Node] = {}
    with tarfile.open(layer) as archive:
        for member in archive:
            wanted = member.name == _STATUS or matters_to_ldconfig(member.name)
            if member.issym():
                nodes[member.name] = Link(member.linkname)
            elif wanted and (content := archive.extractfile(member)):
                nodes[member.name] = Content(content.read())
    return nodes


def system_tree(debs: Sequence[Path], spool: Path, below: Path | None = None) -> dict[str, Node]:
    """The base; or, given the base's layer as `below`, what more packages add to it."""
    nodes: dict[str, Node] = {}
    status = "".join(_register(deb, _unpack(deb, nodes, spool), nodes) for deb in debs).encode()
    base = _read_base(below) if below else {}
    # A folder here would replace the base's link of the same name.
    nodes = {name: node for name, node in nodes.items() if not isinstance(base.get(name), Link)}
    if not below:
        nodes |= _set_up(nodes)
    return nodes | {
        _STATUS: Content(_read(base.get(_STATUS)) + status),
        # Without this file, older NVIDIA container toolkits leave the driver's libraries unlisted.
        LOADER_CACHE: loader_cache(base | nodes, spool / "root"),
    }
