"""What stands around a real registry: a token service, and a front that fails on cue."""

import base64
import datetime
import http.client
import ipaddress
import json
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.registry import PASSWORD, encoded

REFRESH_TOKEN = "refresh-token-5521"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.respond(self)

    do_HEAD = do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(respond):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@dataclass
class Front:
    """Passes requests on to a registry, once the faults queued for their method are used up."""

    registry: str
    faults: dict = field(default_factory=dict)
    # Changes the headers of the registry's answers.
    rewrite: object = dict
    # Logs in by itself, as a storage service with signed addresses does.
    trusting: bool = False
    requests: list = field(default_factory=list)

    def __call__(self, request):
        self.requests.append((request.command, request.headers.get("Authorization")))
        if self.faults.get(request.command):
            self.faults[request.command].pop()(request)
        else:
            request.answer(*self.forward(request))

    def forward(self, request):
        connection = http.client.HTTPConnection(self.registry)
        headers = {"Authorization": f"Basic {encoded(PASSWORD)}"} if self.trusting else {}
        connection.request(
            request.command, request.path, request.body(), {**request.headers, **headers}
        )
        reply = connection.getresponse()
        return reply.status, reply.read(), self.rewrite(reply.headers)


def refuse(status, message="", **headers):
    def fault(request):
        request.body()
        text = message.format(authorization=request.headers.get("Authorization"))
        body = json.dumps({"errors": [{"message": text}]}).encode()
        request.answer(status, body, {name.replace("_", "-"): v for name, v in headers.items()})

    return fault


def drop(request):
    request.rfile.read(int(request.headers.get("Content-Length", 0)) // 2)
    request.close_connection = True


def self_signed(folder):
    """A key, and its certificate for 127.0.0.1; both also in the folder, as PEM."""
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(address, critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "test.key").write_bytes(private)
    (folder / "test.crt").write_bytes(certificate.public_bytes(pem))
    return key, certificate


def _segment(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=")


class TokenService:
    """Signs the tokens that docker-registry checks, for the password or the refresh token."""

    def __init__(self, folder):
        self.key, self.certificate = self_signed(folder)
        self.bundle = folder / "test.crt"
        self.issued = []
        # As hosted registries do, it may give anyone a token, and grant less than was asked.
        self.anonymous = False
        self.granted = {"pull", "push"}

    def auth(self, realm):
        names = {"service": "registry", "issuer": "test", "rootcertbundle": str(self.bundle)}
        return {"token": {"realm": realm, **names}}

    def __call__(self, request):
        fields = parse_qs(request.body().decode() or urlsplit(request.path).query)
        by_password = request.headers.get("Authorization") == f"Basic {encoded(PASSWORD)}"
        known = by_password or fields.get("refresh_token") == [REFRESH_TOKEN]
        if not (known or self.anonymous):
            request.answer(401)
            return
        granted = self.granted if known else {"pull"}
        scopes = (scope.split(":") for scope in fields.get("scope", ()))
        claims = {
            "iss": "test",
            "aud": fields["service"][0],
            "exp": int(time.time()) + 600,
            "jti": uuid.uuid4().hex,
            "access": [
                {"type": kind, "name": name, "actions": sorted(granted & set(actions.split(",")))}
                for kind, name, actions in scopes
            ],
        }
        chain = base64.b64encode(self.certificate.public_bytes(serialization.Encoding.DER))
        header = {"typ": "JWT", "alg": "RS256", "x5c": [chain.decode()]}
        signed = b".".join(_segment(json.dumps(part).encode()) for part in (header, claims))
        signature = self.key.sign(signed, padding.PKCS1v15(), hashes.SHA256())
        token = (signed + b"." + _segment(signature)).decode()
        self.issued.append(token)
        request.answer(
            200, json.dumps({"token" if by_password else "access_token": token}).encode()
        )
