"""Where packages come from, read from the user's pip, conda and apt settings.

The libraries that know the default addresses are slow to import, so each is imported at its use.
"""

import configparser
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from platformdirs.unix import Unix

from envbuild.core.errors import InputError, Location
from envbuild.core.secrets import escape_login, remember_mirror

APT_FOLDER = Path("/etc/apt")
DEBIAN_TIME = "%Y%m%dT%H%M%SZ"
DEBIAN_MIRROR_FIX = "Set ENVBUILD_DEBIAN_MIRROR to a Debian mirror: the folder that holds `pool`."
_APT_PROXY = re.compile(r'Acquire::(https?)::Proxy\s+"(\w+://[^"]+)"', re.IGNORECASE)
_LONGEST_TIMEOUT = 24 * 3600.0


def timeout(default: float = 60.0) -> float:
    """Return the seconds of silence after which a server counts as stalled."""
    try:
        return min(max(0.1, float(os.environ.get("ENVBUILD_TIMEOUT", ""))), _LONGEST_TIMEOUT)
    except ValueError:
        return default


@dataclass(frozen=True)
class Transport:
    """What one tool's settings add to the environment's proxy and CA variables."""

    # A CA bundle's path, or whether to verify at all.
    verify: str | bool = True
    client_cert: str | None = None
    proxies: Mapping[str, str] = field(default_factory=dict)
    trusted_hosts: tuple[str, ...] = ()
    # A bearer token. requests drops it when a redirect leads to another server.
    token: str | None = field(default=None, repr=False)

    def variables(self) -> dict[str, str]:
        """Return these settings as variables, for programs that read only their environment."""
        variables = {}
        for scheme, proxy in self.proxies.items():
            variables[f"{scheme}_proxy"] = variables[f"{scheme.upper()}_PROXY"] = proxy
        own_bundle = self.verify if isinstance(self.verify, str) else None
        bundle = own_bundle or os.environ.get("REQUESTS_CA_BUNDLE")
        if bundle:
            variables["SSL_CERT_FILE"] = bundle
        if self.client_cert:
            variables["SSL_CLIENT_CERT"] = self.client_cert
        return variables


@dataclass(frozen=True)
class Mirrors:
    """This holds base addresses without a final slash, the preferred one first."""

    urls: tuple[str, ...]
    transport: Transport = field(default_factory=Transport)


def _bases(*urls: str) -> tuple[str, ...]:
    """Return addresses as `Mirrors` holds them, and note them for the masking of secrets."""
    for url in urls:
        remember_mirror(url)
    return tuple(dict.fromkeys(escape_login(url).rstrip("/") for url in urls))


def _pip_config_files() -> list[Path]:
    """Return the files that pip reads, the weakest first."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    site_folders = Unix(multipath=True).site_config_dir.split(os.pathsep)
    files = [Path(folder, "pip/pip.conf") for folder in site_folders]
    files.append(Path("/etc/pip.conf"))
    if not (chosen and os.path.exists(chosen)):
        files += [Path.home() / ".pip/pip.conf", Unix("pip").user_config_path / "pip.conf"]
    files.append(Path(sys.prefix, "pip.conf"))
    if chosen:
        files.append(Path(chosen))
    return files


def _pip_options() -> dict[str, str]:
    """Return the options that `pip install` would take from its files and variables."""
    parser = configparser.RawConfigParser()
    for file in _pip_config_files():
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            # The parser's own text quotes the line, which may hold a password.
            where = Location(str(file), getattr(error, "lineno", None))
            raise InputError("pip's settings cannot be read", "Correct the file.", where) from None
    options: dict[str, str] = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            options |= {name.replace("_", "-"): value for name, value in parser.items(section)}
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            options[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    return options


def pip_variables() -> dict[str, str]:
    """Return how pip reaches its indexes, for a pip that cannot read this user's files."""
    options = _pip_options()
    variables = {}
    for name in ("index-url", "extra-index-url", "trusted-host", "proxy", "cert", "client-cert"):
        if name in options:
            variables["PIP_" + name.upper().replace("-", "_")] = options[name]
    return variables


