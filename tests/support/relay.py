"""Stand between envbuild and this machine's Docker."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest


def socket_of(client):
    path = getattr(getattr(client.api, "_custom_adapter", None), "socket_path", None)
    return path or pytest.skip("Docker is not on a local socket")


@contextmanager
def relay(server, target):
    """Pass a socket's connections on to another, until the block ends."""
    sockets = [server]

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                sockets.extend(pair := (sockets[0].accept()[0], socket.socket(socket.AF_UNIX)))
                pair[1].connect(target)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    def cut():
        for one in sockets:
            with suppress(OSError), one:
                one.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield cut
    finally:
        cut()
