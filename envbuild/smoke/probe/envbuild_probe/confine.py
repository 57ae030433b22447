"""Cut this process off from the network, and make the checkout read-only for it."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 32, 0x1000, 0x4000, 0x40000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
# Python's audit events that change a file, and which of their arguments name one.
CHANGES = {
    **dict.fromkeys(("os.mkdir", "os.remove", "os.rmdir", "os.truncate", "shutil.rmtree"), (0,)),
    **dict.fromkeys(("os.chmod", "os.utime", "open"), (0,)),
    **dict.fromkeys(("os.symlink", "os.link"), (1,)),
    "os.rename": (0, 1),
}


def _unshare(flags: int) -> bool:
    libc = ctypes.CDLL(None)
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(flags) == 0:
        return True
    if libc.unshare(CLONE_NEWUSER | flags) != 0:
        return False
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return True


def private_network() -> bool:
    """Move into a new, empty network, and start its loopback."""
    with suppress(OSError):
        if _unshare(CLONE_NEWNET):
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
            return True
    return False


def _mount_read_only(root: str, scratch: str) -> None:
    def mount(folder: str, flags: int) -> bool:
        path = os.fsencode(folder)
        return bool(ctypes.CDLL(None).mount(path, path, None, ctypes.c_ulong(flags), None) == 0)

    # Unless the mounts are private, they would show in the rest of the machine.
    if _unshare(CLONE_NEWNS) and mount("/", MS_REC | MS_PRIVATE):
        kept = os.statvfs(root).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        if mount(scratch, MS_BIND) and mount(root, MS_BIND | MS_REC):
            mount(root, MS_REMOUNT | MS_BIND | MS_RDONLY | kept)


def _is_guarded(named: Any, root: str, scratch: str) -> bool:
    path = os.path.realpath(os.fsdecode(named))
    return path.startswith(f"{root}/") and not path.startswith(f"{scratch}/")


def _refuse(root: str, scratch: str, event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        if isinstance(address, tuple) and address[0] not in (None, "localhost", "127.0.0.1", "::1"):
            raise OSError(errno.ENETUNREACH, os.strerror(errno.ENETUNREACH))
    if event not in CHANGES or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return
    for named in (arguments[index] for index in CHANGES[event]):
        if not isinstance(named, int) and _is_guarded(named, root, scratch):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.fsdecode(named))


def _pretend_to_make_folders(root: str, scratch: str) -> None:
    """Many modules make their output folders as they are imported, and write there only later."""

    def pretending(make: Callable[..., None]) -> Callable[..., None]:
        def mkdir(path: Any, *arguments: Any, **options: Any) -> None:
            if not _is_guarded(path, root, scratch):
                make(path, *arguments, **options)

        return mkdir

    # Before Python 3.11, pathlib has its own reference to os.mkdir.
    for owner in (os, Path):
        setattr(owner, "mkdir", pretending(owner.mkdir))  # noqa: B010


def confine(root: str, scratch: str) -> None:
    """The kernel enforces it where namespaces are allowed. Many clusters forbid them, so Python's
    own calls are refused as well, from 3.8 on."""
    private_network()
    with suppress(OSError):
        if not os.statvfs(root).f_flag & os.ST_RDONLY:
            _mount_read_only(root, scratch)
    _pretend_to_make_folders(root, scratch)
    sys.dont_write_bytecode = True
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", TMPDIR=scratch)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(lambda event, arguments: _refuse(root, scratch, event, arguments))
