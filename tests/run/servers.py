"""Servers on this machine's loopback, and one that `run` starts."""

import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.common import ENVBUILD, eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port, address="127.0.0.1"):
    """Docker accepts a connection long before anything listens behind it."""
    try:
        with socket.create_connection((address, port), timeout=5) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return connection.recv(4) == b"HTTP"
    except OSError:
        return False


@contextmanager
def serving(project, port, *arguments):
    argv = [*ENVBUILD, "run", project.recipe, *map(str, arguments)]
    with subprocess.Popen(argv, cwd=project.folder, stdin=subprocess.DEVNULL) as process:
        try:
            assert any(eventually(lambda: process.poll() or answers(port)) for _ in range(3))
            assert process.poll() is None
            yield
        finally:
            process.terminate()


@contextmanager
def echoing_proxy():
    """It forwards nothing, and answers with the address that it was asked for."""

    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
