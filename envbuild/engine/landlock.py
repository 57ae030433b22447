"""Confine a command with Landlock, which works where namespaces are forbidden.

Landlock guards the files. On most kernels it leaves UDP and Unix sockets open, Docker's among
them, so a seccomp filter closes those.
"""

import errno
import json
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from envbuild.engine.access import Command, Launch

_READABLE = ("/proc", "/dev/random", "/dev/urandom")
_WRITABLE = ("/dev/null", "/dev/zero", "/dev/full")
# Earlier versions, before Linux 6.2, let a command truncate any file.
_OLDEST_ABI = 3
# io_uring can open sockets too, and the kernel's keyrings hold logins such as Kerberos tickets.
_REFUSED_CALLS = ("connect", "io_uring_setup", "add_key", "keyctl", "request_key")


@contextmanager
def launch(command: Command) -> Iterator[Launch]:
    """Yield how to start this module as a program, which confines itself and runs the command."""
    # Landlock mounts nothing, so a private folder stands in for /tmp.
    with (
        tempfile.TemporaryDirectory(prefix="envbuild-", ignore_cleanup_errors=True) as temporary,
        tempfile.TemporaryFile("w+") as file,
    ):
        writable = [*_WRITABLE, temporary, *command.writable]
        if command.devices:
            writable += [*command.devices, "/proc"]  # CUDA names its threads through /proc
        request = {
            "argv": list(command.argv),
            "cwd": str(command.cwd),
            "variables": {"HOME": temporary, "TMPDIR": temporary, **command.variables},
            "readable": [str(path) for path in (*_READABLE, *command.read_only)],
            "writable": [str(path) for path in writable],
        }
        json.dump(request, file)
        file.seek(0)
        argv = [sys.executable, "-m", __name__, str(file.fileno())]
        yield Launch(argv, os.environ, [file.fileno()])


def _restrict_files(readable: Sequence[str], writable: Sequence[str]) -> None:
    """Take from this process all access to files but these, for good."""
    # Imported here, as is pyseccomp, because only the child process needs it.
    from landlockpy import AccessFS, Ruleset, Scope

    read = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
    write = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
    # Python's locks are files in /dev/shm, but people also keep data sets there.
    for_locks = AccessFS.MAKE_REG | AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.REMOVE_FILE
    # The only rights that the kernel accepts for a path that is no folder.
    file_rights = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.EXECUTE
    file_rights |= AccessFS.TRUNCATE | AccessFS.IOCTL_DEV
    with Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as ruleset:
        if ruleset.abi_version < _OLDEST_ABI:
            sys.exit("this kernel's Landlock is too old")
        for paths, rights in ((readable, read), (writable, write), (["/dev/shm"], for_locks)):
            for path in paths:
                if os.path.isdir(path):
                    ruleset.allow_path(path, rights)
                elif os.path.exists(path):
                    ruleset.allow_path(path, rights & file_rights)
        ruleset.restrict()


def _refuse_sockets() -> None:
    """Forbid this process to open a network socket, or to connect to any socket."""
    import pyseccomp

    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    is_not_local = pyseccomp.Arg(0, pyseccomp.NE, socket.AF_UNIX)
    rules.add_rule(pyseccomp.ERRNO(errno.ENETUNREACH), "socket", is_not_local)
    for call in _REFUSED_CALLS:
        rules.add_rule(pyseccomp.ERRNO(errno.EACCES), call)
    rules.load()


def _become_command(descriptor: int) -> None:
    """Confine this process for good, and replace it with the command that `launch` wrote."""
    with open(descriptor) as file:
        request = json.load(file)
    _refuse_sockets()
    _restrict_files(request["readable"], request["writable"])
    os.chdir(request["cwd"])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execve(request["argv"][0], request["argv"], request["variables"])


if __name__ == "__main__":
    _become_command(int(sys.argv[1]))
