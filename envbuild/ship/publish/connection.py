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
_SLOW_ANSWER = 5
_BUSY = (408, 429, 500, 502, 503, 504)
_PARAMETER = re.compile(r'(\w+)=(?:"([^"]*)"|([^\s,]+))')


class TransientError(requests.RequestException):
    """A failure that may pass, in words that hold no secret."""


class _Adapter(HTTPAdapter):
    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__()
        self._context = context

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**pool, "ssl_context": self._context}


class Connection:
    """Threads may share it. Setting `stop` ends their pauses."""

    def __init__(self, reference: Reference, session: requests.Session) -> None:
        self.reference = reference
        self.stop = threading.Event()
        self._session = session
        session.mount("https://", _Adapter(tls_context(reference.host)))
        session.headers["User-Agent"] = f"envbuild/{envbuild.__version__}"
        host = reference.host
        if host == docker.auth.INDEX_NAME:  # that name is an alias, and serves no API
            host = docker.auth.convert_to_hostname(docker.auth.INDEX_URL)
        self._root = f"{'http' if reference.plain else 'https'}://{host}/v2/"
        self._login: Login | None = None
        self._authorization: str | None = None
        self._secrets: set[str] = set()
        self._logging_in = threading.Lock()

    def greet(self) -> None:
        """Find out that the registry answers, and takes the login if it wants one."""
        if _is_loopback(self._root):  # as in Docker, TLS is optional there
            try:
                self._session.get(self._root, timeout=timeout())
            except requests.RequestException as error:
                if not isinstance(_root_cause(error), ssl.SSLCertVerificationError):
                    self._root = self._root.replace("https://", "http://", 1)
        self.with_retries(lambda: self.ask("GET", self._root, (200,)))

    def url(self, path: str) -> str:
        return urljoin(self._root, f"./{self.reference.repository}/{path}")

    def with_retries(self, attempt: Callable[[], Result]) -> Result:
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
            fix = "Check the address, or run again later. Layers that arrived are not sent twice."
            raise EnvbuildError(failures[-1], fix) from None

    def ask(
        self, method: str, url: str, expect: Container[int], **options: Any
    ) -> requests.Response:
        """One request, sent a second time if the registry wants a new login."""
        used = self._authorization
        answer = self._send(method, url, used if self._is_own(url) else None, **options)
        if answer.status_code == 401 and self._is_own(answer.url):
            with self._logging_in:
                if self._authorization == used:
                    self._authorization = self._log_in(answer)
            answer = self._send(method, url, self._authorization, **options)
        if answer.status_code not in expect:
            raise self._refusal(answer)
        return answer

    def tell(self, method: str, url: str) -> None:
        """One request whose answer does not matter, so no new login is sought for it."""
        self._send(method, url, self._authorization if self._is_own(url) else None)

    def _is_own(self, url: str) -> bool:
        """Uploads may be handed on to a storage service, which must not see the login."""
        return _origin(url) == _origin(self._root)

    def _send(
        self, method: str, url: str, authorization: str | None, **options: Any
    ) -> requests.Response:
        # Given as `auth`, which keeps requests from putting ~/.netrc's login in its place.
        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if authorization:
                request.headers["Authorization"] = authorization
            return request

        silence = (timeout(), _SLOW_ANSWER * timeout())
        try:
            answer = self._session.request(method, url, auth=sign, timeout=silence, **options)
        except requests.RequestException as error:
            raise self._failure(_root_cause(error)) from None
        if answer.status_code in _BUSY:
            raise TransientError(self._said(answer), response=answer)
        return answer

    def _log_in(self, challenge: requests.Response) -> str:
        scheme, _, rest = challenge.headers.get("WWW-Authenticate", "").partition(" ")
        # Read at each challenge, since a helper's passwords expire too.
        login = self._login = docker_login(self.reference.host)
        basic = None
        if login:
            encoded = base64.b64encode(f"{login.user}:{login.secret}".encode()).decode()
            self._secrets |= {login.secret, encoded}
            basic = f"Basic {encoded}"
        if scheme.lower() == "bearer":
            given = {key.lower(): quoted or bare for key, quoted, bare in _PARAMETER.findall(rest)}
            return f"Bearer {self._token(given.get('realm', ''), given.get('service'), basic)}"
        if scheme.lower() != "basic" or basic is None:
            raise self._refusal(challenge)
        return basic

    def _token(self, realm: str, service: str | None, basic: str | None) -> str:
        host = self.reference.host
        if not realm.startswith(("https://", self._root.partition("//")[0])):
            cause = f"{host} wants the login sent to {realm!r}, which has no TLS"
            raise EnvbuildError(cause, "Ask its administrator to give the token service https.")
        query = {"service": service, "scope": f"repository:{self.reference.repository}:pull,push"}
        if self._login and self._login.user is None:
            grant = {"grant_type": "refresh_token", "refresh_token": self._login.secret}
            form = {**query, **grant, "client_id": "envbuild"}
            answer = self._send("POST", realm, None, data=form, allow_redirects=False)
        else:
            answer = self._send("GET", realm, basic, params=query)
        if answer.status_code != 200:
            raise self._refusal(answer, of_login=True)
        fields = _json_object(answer)
        token = fields.get("token") or fields.get("access_token")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise EnvbuildError(f"the token service of {host} gave no token", "Run again later.")
        self._secrets.add(token)
        return token

    def _refusal(self, answer: requests.Response, *, of_login: bool = False) -> EnvbuildError:
        host, said = self.reference.host, self._said(answer)
        if answer.status_code == 413:
            fix = "Raise the upload limit of the proxy in front of the registry."
            return EnvbuildError(f"{host} refused a layer for its size: {said}", fix)
        if answer.status_code not in (401, 403) and not of_login:
            fix = f"Check that {host} is a container registry, and that the repository exists."
            return EnvbuildError(f"{host} refused to take {self.reference}: {said}", fix)
        if self._login is None:
            cause = f"{host} wants a login, and Docker's settings have none for it: {said}"
            return EnvbuildError(cause, f"Run `docker login {host}`.")
        user, repository = self._login.user, self.reference.repository
        fix = f"Run `docker login {host}` as a user who may push to {repository}."
        has_token = (self._authorization or "").startswith("Bearer ")
        if not of_login and (has_token or answer.status_code == 403):
            cause = f"{host} does not let {user or 'this login'} push to {repository}: {said}"
            return EnvbuildError(cause, fix)
        who = f"the password of {user}" if user else "the identity token"
        return EnvbuildError(f"{host} did not accept {who}: {said}", fix)

    def _failure(self, error: BaseException) -> Exception:
        host = self.reference.host
        if isinstance(error, ssl.SSLCertVerificationError):
            cause = f"the certificate of {host} is not trusted: {error.verify_message}"
            fix = f"Put its authority in ~/.docker/certs.d/{host}/ca.crt, or set SSL_CERT_FILE."
            return EnvbuildError(cause, fix)
        if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
            fix = f"On a network that you trust, write http://{self.reference}."
            return EnvbuildError(f"{host} does not speak TLS", fix)
        return TransientError(self._masked(getattr(error, "strerror", None) or str(error)))

    def _said(self, answer: requests.Response) -> str:
        errors = _json_object(answer).get("errors")
        first = errors[0] if isinstance(errors, list) and errors else None
        message = first.get("message") if isinstance(first, dict) else None
        return self._masked(f"HTTP {answer.status_code}, {message or answer.reason}")

    def _masked(self, text: str) -> str:
        """A server's words as one short line, less any secret that it quotes back."""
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
    """requests wraps urllib3's error, which wraps the socket's."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _json_object(answer: requests.Response) -> dict[str, Any]:
    try:
        value = answer.json()
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
