"""Connect a command to the network: publish its ports, and pass on proxies and certificates."""

import ipaddress
import os
import re
import shutil
import socket
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from envbuild.core.errors import InputError
from envbuild.core.events import warn
from envbuild.core.secrets import escape_login, redact_index
from envbuild.engine.protocol import Port
from envbuild.engine.proxies import proxy_without_login
from envbuild.run.inside.start import serve, socket_name
from envbuild.store.settings import pip_variables

# The value of -p: [ADDRESS:][HOST_PORT:]PORT.
_PORT = re.compile(
    r"(?:(?P<address>\[.*\]|\d+\.[\d.]+):)?(?:(?P<outside>\d{1,5}):)?(?P<inside>\d{1,5})", re.ASCII
)
_LOOPBACK = "127.0.0.1"
# Above the ports that Linux hands to outgoing connections.
_FIRST_RELAY = 61000
_HIGHEST_PORT = 65535

# The names of variables.
_PROXY = re.compile(r"(https?|ftp|all|no)_proxy", re.IGNORECASE)
# Only the certificates of authorities are passed on unasked. A client's own holds its key.
_AUTHORITIES = re.compile(
    r"\w*(_CA_BUNDLE|_CA_CERTS|SSL_CA(INFO|PATH))|SSL_CERT_(FILE|DIR)|PIP_CERT"
)
_CERTIFICATES = re.compile(rf"{_AUTHORITIES.pattern}|\w*_CERT")
_PIP_ADDRESSES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_PROXY")
_USUAL_PORTS = {"http": 80, "https": 443}
_SOCKS_PORT = 1080


# Ports


def asked_ports(arguments: Iterable[str]) -> list[Port]:
    """Read the values of -p, and refuse a port of this machine that is named twice or is taken."""
    ports = list(dict.fromkeys(_parse_port(argument) for argument in arguments))
    uses = Counter((port.address, port.outside) for port in ports)
    for port in ports:
        if uses[port.address, port.outside] > 1:
            raise InputError(f"-p names port {port.outside} twice", "Give each server its own.")
        _require_free(port)
    return ports


def _parse_port(argument: str) -> Port:
    fix = "Write -p 8888, -p 9000:8888 for another port here, or -p 0.0.0.0:8888 for all comers."
    malformed = InputError(f"-p {argument} is not [ADDRESS:][HOST_PORT:]PORT", fix)
    parts = _PORT.fullmatch(argument.removeprefix("localhost:"))
    if not parts:
        raise malformed
    try:
        address = ipaddress.ip_address((parts["address"] or _LOOPBACK).strip("[]"))
    except ValueError:
        raise malformed from None
    port = Port(str(address), int(parts["outside"] or parts["inside"]), int(parts["inside"]))
    if not all(1 <= number <= _HIGHEST_PORT for number in (port.outside, port.inside)):
        raise InputError(f"-p {argument}: a port is a number from 1 to {_HIGHEST_PORT}", fix)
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
        example = f"-p {port.outside % _HIGHEST_PORT + 1}:{port.inside}"
        raise InputError(cause, f"Stop what uses it, or take another, as in {example}.") from None


def through_relays(ports: Sequence[Port]) -> tuple[list[Port], dict[int, int]]:
    """Return the ports for Docker to publish, and for each the command's port that it leads to.

    Docker cannot publish the container's loopback, where most servers listen. So it publishes a
    spare port, and inside/start.py relays from there.
    """
    taken = {port.inside for port in ports}
    spare_ports = (number for number in count(_FIRST_RELAY) if number not in taken)
    published, relays = [], {}
    for port, spare in zip(ports, spare_ports, strict=False):
        published.append(Port(port.address, port.outside, spare))
        relays[spare] = port.inside
    return published, relays


