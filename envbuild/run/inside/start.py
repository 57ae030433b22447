"""Set the variables of an activated environment, open its ports, and become the user's command."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Callable, Mapping, NoReturn, Sequence

# Each of the user's values arrives in a variable of its own, whose name starts with this. Linux
# limits the size of one variable, and other users can read a process's arguments.
VALUE_PREFIX = "_envbuild_value_"
# The folder of the sockets that lead to servers on the host's loopback.
SOCKETS = "/envbuild/sockets"


def socket_name(host: str, port: int) -> str:
    return f"{host}-{port}"


def _copy(source: socket.socket, target: socket.socket) -> None:
    """Send on what one socket receives, until its sender is done."""
    with suppress(OSError):
        while True:
            block = source.recv(1 << 16)
            if not block:
                break
            target.sendall(block)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _forward(client: socket.socket, connect: Callable[[], socket.socket]) -> None:
    """Carry one connection in both directions."""
    with suppress(OSError), client, connect() as server:
        for end in (client, server):
            if end.family != socket.AF_UNIX:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upload = threading.Thread(target=_copy, args=(client, server), daemon=True)
        upload.start()
        _copy(server, client)
        upload.join()


def serve(listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
    """Join each client to a new connection from `connect`, until the listener is shut down."""
    with suppress(OSError):
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_forward, args=(client, connect), daemon=True).start()


def _connect_to_host(host: str, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(f"{SOCKETS}/{socket_name(host, port)}")
    return connection


def _listen(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.bind((host, port))
    except OSError as error:
        sys.exit(f"error: the container cannot relay port {port} of {host}: {error.strerror}")
    listener.listen()
    return listener


def _relay(ports: Mapping[int, int], host_servers: Sequence[tuple[str, int]]) -> None:
    """Join the container's loopback to the host's, for these ports alone.

    Jupyter and TensorBoard listen on the container's loopback, which Docker cannot publish. A
    proxy on the host's loopback is out of the container's reach in the same way.
    """
    routes: dict[socket.socket, Callable[[], socket.socket]] = {}
    for published, port in ports.items():
        routes[_listen("", published)] = partial(socket.create_connection, ("localhost", port))
    for host, port in host_servers:
        routes[_listen(host, port)] = partial(_connect_to_host, host, port)
    if os.fork():
        os.wait()
        return
    # After a second fork, the relay is no child of the command and is out of Ctrl-C's reach.
    # It ends with the container.
    os.setsid()
    if not os.fork():
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        for route in routes.items():
            threading.Thread(target=serve, args=route).start()
        threading.Event().wait()
    os._exit(0)


def _fork_under_init() -> None:
    """Return in a child process, while this one stays behind as the container's init.

    A container's first process ignores SIGTERM, and some Dockers have no init to put there.
    """
    child = os.fork()
    if child:
        _act_as_init(child)
    # The child takes the terminal, so that Ctrl-C reaches it only once.
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    with suppress(OSError):  # no terminal
        os.tcsetpgrp(0, os.getpid())
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)


def _act_as_init(child: int) -> NoReturn:
    """Pass signals on to the child, collect orphans, and exit as the child does."""
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2"):
        signal.signal(signal.Signals[f"SIG{name}"], lambda number, _: os.kill(child, number))
    while True:
        ended, status = os.wait()
        if ended == child:
            was_killed = os.WIFSIGNALED(status)
            os._exit(128 + os.WTERMSIG(status) if was_killed else os.WEXITSTATUS(status))


def _set_variables(inherited: Sequence[str], given: Sequence[str], layer: str) -> None:
    """Set the user's variables and the pip layer's. Only those `given` replace a value."""
    values = {name: os.environ.pop(VALUE_PREFIX + name) for name in {*inherited, *given}}
    for name in sorted(inherited):
        if os.environ.setdefault(name, values[name]) != values[name]:
            fix = f"add `-e {name}` to use your value"
            print(f"warning: the environment sets {name} itself; {fix}", file=sys.stderr)
    # Unlike a virtual environment, a user site is also seen by scripts such as torchrun.
    os.environ.pop("PYTHONNOUSERSITE", None)
    os.environ["PYTHONUSERBASE"] = layer
    os.environ["PATH"] = f"{layer}/bin:{os.environ['PATH']}"
    os.environ["XDG_CONFIG_DIRS"] = f"{layer}/settings:{os.getenv('XDG_CONFIG_DIRS') or '/etc/xdg'}"
    os.environ.update({name: values[name] for name in given})


def start(
    command: Sequence[str],
    inherited: Sequence[str],
    given: Sequence[str],
    layer: str,
    ports: Mapping[int, int],
    host_servers: Sequence[tuple[str, int]],
) -> None:
    """Replace this process by the command. `launch.py` appends the call to this file's text."""
    _set_variables(inherited, given, layer)
    if os.getpid() == 1:
        _fork_under_init()
    if ports or host_servers:
        _relay(ports, host_servers)
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        print(f"error: the environment cannot run {command[0]}: {reason}", file=sys.stderr)
        sys.exit(126 if isinstance(error, PermissionError) else 127)