def pip_find_links() -> list[str]:
    """Return the pages and folders of pip's `find-links`."""
    return [escape_login(place) for place in _pip_options().get("find-links", "").split()]


def pip_forbids_indexes() -> bool:
    """Return whether pip's `no-index` is set."""
    return _pip_options().get("no-index", "").lower() in ("1", "y", "yes", "t", "true", "on")


def pip_mirrors() -> Mirrors:
    """Return pip's index, then its extra ones. A lock must work without the user's `find-links`."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    options = _pip_options()
    index = options.get("index-url") or os.environ.get("UV_DEFAULT_INDEX") or PYPI_SIMPLE_ENDPOINT
    proxy = options.get("proxy")
    transport = Transport(
        verify=options.get("cert") or True,
        client_cert=options.get("client-cert"),
        proxies={"http": proxy, "https": proxy} if proxy else {},
        trusted_hosts=tuple(options.get("trusted-host", "").split()),
    )
    indexes = (index, *options.get("extra-index-url", "").split())
    urls = [place if "://" in place else Path(place).absolute().as_uri() for place in indexes]
    return Mirrors(_bases(*urls), transport)


def torch_mirror(build: str) -> Mirrors:
    """Return the mirror of one build of PyTorch's index, such as cu118.

    If it has no address, the one that uv knows is meant.
    """
    root = os.environ.get("ENVBUILD_TORCH_INDEX", "").rstrip("/")
    return Mirrors(_bases(f"{root}/{build}") if root else (), pip_mirrors().transport)


def _conda_config_files() -> list[Path]:
    """Return the files of conda's and mamba's settings that exist, the weakest first."""
    files = [Path("/etc/conda/.condarc"), Path("/etc/conda/condarc")]
    files += [Unix("conda").user_config_path / name for name in (".condarc", "condarc")]
    files += [Path.home() / name for name in (".conda/.condarc", ".condarc", ".mambarc")]
    files += [Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if name in os.environ]
    return [file for file in files if file.is_file()]


def _conda_options() -> dict[str, Any]:
    """Return the options that conda would take from its files and variables."""
    options: dict[str, Any] = {}
    for file in _conda_config_files():
        try:
            text = os.path.expandvars(file.read_text("utf-8-sig"))
            options |= dict(yaml.safe_load(text) or {})
        except (yaml.YAMLError, ValueError, TypeError):
            cause = "conda's settings cannot be read"
            raise InputError(cause, "Correct the file.", Location(str(file))) from None
    for name in ("channel_alias", "ssl_verify"):
        for tool in ("CONDA", "MAMBA"):
            if value := os.environ.get(f"{tool}_{name.upper()}"):
                options[name] = value
    return options


def conda_mirrors(channel: str) -> Mirrors:
    """Return the addresses that conda's settings give a channel, or else its usual one."""
    options = _conda_options()
    mirrored_channels = options.get("mirrored_channels") or {}
    urls = list(mirrored_channels.get(channel) or [])
    for listed in options.get("channels") or []:
        url = str(listed).rstrip("/")
        if "://" in url and url.endswith(f"/{channel}"):
            urls.append(url)
    custom_channels = options.get("custom_channels") or {}
    root = custom_channels.get(channel) or options.get("channel_alias")
    if root:
        urls.append(f"{root.rstrip('/')}/{channel}")
    if not urls:
        from rattler import Channel

        urls.append(Channel(channel).base_url)
    # This option is either a CA bundle's path, or a yes or no.
    verify = str(options.get("ssl_verify", True))
    transport = Transport(
        verify=verify if os.path.exists(verify) else verify.lower() not in ("false", "no", "0"),
        proxies=options.get("proxy_servers") or {},
    )
    return Mirrors(_bases(*urls), transport)


def _apt_texts(*patterns: str) -> Iterator[str]:
    """Yield the text of each readable file of apt's settings that matches a pattern."""
    for pattern in patterns:
        for file in sorted(APT_FOLDER.glob(pattern)):
            if file.is_file() and os.access(file, os.R_OK):
                yield file.read_text(errors="replace")


def _apt_lines(*patterns: str) -> Iterator[str]:
    for text in _apt_texts(*patterns):
        for line in text.splitlines():
            yield line.strip()


