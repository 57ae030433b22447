"""HTTP under the user's settings, and which failures are worth another try."""

import os
import time
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from envbuild import __version__
from envbuild.store.settings import Transport, timeout

T = TypeVar("T")

ATTEMPTS = 5
LONGEST_WAIT = 60.0
_LONGEST_CONNECT = 10.0
# Seconds for which a connection is used again. A firewall may silently drop one that stays idle.
_CONNECTION_LIFETIME = 60
_TEMPORARY_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504})


def _certificate_check(url: str, transport: Transport) -> str | bool:
    """Return the CA bundle to check this server against, or whether to check it at all."""
    parts = urlsplit(url)
    host_and_port = parts.netloc.rpartition("@")[2]
    if parts.hostname in transport.trusted_hosts or host_and_port in transport.trusted_hosts:
        return False
    if transport.verify is True and not os.environ.get("REQUESTS_CA_BUNDLE"):
        return os.environ.get("SSL_CERT_FILE") or True
    return transport.verify


@lru_cache(maxsize=8)
def _connections(verify: str | bool, client_cert: str | None, period: float) -> HTTPAdapter:
    """Return the open connections for these TLS settings, in this period of time.

    A new connection reads the whole CA bundle, which costs ten times as much as an index's page.
    """
    return HTTPAdapter()


def get(url: str, transport: Transport, **headers: str) -> requests.Response:
    """Return a streamed response, which the caller must close. Raise for a status from 400 up.

    An underscore in a header's name stands for a hyphen.
    """
    all_headers = {"User-Agent": f"envbuild/{__version__}"}
    for name, value in headers.items():
        all_headers[name.replace("_", "-")] = value
    if transport.token:
        all_headers["Authorization"] = f"Bearer {transport.token}"
    verify, period = _certificate_check(url, transport), time.monotonic() // _CONNECTION_LIFETIME
    session = requests.Session()  # a new one, so that no cookie passes from request to request
    session.mount("https://", _connections(verify, transport.client_cert, period))
    response = session.get(
        url,
        headers=all_headers,
        stream=True,
        timeout=(min(_LONGEST_CONNECT, timeout()), timeout()),
        verify=verify,
        cert=transport.client_cert,
        proxies=dict(transport.proxies),
    )
    if not response.ok:
        response.close()
        response.raise_for_status()
    return response


def read_at_most(response: requests.Response, limit: int) -> bytes:
    """Return a streamed response's body, cut off after `limit` bytes."""
    body = b""
    for block in response.iter_content(limit):
        body += block
        if len(body) >= limit:
            break
    return body[:limit]


def status_of(error: requests.RequestException) -> int | None:
    """Return the HTTP status of a failure, or None if the server did not answer."""
    return None if error.response is None else error.response.status_code


def is_not_found(error: requests.RequestException) -> bool:
    """Return whether the server answered that it has no such file."""
    return status_of(error) in (404, 410)


def describe(error: requests.RequestException) -> str:
    """Describe a failure in a few words, without the address, which may hold a password."""
    if error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate is not trusted; name your CA bundle in REQUESTS_CA_BUNDLE"
    if isinstance(error, requests.exceptions.ProxyError):
        return "the proxy refused"
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "it stopped answering"
    return "the connection failed"


def _seconds_to_wait(error: requests.RequestException, failures: int) -> float | None:
    """Return how long to wait before the next try, or None if another try would not help."""
    backoff = 0.25 * 2.0**failures
    if error.response is None:
        return None if isinstance(error, requests.exceptions.SSLError | ValueError) else backoff
    if error.response.status_code not in _TEMPORARY_STATUSES:
        return None
    retry_after = error.response.headers.get("Retry-After", "")
    return min(float(retry_after), LONGEST_WAIT) if retry_after.isdecimal() else backoff


def retrying(
    attempt: Callable[[], T],
    progress: Callable[[], int] = lambda: 0,
    sleep: Callable[[float], object] = time.sleep,
) -> T:
    """Repeat `attempt` after temporary failures.

    A try that made progress resets the count of failures.
    """
    failures, furthest = 0, progress()
    while True:
        try:
            return attempt()
        except requests.RequestException as error:
            if progress() > furthest:
                failures, furthest = 0, progress()
            wait = _seconds_to_wait(error, failures)
            failures += 1
            if wait is None or failures == ATTEMPTS:
                raise
            sleep(wait)
