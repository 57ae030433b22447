"""The ports that a container publishes, and the proxies and certificates that it needs."""

import ipaddress
import os
import re
import shutil
import socket
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from envbuild.core.errors import InputError
from envbuild.core.events import warn
from envbuild.core.secrets import escape_login, redact_index
from envbuild.engine.protocol import Port
from envbuild.engine.proxies import proxy_without_login
from envbuild.store.settings import pip_variables

_PORT = re.compile(
    r"(?:(?P<address>\[.*\]|\d+\.[\d.]+):)?(?:(?P<outside>\d{1,5}):)?(?P<inside>\d{1,5})", re.ASCII
)
_LOOPBACK = "127.0.0.1"
# Above the ports that Linux hands to outgoing connections.
_FIRST_RELAY = 61000
_PROXY = re.compile(r"(https?|ftp|all|no)_proxy", re.IGNORECASE)
# Only the certificates of authorities are passed on unasked. A client's own holds its key.
_AUTHORITIES = re.compile(
    r"\w*(_CA_BUNDLE|_CA_CERTS|SSL_CA(INFO|PATH))|SSL_CERT_(FILE|DIR)|PIP_CERT"
)
_CERTIFICATES = re.compile(rf"{_AUTHORITIES.pattern}|\w*_CERT")
_PIP_ADDRESSES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_PROXY")
_USUAL_PORTS = {"http": 80, "https": 443}


def _parse(argument: str) -> Port:
    fix = "Write -p 8888, -p 9000:8888 for another port here, or -p 0.0.0.0:8888 for all comers."
    wrong = InputError(f"-p {argument} is not [ADDRESS:][HOST_PORT:]PORT", fix)
    if not (found := _PORT.fullmatch(argument.removeprefix("localhost:"))):
        raise wrong
    try:
        address = ipaddress.ip_address((found["address"] or _LOOPBACK).strip("[]"))
    except ValueError:
        raise wrong from None
    port = Port(str(address), int(found["outside"] or found["inside"]), int(found["inside"]))
    if not all(0 < number < 1 << 16 for number in (port.outside, port.inside)):
        raise InputError(f"-p {argument}: a port is a number from 1 to 65535", fix)
    return port


def _require_free(port: Port) -> None:
    family = socket.AF_INET6 if ":" in port.address else socket.AF_INET
    try:
        socket.create_server((port.address, port.outside), family=family).close()
    except PermissionError:
        pass  # Docker's daemon may open a port below 1024
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        cause = f"port {port.outside} of {port.address} cannot be opened: {reason}"
        other = f"-p {port.outside % 65535 + 1}:{port.inside}"
        raise InputError(cause, f"Stop what uses it, or take another, as in {other}.") from None


def asked_ports(arguments: Iterable[str]) -> list[Port]:
    ports = list(dict.fromkeys(map(_parse, arguments)))
    for port in ports:
        if [(one.address, one.outside) for one in ports].count((port.address, port.outside)) > 1:
            raise InputError(f"-p names port {port.outside} twice", "Give each server its own.")
        _require_free(port)
    return ports


def through_relays(ports: Sequence[Port]) -> tuple[list[Port], dict[int, int]]:
    """What Docker publishes, and for each of those ports the one that its relay leads to."""
    taken = {port.inside for port in ports}
    relays = dict(zip((n for n in count(_FIRST_RELAY) if n not in taken), ports, strict=False))
    published = [Port(port.address, port.outside, relay) for relay, port in relays.items()]
    return published, {relay: port.inside for relay, port in relays.items()}


def require_direct(ports: Iterable[Port]) -> None:
    """Refuse to move a port. With no container, a server is reached where it listens."""
    for port in ports:
        if port != Port(_LOOPBACK, port.inside, port.inside):
            cause = f"-p cannot move port {port.inside}, because there is no container"
            fix = f"Drop -p, and tell the server to listen on {port.address}, port {port.outside}."
            raise InputError(cause, fix)


def _is_address(name: str) -> bool:
    return name in _PIP_ADDRESSES or bool(_PROXY.fullmatch(name) and name.lower() != "no_proxy")


def _without_secrets(address: str) -> str:
    """Keep the host, since without its index pip would take a public package of the same name."""
    address = proxy_without_login(address)
    return redact_index(address) if "://" in address else address


def network_settings(given: Collection[str], *, in_container: bool) -> dict[str, str]:
    """Return the proxies, indexes and certificates that are not `given`, without their logins.

    A pip in a container cannot read the user's pip.conf, so it gets those settings as variables.
    """
    found = {**os.environ, **(pip_variables() if in_container else {})}
    settings, stripped = {}, []
    for name, value in sorted(found.items()):
        if name in given:
            continue
        if _is_address(name):
            settings[name] = " ".join(map(_without_secrets, value.split()))
            if settings[name].split() != value.split():
                stripped.append(name)
        elif _PROXY.fullmatch(name) or _AUTHORITIES.fullmatch(name) or name == "PIP_TRUSTED_HOST":
            settings[name] = value
        elif name == "PIP_CLIENT_CERT":
            settings[name] = ""
            stripped.append(name)
    if stripped:
        warn(f"passed on without their logins unless you name them with -e: {', '.join(stripped)}")
    return settings


def _loopback_server(address: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(escape_login(address if "://" in address else f"http://{address}"))
        host = _LOOPBACK if parts.hostname == "localhost" else parts.hostname or ""
        if ipaddress.ip_address(host).is_loopback:
            return host, parts.port or _USUAL_PORTS.get(parts.scheme, 1080)
    except ValueError:
        pass
    return None


def loopback_servers(variables: Mapping[str, str]) -> list[tuple[str, int]]:
    """Return the host and port of each proxy or index that listens on this machine's loopback."""
    addresses = " ".join(value for name, value in variables.items() if _is_address(name))
    return sorted(set(filter(None, map(_loopback_server, addresses.split()))))


def place_certificates(
    variables: Mapping[str, str], scratch: Path
) -> tuple[dict[str, str], dict[Path, str]]:
    """The variables with each certificate's path in a container, and what must be mounted."""
    moved, places, mounts = dict(variables), dict[Path, str](), {}
    for name, value in variables.items():
        if not (_CERTIFICATES.fullmatch(name) and os.path.exists(value)):
            continue
        if (path := Path(value).resolve()) not in places:
            places[path] = f"/envbuild/certificates/{len(places)}"
            source = _without_links(path, scratch / str(len(places))) if path.is_dir() else path
            mounts[source] = places[path]
        moved[name] = places[path]
    return moved, mounts


def _without_links(folder: Path, copy: Path) -> Path:
    """A system's folder of certificates is mostly links to other folders."""
    copy.mkdir()
    for file in folder.iterdir():
        if os.path.isfile(file) and os.access(file, os.R_OK):
            shutil.copyfile(file, copy / file.name)
    return copy