def _apt_sources() -> Iterator[str]:
    """Yield the addresses and components of each of apt's sources, in either of its two forms."""
    from debian.deb822 import Deb822

    for line in _apt_lines("sources.list", "sources.list.d/*.list"):
        if line.split()[:1] == ["deb"]:
            yield line.partition("#")[0]
    for text in _apt_texts("sources.list.d/*.sources"):
        for source in Deb822.iter_paragraphs(text, use_apt_pkg=False):
            if source.get("Enabled", "yes").lower() != "no":
                yield f"{source.get('URIs', '')} {source.get('Components', '')}"


def _apt_addresses() -> list[str]:
    """Return the addresses in apt's sources that may be Debian mirrors, the likeliest first.

    Only their release files can confirm that.
    """
    urls = []
    for source in _apt_sources():
        if "main" in source.split():
            urls += re.findall(r"https?://\S+", source)
    # Most mirrors of Ubuntu carry Debian beside it.
    urls = [re.sub(r"/ubuntu$", "/debian", url) for url in _bases(*urls)]
    candidates = [url for url in urls if url.endswith("/debian")]
    # Vendors' repositories end in /debian too, but deeper down.
    return sorted(candidates, key=lambda url: url.count("/"))


def _debian_service(name: str) -> str:
    """Return the address of Debian's service `deb`, `archive` or `snapshot`.

    They share the domain of the mirror that package URLs default to.
    """
    from packageurl.contrib.purl2url import get_download_url

    example = get_download_url("pkg:deb/debian/apt@1?arch=amd64")
    return f"https://{name}.{urlsplit(example).netloc.partition('.')[2]}"


def debian_mirrors() -> Mirrors:
    """Return the mirrors in ENVBUILD_DEBIAN_MIRROR, or else apt's and then Debian's own."""
    urls = os.environ.get("ENVBUILD_DEBIAN_MIRROR", "").split()
    if not urls:
        # A release moves to the archive when its support ends.
        public = [f"{_debian_service(name)}/debian" for name in ("deb", "archive")]
        urls = [*_apt_addresses(), *public]
    proxies = {}
    for line in _apt_lines("apt.conf.d/*", "apt.conf"):
        if setting := _APT_PROXY.match(line):
            scheme, proxy = setting.groups()
            proxies[scheme.lower()] = proxy
    return Mirrors(_bases(*urls), Transport(proxies=proxies))


def debian_public_mirror() -> str:
    """Return Debian's default mirror over plain HTTP, as Debian's own images name it for apt."""
    return f"{_debian_service('deb')}/debian".replace("https:", "http:", 1)


def debian_security_mirrors() -> Mirrors:
    """Return the mirrors of Debian's security archive, which by custom lies beside `debian`."""
    mirrors = debian_mirrors()
    urls = os.environ.get("ENVBUILD_DEBIAN_SECURITY_MIRROR", "").split()
    if not urls:
        urls = [f"{url}-security" for url in mirrors.urls]
    return Mirrors(_bases(*urls), mirrors.transport)


def debian_snapshots(time: str, *, security: bool = False) -> tuple[str, ...]:
    """Return Debian's snapshot archive as it was at `time`, for files that left the pool."""
    roots = os.environ.get("ENVBUILD_DEBIAN_SNAPSHOT", "").split()
    if not roots:  # Debian's container images note the archive in a comment.
        text = "\n".join(_apt_lines("sources.list", "sources.list.d/debian.sources"))
        roots = re.findall(r"(https?://\S+/archive/debian)/\d{8}T\d{6}Z", text)
    if not (roots or os.environ.get("ENVBUILD_DEBIAN_MIRROR")):
        roots = [f"{_debian_service('snapshot')}/archive/debian"]
    if security:
        roots = [f"{root.rstrip('/')}-security" for root in roots]
    # It answers with its last import before a time, and a release is signed before it is imported.
    times = [time]
    with suppress(ValueError, OverflowError):
        next_day = datetime.strptime(time, DEBIAN_TIME) + timedelta(days=1)
        times.append(next_day.strftime(DEBIAN_TIME))
    urls = []
    for root in _bases(*roots):
        urls += [f"{root}/{moment}" for moment in times]
    return tuple(urls)
