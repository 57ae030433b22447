"""The ports that a container publishes, and the proxies and certificates that it needs."""

import ipaddress
import os
import re
import shutil
import socket
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from envbuild.core.errors import InputError
from envbuild.engine.protocol import Port
from envbuild.store.settings import pip_variables

_PORT = re.compile(
    r"(?:(?P<address>\[.*\]|\d+\.[\d.]+):)?(?:(?P<outside>\d{1,5}):)?(?P<inside>\d{1,5})", re.ASCII
)
_LOOPBACK = "127.0.0.1"
# Above the ports that Linux hands to outgoing connections.
_FIRST_RELAY = 61000
_PROXY = re.compile(r"(https?|ftp|all|no)_proxy", re.IGNORECASE)
_CERTIFICATES = re.compile(r"\w*(_CA_BUNDLE|_CA_CERTS|SSL_CA(INFO|PATH)|SSL_CERT_(FILE|DIR)|_CERT)")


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


def require_direct(ports: Iterable[Port], reason: str) -> None:
    """On this machine's own network, a server is reached where it listens."""
    for port in ports:
        if port != Port(_LOOPBACK, port.inside, port.inside):
            cause = f"-p cannot move port {port.inside}, because {reason}"
            fix = f"Drop -p, and tell the server to listen on {port.address}, port {port.outside}."
            raise InputError(cause, fix)


def network_settings() -> dict[str, str]:
    """From the shell and from pip's files."""
    names = (name for name in os.environ if _PROXY.fullmatch(name) or _CERTIFICATES.fullmatch(name))
    return {name: os.environ[name] for name in names} | pip_variables()


def _is_loopback(address: str) -> bool:
    try:
        host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def loopback_setting(variables: Mapping[str, str]) -> str | None:
    """The name of a proxy or an index that only this machine's own network reaches."""
    for name, value in sorted(variables.items()):
        is_address = name.upper().endswith(("_PROXY", "INDEX_URL")) and name.upper() != "NO_PROXY"
        if is_address and any(map(_is_loopback, value.split())):
            return name
    return None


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
