"""Set the variables of an activated environment, open its ports, and become the user's command."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Mapping, Sequence


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        for block in iter(lambda: source.recv(1 << 16), b""):
            target.sendall(block)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _connect(client: socket.socket, port: int) -> None:
    with suppress(OSError), client, socket.create_connection(("localhost", port)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upload = threading.Thread(target=_copy, args=(client, server))
        upload.start()
        _copy(server, client)
        upload.join()


def _serve(listener: socket.socket, port: int) -> None:
    while True:
        threading.Thread(target=_connect, args=(listener.accept()[0], port)).start()


def _relay(ports: Mapping[int, int]) -> None:
    """Jupyter and TensorBoard listen on the container's loopback, which Docker cannot publish."""
    listeners = {socket.socket(): published for published in ports}
    for listener, published in listeners.items():
        listener.bind(("", published))
        listener.listen()
    if os.fork():
        os.wait()
        return
    # No child of the command, and out of Ctrl-C's reach. It ends with the container.
    os.setsid()
    if not os.fork():
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        for listener, published in listeners.items():
            threading.Thread(target=_serve, args=(listener, ports[published])).start()
        threading.Event().wait()
    os._exit(0)


def _fork_under_init() -> None:
    """A container's first process ignores SIGTERM, and some Dockers have no init to put there."""
    child = os.fork()
    if not child:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        with suppress(OSError):  # no terminal
            os.tcsetpgrp(0, os.getpid())
        signal.signal(signal.SIGTTOU, signal.SIG_DFL)
        return
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2"):
        signal.signal(signal.Signals[f"SIG{name}"], lambda number, _: os.kill(child, number))
    while True:
        ended, status = os.wait()
        if ended == child:
            killed = os.WIFSIGNALED(status)
            os._exit(128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status))


def _set_variables(inherited: Mapping[str, str], given: Mapping[str, str], layer: str) -> None:
    for name, value in sorted(inherited.items()):
        if os.environ.setdefault(name, value) != value:
            fix = f"add `-e {name}` to use your value"
            print(f"warning: the environment sets {name} itself; {fix}", file=sys.stderr)
    # Unlike a virtual environment, a user site is also seen by scripts such as torchrun.
    os.environ.pop("PYTHONNOUSERSITE", None)
    os.environ["PYTHONUSERBASE"] = layer
    os.environ["PATH"] = f"{layer}/bin:{os.environ['PATH']}"
    os.environ["XDG_CONFIG_DIRS"] = f"{layer}/settings:{os.getenv('XDG_CONFIG_DIRS') or '/etc/xdg'}"
    os.environ.update(given)


def start(
    command: Sequence[str],
    inherited: Mapping[str, str],
    given: Mapping[str, str],
    layer: str,
    ports: Mapping[int, int],
) -> None:
    _set_variables(inherited, given, layer)
    if os.getpid() == 1:
        _fork_under_init()
    if ports:
        _relay(ports)
    for number in (
        signal.SIGPIPE,
        signal.SIGXFSZ,
    ):  # Python ignores these, and exec would keep that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        print(f"error: the environment cannot run {command[0]}: {reason}", file=sys.stderr)
        sys.exit(126 if isinstance(error, PermissionError) else 127)
