"""A file server on loopback that misbehaves on request."""

import threading
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Redirect(str):
    """The address that a path leads to."""


class Mirror(ThreadingHTTPServer):
    """Each request takes the next of `faults`: drop, stall, wrong, ignore-range, or a status.

    A number among `files` is the status with which that path is always answered.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.requests = {}, [], []
        self.sends_etags = True
        self.bytes_sent = 0
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        mirror = self.server
        mirror.requests.append((self.path, dict(self.headers)))
        fault = mirror.faults.pop(0) if mirror.faults else None
        path = unquote(urlsplit(self.path).path)
        content = mirror.files.get(path)
        if isinstance(content, Redirect):
            return self.answer(302, b"", {"Location": content})
        fault = content if isinstance(content, int) else fault
        if isinstance(fault, int) or content is None:
            return self.answer(fault if isinstance(fault, int) else 404, b"", {"Retry-After": "0"})
        if fault == "wrong":
            content = bytes(len(content))
        status, headers = 200, {"Content-Type": "text/html"} if path.endswith("/") else {}
        headers["Accept-Ranges"] = "bytes"
        if mirror.sends_etags:
            headers["ETag"] = f'"{zlib.crc32(content)}"'
        asked = self.headers.get("Range", "")
        unchanged = self.headers.get("If-Range") in (None, headers.get("ETag"))
        if asked and unchanged and fault != "ignore-range":
            first, _, last = asked.removeprefix("bytes=").partition("-")
            start, end = int(first), int(last or len(content) - 1)
            if start >= len(content):
                return self.answer(416, b"", {})
            headers["Content-Range"] = f"bytes {start}-{end}/{len(content)}"
            status, content = 206, content[start : end + 1]
        self.answer(status, content, headers, whole=fault not in ("drop", "stall"))
        if fault == "stall":
            mirror.closing.wait(60)
        return None

    def answer(self, status, content, headers, whole=True):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                body = content if whole else content[: len(content) // 2]
                self.server.bytes_sent += len(body)
                self.wfile.write(body)


@contextmanager
def running_mirror():
    with Mirror() as mirror:
        threading.Thread(target=mirror.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield mirror
        finally:
            mirror.closing.set()
            mirror.shutdown()
