"""HTTP to one repository of a registry: TLS, logging in, and trying again."""

import base64
import ipaddress
import re
import ssl
import threading
from collections.abc import Callable, Container
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import docker.auth
import requests
from requests.adapters import HTTPAdapter

import envbuild
from envbuild.core.errors import EnvbuildError
from envbuild.core.events import warn
from envbuild.ship.publish.credentials import Login, docker_login, tls_context
from envbuild.ship.publish.destination import Reference
from envbuild.store.http import retrying
from envbuild.store.settings import timeout

Result = TypeVar("Result")

# A registry may hash or move gigabytes before it answers.
_READ_TIMEOUT_FACTOR = 5
# Seconds to wait for a connection when only reading, since the reader can do without the registry.
_READERS_CONNECT_TIMEOUT = 10.0
_RETRY_STATUSES = (408, 429, 500, 502, 503, 504)
# A parameter of a WWW-Authenticate header, such as realm="https://...".
_PARAMETER = re.compile(r'(\w+)=(?:"([^"]*)"|([^\s,]+))')


class TransientError(requests.RequestException):
    """This failure may pass, so the request is tried again. Its message holds no secret."""


class _TlsAdapter(HTTPAdapter):
    """This makes requests use a given SSL context."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__()
        self._context = context

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**pool, "ssl_context": self._context}


class Connection:
    """A connection sends requests to one repository, and logs in when the registry asks.

    Threads may share it. Setting `stop` ends their pauses between attempts.
    """

    def __init__(
        self, reference: Reference, session: requests.Session, *, pushes: bool = True
    ) -> None:
        self.reference = reference
        self.stop = threading.Event()
        self._session = session
        self._pushes = pushes
        session.mount("https://", _TlsAdapter(tls_context(reference.host)))
        session.headers["User-Agent"] = f"envbuild/{envbuild.__version__}"
        host = reference.host
        if host == docker.auth.INDEX_NAME:  # that name is an alias, and serves no API
            host = docker.auth.convert_to_hostname(docker.auth.INDEX_URL)
        self._api_root = f"{'http' if reference.plain else 'https'}://{host}/v2/"
        self._login: Login | None = None
        self._authorization: str | None = None
        self._secrets: set[str] = set()
        self._logging_in = threading.Lock()

    def check_reachable(self) -> None:
        """Check that the registry responds, and that it accepts the login if it wants one."""
        if _is_loopback(self._api_root):  # as in Docker, TLS is optional there
            try:
                self._session.get(self._api_root, timeout=timeout())
            except requests.RequestException as error:
                if not isinstance(_root_cause(error), ssl.SSLCertVerificationError):
                    self._api_root = self._api_root.replace("https://", "http://", 1)
        self.with_retries(lambda: self.request("GET", self._api_root, (200,)))

    def url(self, path: str) -> str:
        """Return the address of a path in the repository, such as `blobs/uploads/`."""
        return urljoin(self._api_root, f"./{self.reference.repository}/{path}")

    def with_retries(self, attempt: Callable[[], Result]) -> Result:
        """Call `attempt` again after each TransientError, with a warning and a pause."""
        failures: list[str] = []

        def try_once() -> Result:
            try:
                return attempt()
            except TransientError as failure:
                failures.append(f"{self.reference.host}: {failure}")
                raise

        def pause(seconds: float) -> None:
            if not self.stop.is_set():
                warn(f"{failures[-1]}; trying again in {seconds:g} s")
            if self.stop.wait(seconds):
                raise TransientError

        try:
            return retrying(try_once, sleep=pause)
        except TransientError:
            fix = "Check the address, or run again later."
            if self._pushes:
                fix += " Layers that arrived are not sent twice."
            raise EnvbuildError(failures[-1], fix) from None

    def request(
        self, method: str, url: str, expect: Container[int], **options: Any
    ) -> requests.Response:
        """Send a request, and raise an error unless its status is one of `expect`.

        If the registry wants a new login, log in and send the request a second time.
        """
        used = self._authorization
        response = self._send(method, url, used if self._is_registry(url) else None, **options)
        if response.status_code == 401 and self._is_registry(response.url):
            with self._logging_in:
                if self._authorization == used:  # or another thread has just logged in
                    self._authorization = self._log_in(response)
            response = self._send(method, url, self._authorization, **options)
        if response.status_code not in expect:
            raise self._refusal(response)
        return response

    def fetch(
        self, path: str, read: Callable[[requests.Response], Result], accept: str = "*/*"
    ) -> Result | None:
        """Get a path of the repository, and return what `read` makes of it, or None for a 404."""

        def attempt() -> Result | None:
            options = {"stream": True, "headers": {"Accept": accept}}
            with self.request("GET", self.url(path), (200, 404), **options) as response:
                try:
                    return read(response) if response.status_code == 200 else None
                except requests.RequestException as error:
                    raise self._failure(_root_cause(error)) from None

        return self.with_retries(attempt)

    def request_and_ignore(self, method: str, url: str) -> None:
        """Send a request whose response does not matter, and seek no new login for it."""
        self._send(method, url, self._authorization if self._is_registry(url) else None)

    def _is_registry(self, url: str) -> bool:
        """Return whether an address is the registry's own.

        Uploads may be handed on to a storage service, which must not see the login.
        """
        return _origin(url) == _origin(self._api_root)

    def _send(
        self, method: str, url: str, authorization: str | None, **options: Any
    ) -> requests.Response:
        """Send one request, and raise TransientError for a failure that may pass."""

        # Given as `auth`, which keeps requests from putting ~/.netrc's login in its place.
        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if authorization:
                request.headers["Authorization"] = authorization
            return request

        timeouts = (timeout(), _READ_TIMEOUT_FACTOR * timeout())
        if not self._pushes:
            timeouts = (min(_READERS_CONNECT_TIMEOUT, timeout()), timeout())
        try:
            response = self._session.request(method, url, auth=sign, timeout=timeouts, **options)
        except requests.RequestException as error:
            raise self._failure(_root_cause(error)) from None
        if response.status_code in _RETRY_STATUSES:
            raise TransientError(self._server_message(response), response=response)
        return response

    def _log_in(self, challenge: requests.Response) -> str:
        """Return the Authorization header that answers a 401 response."""
        scheme, _, rest = challenge.headers.get("WWW-Authenticate", "").partition(" ")
        # Read at each challenge, since a helper's passwords expire too.
        login = self._login = docker_login(self.reference.host)
        basic = None
        if login:
            encoded = base64.b64encode(f"{login.user}:{login.secret}".encode()).decode()
            self._secrets |= {login.secret, encoded}
            basic = f"Basic {encoded}"
        if scheme.lower() == "bearer":
            parameters = {}
            for key, quoted, unquoted in _PARAMETER.findall(rest):
                parameters[key.lower()] = quoted or unquoted
            token = self._fetch_token(parameters.get("realm", ""), parameters.get("service"), basic)
            return f"Bearer {token}"
        if scheme.lower() != "basic" or basic is None:
            raise self._refusal(challenge)
        return basic

    def _fetch_token(self, realm: str, service: str | None, basic: str | None) -> str:
        """Trade the login for a bearer token, at the token service whose address is `realm`."""
        host = self.reference.host
        registry_scheme = self._api_root.partition("//")[0]
        if not realm.startswith(("https://", registry_scheme)):
            cause = f"{host} wants the login sent to {realm!r}, which has no TLS"
            raise EnvbuildError(cause, "Ask its administrator to give the token service https.")
        rights = "pull,push" if self._pushes else "pull"
        query = {"service": service, "scope": f"repository:{self.reference.repository}:{rights}"}
        if self._login and self._login.user is None:
            grant = {"grant_type": "refresh_token", "refresh_token": self._login.secret}
            form = {**query, **grant, "client_id": "envbuild"}
            response = self._send("POST", realm, None, data=form, allow_redirects=False)
        else:
            response = self._send("GET", realm, basic, params=query)
        if response.status_code != 200:
            raise self._refusal(response, of_login=True)
        fields = _json_object(response)
        token = fields.get("token") or fields.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise EnvbuildError(f"the token service of {host} gave no token", "Run again later.")
        self._secrets.add(token)
        return token

    def _refusal(self, response: requests.Response, *, of_login: bool = False) -> EnvbuildError:
        """Return the error for a refused request. `of_login` means the token service refused."""
        host, message = self.reference.host, self._server_message(response)
        if response.status_code == 413:
            fix = "Raise the upload limit of the proxy in front of the registry."
            return EnvbuildError(f"{host} refused a layer for its size: {message}", fix)
        if response.status_code not in (401, 403) and not of_login:
            fix = f"Check that {host} is a container registry, and that the repository exists."
            wish = f"take {self.reference}" if self._pushes else f"give {self.reference.repository}"
            return EnvbuildError(f"{host} refused to {wish}: {message}", fix)
        if self._login is None:
            cause = f"{host} wants a login, and Docker's settings have none for it: {message}"
            return EnvbuildError(cause, f"Run `docker login {host}`.")
        user = self._login.user
        action = f"{'push to' if self._pushes else 'pull from'} {self.reference.repository}"
        fix = f"Run `docker login {host}` as a user who may {action}."
        has_token = (self._authorization or "").startswith("Bearer ")
        if not of_login and (has_token or response.status_code == 403):
            cause = f"{host} does not let {user or 'this login'} {action}: {message}"
            return EnvbuildError(cause, fix)
        who = f"the password of {user}" if user else "the identity token"
        return EnvbuildError(f"{host} did not accept {who}: {message}", fix)

    def _failure(self, error: BaseException) -> Exception:
        """Return the error for a request that got no response. Only TLS faults are final."""
        host = self.reference.host
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"the certificate of {host} is not trusted: {error.verify_message}"
            fix = f"Put its authority in ~/.docker/certs.d/{host}/ca.crt, or set SSL_CERT_FILE."
            return EnvbuildError(cause, fix)
        if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
            fix = f"On a network that you trust, write http://{self.reference}."
            return EnvbuildError(f"{host} does not speak TLS", fix)
        return TransientError(self._masked(getattr(error, "strerror", None) or str(error)))

    def _server_message(self, response: requests.Response) -> str:
        """Return the status, with the registry's first error message if it sent one."""
        errors = _json_object(response).get("errors")
        message = None
        if isinstance(errors, list) and errors and isinstance(errors[0], dict):
            message = errors[0].get("message")
        return self._masked(f"HTTP {response.status_code}, {message or response.reason}")

    def _masked(self, text: str) -> str:
        """Return a server's text as one short line, without any secret that it quotes back."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return "".join(letter if letter.isprintable() else " " for letter in text[:300])


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return parts.scheme, parts.netloc.lower().removesuffix(usual_port)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _root_cause(error: BaseException) -> BaseException:
    """Return the innermost error: requests wraps urllib3's, which wraps the socket's."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _json_object(response: requests.Response) -> dict[str, Any]:
    """Return the body as a JSON object, or an empty one if it is anything else."""
    try:
        value = response.json()
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
