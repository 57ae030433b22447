"""A proxy on loopback that answers for every HTTPS host itself, so that no request leaves."""

import datetime
import os
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.mirror import Handler

PEM = serialization.Encoding.PEM


def certificate(key, subject, extension):
    issuer, name = (x509.Name.from_rfc4514_string(f"CN={one}") for one in ("test", subject))
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(issuer, name, key.public_key(), 1, now - day, now + day)
    return builder.add_extension(extension, False).sign(key, hashes.SHA256()).public_bytes(PEM)


@contextmanager
def standing_in_for_https(mirror, folder, monkeypatch):
    key = ec.generate_private_key(ec.SECP256R1())
    private = key.private_bytes(
        PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    authority = folder / "authority.pem"
    authority.write_bytes(certificate(key, "test", x509.BasicConstraints(True, None)))

    class Tunnel(Handler):
        def do_CONNECT(self):
            names = x509.SubjectAlternativeName([x509.DNSName(self.path.partition(":")[0])])
            chain = folder / f"{threading.get_ident()}.pem"
            chain.write_bytes(private + certificate(key, "host", names))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(chain)
            self.send_response(200)
            self.end_headers()
            with suppress(OSError), context.wrap_socket(self.connection, server_side=True) as tls:
                Handler(tls, self.client_address, mirror)

    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as proxy:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("https_proxy", "PIP_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
        for name in ("PIP_CERT", "REQUESTS_CA_BUNDLE"):
            monkeypatch.setenv(name, str(authority))
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield
        finally:
            proxy.shutdown()
