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
from envbuild.core.tars import clean_path

_MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
_DOCUMENTATION = re.compile(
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
    **{name: f"usr/{name}" for name in _MERGED_INTO_USR},
    "usr/bin/awk": "mawk",
    "usr/bin/which": "which.debianutils",
    "var/run": "/run",
    "var/lock": "/run/lock",
}
_AUTHORITIES = "usr/share/ca-certificates/"
_FOLDERS = ("mnt", "opt", "run/lock", "usr/local/bin", "usr/local/lib", f"{_DPKG}/updates")


def members(deb: Path, part: str = "data") -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yield each member of a .deb's "data" or "control" tar, with its content if it is a file.

    The content can be read only until the next member is asked for.
    """
    tars = [item for item in ArFile(str(deb)).getmembers() if item.name.startswith(f"{part}.tar")]
    with closing(tars[0]), tarfile.open(fileobj=tars[0], mode="r:*") as archive:  # type: ignore[call-overload]
        for member in archive:
            yield member, archive.extractfile(member) if member.isreg() else None


def system_path(name: str) -> str:
    """Return a member's path in the system, where /bin, /sbin and /lib are links into /usr."""
    path = clean_path(name)
    return f"usr/{path}" if path.partition("/")[0] in _MERGED_INTO_USR else path


def _unpack(deb: Path, nodes: dict[str, Node], spool: Path) -> list[str]:
    """Add the package's files to `nodes`, and return its paths as dpkg lists them.

    Their content is kept in the folder `spool`.
    """
    listed = []
    for member, content in members(deb):
        name = system_path(member.name)
        listed.append(posixpath.normpath(f"/{member.name}"))
        if not name or _DOCUMENTATION.match(name):
            continue
        if content:
            copy = spool / hashlib.sha256(f"{deb.name}/{name}".encode()).hexdigest()
            copy.write_bytes(content.read())
            nodes[name] = Content(copy, bool(member.mode & 0o100))
        elif member.issym():
            nodes[name] = Link(member.linkname)
        elif member.islnk() and system_path(member.linkname) in nodes:
            nodes[name] = nodes[system_path(member.linkname)]
        elif member.isdir():
            nodes[name] = Folder(0o1777 if member.mode & 0o1000 else 0o755)
    return listed


def _read(node: Node | None) -> bytes:
    return content_of(node) if isinstance(node, Content) else b""


def _register(deb: Path, listed: Sequence[str], nodes: dict[str, Node]) -> str:
    """Add the package to dpkg's database, and return its paragraph of the status file."""
    control = {
        posixpath.basename(member.name): Content(content.read(), bool(member.mode & 0o100))
        for member, content in members(deb, "control")
        if content
    }
    fields = Deb822(_read(control.pop("control")))
    fields["Status"] = "install ok installed"
    for path in _read(control.get("conffiles")).decode().splitlines():
        if path.startswith("/"):
            md5 = hashlib.md5(
                _read(nodes.get(system_path(path))), usedforsecurity=False
            ).hexdigest()
            fields["Conffiles"] = fields.get("Conffiles", "") + f"\n {path} {md5}"
    lines = ["/.\n" if path == "/" else f"{path}\n" for path in listed]
    control["list"] = Content("".join(lines).encode())
    name = fields["Package"]
    if fields.get("Multi-Arch") == "same":
        name += f":{fields['Architecture']}"
    nodes.update({f"{_DPKG}/info/{name}.{kind}": node for kind, node in control.items()})
    return f"{fields.dump()}\n"


def _set_up(nodes: Mapping[str, Node]) -> dict[str, Node]:
    """Return the files that the maintainer scripts of the base's packages would have made."""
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
    """Read the base's links, and those of its files that further packages update or need."""
    nodes: dict[str, Node] = {}
    with tarfile.open(layer) as archive:
        for member in archive:
            wanted = member.name == _STATUS or matters_to_ldconfig(member.name)
            if member.issym():
                nodes[member.name] = Link(member.linkname)
            elif wanted and (content := archive.extractfile(member)):
                nodes[member.name] = Content(content.read())
    return nodes


def system_tree(
    debs: Sequence[Path], spool: Path, below: Path | None = None, qemu: Path | None = None
) -> dict[str, Node]:
    """Return the base system; or, given its layer as `below`, what further packages add to it.

    `spool` is a folder to work in, which must last as long as the nodes are used.
    `qemu` runs the system's ldconfig, if that is for another processor.
    """
    nodes: dict[str, Node] = {}
    status = ""
    for deb in debs:
        paths = _unpack(deb, nodes, spool)
        status += _register(deb, paths, nodes)
    base = _read_base(below) if below else {}
    # A folder here would replace the base's link of the same name.
    nodes = {name: node for name, node in nodes.items() if not isinstance(base.get(name), Link)}
    if not below:
        nodes |= _set_up(nodes)
    return nodes | {
        _STATUS: Content(_read(base.get(_STATUS)) + status.encode()),
        # Without this file, older NVIDIA container toolkits leave the driver's libraries unlisted.
        LOADER_CACHE: loader_cache(base | nodes, spool / "root", qemu),
    }
