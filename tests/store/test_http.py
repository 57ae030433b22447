"""Requests share connections, but not their TLS settings or their cookies."""

import ssl
import threading
from types import SimpleNamespace

import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from envbuild.store import http
from envbuild.store.settings import Transport
from tests.support.mirror import Handler, Mirror
from tests.support.proxy import PEM, certificate


class KeepAlive(Handler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append((self.client_address, dict(self.headers)))
        self.answer(200, b"page", {"Set-Cookie": "visitor=1"})


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve HTTPS on loopback, and note the connection on which each request came."""
    monkeypatch.setenv("no_proxy", "localhost")
    monkeypatch.setattr(http, "time", SimpleNamespace(monotonic=lambda: 0))
    key = ec.generate_private_key(ec.SECP256R1())
    private = key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
    (tmp_path / "chain.pem").write_bytes(private + certificate(key, "host", names))
    (tmp_path / "ca.pem").write_bytes(certificate(key, "test", x509.BasicConstraints(True, None)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "chain.pem")
    with Mirror() as server:
        server.RequestHandlerClass = KeepAlive
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"https://localhost:{server.server_port}"
        server.transport = Transport(verify=str(tmp_path / "ca.pem"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        http._connections.cache_clear()
        server.shutdown()


def read(server, transport=None):
    with http.get(server.url, transport or server.transport) as response:
        assert response.content == b"page"
    return server.requests[-1]


def test_a_connection_is_used_again_but_a_cookie_is_not(server):
    (first, _), (second, headers) = read(server), read(server)
    assert first == second
    assert "Cookie" not in headers


def test_an_old_connection_is_not_used_again(server):
    first, _ = read(server)
    http.time.monotonic = lambda: 600
    second, _ = read(server)
    assert first != second


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_an_open_connection_does_not_spare_a_request_its_certificate_check(server):
    read(server)
    read(server, Transport(trusted_hosts=("localhost",)))
    with pytest.raises(requests.exceptions.SSLError):
        read(server, Transport())