def require_direct(ports: Iterable[Port]) -> None:
    """Refuse to move a port. With no container, a server is reached where it listens."""
    for port in ports:
        if port != Port(_LOOPBACK, port.inside, port.inside):
            cause = f"-p cannot move port {port.inside}, because there is no container"
            fix = f"Drop -p, and tell the server to listen on {port.address}, port {port.outside}."
            raise InputError(cause, fix)


# Proxies and indexes


def network_settings(given: Collection[str], *, in_container: bool) -> dict[str, str]:
    """Return the proxies, indexes and certificates that are not `given`, without their logins.

    A pip in a container cannot read the user's pip.conf, so it gets those settings as variables.
    """
    variables = dict(os.environ)
    if in_container:
        variables.update(pip_variables())
    settings, stripped = {}, []
    for name, value in sorted(variables.items()):
        if name in given:
            continue
        if _holds_addresses(name):
            settings[name] = " ".join(_without_secrets(address) for address in value.split())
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


def _holds_addresses(name: str) -> bool:
    """Return whether a variable of this name holds the addresses of proxies or indexes."""
    return name in _PIP_ADDRESSES or bool(_PROXY.fullmatch(name) and name.lower() != "no_proxy")


def _without_secrets(address: str) -> str:
    """Remove an address's login and tokens.

    The host stays, since without its index pip would take a public package of the same name.
    """
    address = proxy_without_login(address)
    return redact_index(address) if "://" in address else address


def loopback_servers(variables: Mapping[str, str]) -> list[tuple[str, int]]:
    """Return the host and port of each proxy or index that listens on this machine's loopback."""
    servers = set()
    for name, value in variables.items():
        if not _holds_addresses(name):
            continue
        for address in value.split():
            server = _loopback_server(address)
            if server:
                servers.add(server)
    return sorted(servers)


def _loopback_server(address: str) -> tuple[str, int] | None:
    url = address if "://" in address else f"http://{address}"
    try:
        parts = urlsplit(escape_login(url))
        host = _LOOPBACK if parts.hostname == "localhost" else parts.hostname
        if host and ipaddress.ip_address(host).is_loopback:
            return host, parts.port or _USUAL_PORTS.get(parts.scheme, _SOCKS_PORT)
    except ValueError:  # the host is a name, or the address is malformed
        pass
    return None


@contextmanager
def relaying(servers: Iterable[tuple[str, int]], folder: Path) -> Iterator[None]:
    """Let a container reach these servers on this machine's loopback, until the block ends.

    Each gets a Unix socket in `folder`, which the container mounts.
    """
    with ExitStack() as stack:
        # A socket's path may have only 107 bytes, and the folder's own may be longer.
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        for host, port in servers:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(f"/proc/self/fd/{descriptor}/{socket_name(host, port)}")
            listener.listen()
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            connect = partial(socket.create_connection, (host, port))
            threading.Thread(target=serve, args=(listener, connect), daemon=True).start()
        yield


# Certificates


def place_certificates(
    variables: Mapping[str, str], scratch: Path
) -> tuple[dict[str, str], dict[Path, str]]:
    """Return the variables with each certificate's path in a container, and what to mount there."""
    rewritten = dict(variables)
    paths_inside: dict[Path, str] = {}
    mounts = {}
    for name, value in variables.items():
        if not (_CERTIFICATES.fullmatch(name) and os.path.exists(value)):
            continue
        path = Path(value).resolve()
        if path not in paths_inside:
            paths_inside[path] = f"/envbuild/certificates/{len(paths_inside)}"
            source = path
            if path.is_dir():
                source = _copy_following_links(path, scratch / str(len(paths_inside)))
            mounts[source] = paths_inside[path]
        rewritten[name] = paths_inside[path]
    return rewritten, mounts


def _copy_following_links(folder: Path, copy: Path) -> Path:
    """Copy a folder's files. A system's folder of certificates is mostly links to other folders."""
    copy.mkdir()
    for file in folder.iterdir():
        if os.path.isfile(file) and os.access(file, os.R_OK):
            shutil.copyfile(file, copy / file.name)
    return copy
