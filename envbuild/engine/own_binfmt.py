"""Give a command a binfmt_misc table of its own, in which qemu runs ARM programs.

    python own_binfmt.py FOLDER QEMU COMMAND...

FOLDER must have an empty folder `binfmt`. This imports nothing of envbuild, to start quickly.
"""

import ctypes
import os
import sys

_CLONE_NEWNS = 0x00020000
_CLONE_NEWUSER = 0x10000000
# The first 20 bytes of a 64-bit ELF program for aarch64, and which of their bits count.
_MAGIC = rb"\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00"
_MASK = rb"\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff"
# F: the kernel opens qemu now, so that it need not be in the sandbox. P: programs keep argv[0].
_FLAGS = b"FP"
_libc = ctypes.CDLL(None, use_errno=True)


def _require(result: int, action: str) -> None:
    if result:
        sys.exit(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


def _enter_user_namespace(user: int, group: int, other_namespaces: int = 0) -> None:
    """Move into a new user namespace, where this process has these ids."""
    outer_user, outer_group = os.geteuid(), os.getegid()
    _require(_libc.unshare(_CLONE_NEWUSER | other_namespaces), "make a user namespace")
    _write("/proc/self/setgroups", b"deny")
    _write("/proc/self/uid_map", b"%d %d 1" % (user, outer_user))
    _write("/proc/self/gid_map", b"%d %d 1" % (group, outer_group))


def main(folder: str, qemu: str, *command: str) -> None:
    """Fill the table, and replace this process with the command."""
    user, group = os.geteuid(), os.getegid()
    _enter_user_namespace(0, 0, _CLONE_NEWNS)  # only a namespace's root may fill its table
    table = f"{folder}/binfmt"
    mounted = _libc.mount(b"binfmt_misc", os.fsencode(table), b"binfmt_misc", 0, None)
    _require(mounted, "mount binfmt_misc")
    # By its descriptor, since the table cannot hold a path with a colon.
    interpreter = b"/proc/self/fd/%d" % os.open(qemu, os.O_RDONLY)
    entry = (b"", b"aarch64", b"M", b"", _MAGIC, _MASK, interpreter, _FLAGS)
    _write(f"{table}/register", b":".join(entry))
    _enter_user_namespace(user, group)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
