"""Find a mirror whose release file Debian has signed, and download the indexes that it lists."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

import pysequoia
from debian.deb822 import Release as ReleaseFields

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import warn
from envbuild.core.platform import Platform
from envbuild.core.resources import PACKAGE
from envbuild.store.downloads import Download, Downloader
from envbuild.store.settings import DEBIAN_TIME, Mirrors

HOST_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# The host's keyring may be missing, or older than the release. This file joins
# debian-archive-bookworm-{stable,automatic,security-automatic}.gpg of Debian's
# debian-archive-keyring 2023.3+deb12u2.
_SHIPPED_KEYRING = PACKAGE / "store/keys/debian-bookworm.gpg"
_OWN_KEYRING = "ENVBUILD_DEBIAN_KEYRING"


@dataclass(frozen=True)
class DebianRelease:
    """What the signed release file of one suite says."""

    codename: str
    # The mirror that gave it, followed by those that were not tried.
    mirrors: Mirrors
    time: str
    has_expired: bool
    # Size and sha256, by path.
    indexes: dict[str, tuple[int, str]]
    # What to tell the user if the mirror turns out to be incomplete.
    fix: str

    def index(self, component: str, platform: Platform) -> Download:
        """Return the download of a component's list of packages."""
        path = _index_path(component, platform)
        if path not in self.indexes:
            raise EnvbuildError(f"{self.mirrors.urls[0]} has no {path}", self.fix)
        size, sha256 = self.indexes[path]
        # While a mirror is being updated, only the copy under the hash matches the release file.
        by_hash = f"{path.rpartition('/')[0]}/by-hash/SHA256/{sha256}"
        addresses = []
        for url in self.mirrors.urls:
            for place in (by_hash, path):
                addresses.append((f"{url}/dists/{self.codename}/{place}", self.mirrors.transport))
        return Download("Packages.xz", size, sha256, lambda: addresses, self.fix)


def _index_path(component: str, platform: Platform) -> str:
    return f"{component}/binary-{platform.architecture}/Packages.xz"


def _trusted_keys() -> list[pysequoia.Cert]:
    """Return the keys of the user's own keyrings, of the host's, and of the shipped one."""
    keyrings = [Path(path) for path in os.environ.get(_OWN_KEYRING, "").split(":") if path]
    if HOST_KEYRING.is_file():
        keyrings.append(HOST_KEYRING)
    keys = []
    for keyring in (*keyrings, _SHIPPED_KEYRING):
        try:
            keys += pysequoia.Cert.split_file(str(keyring))
        except (RuntimeError, OSError):
            fix = f"Restore it, or set {_OWN_KEYRING} to a file that `gpg --export` wrote."
            where = Location(str(keyring))
            raise InputError("this keyring is missing or unreadable", fix, where) from None
    return keys


def _signed_text(message: bytes, url: str) -> str:
    """Return the part of `message` that a trusted key has signed.

    One good signature is enough, because Debian also signs with the keys of later releases.
    """
    keys = _trusted_keys()
    try:
        signed = pysequoia.verify(bytes=message, store=lambda _key_ids: keys).bytes
    except RuntimeError:
        raise EnvbuildError(f"{url} does not carry Debian's signature") from None
    return (signed or b"").decode(errors="replace")


def _read_release(
    codename: str, platform: Platform, mirrors: Mirrors, fix: str, downloader: Downloader
) -> DebianRelease:
    """Read the release file on the first of `mirrors`."""
    url = f"{mirrors.urls[0]}/dists/{codename}/InRelease"
    path, _ = downloader.fetch_unpinned(url, mirrors.transport, "InRelease")
    text = _signed_text(path.read_bytes(), url)
    try:
        fields = ReleaseFields(text)
        # Vendors' repositories have suites of the same name.
        if (fields.get("Origin"), fields.get("Codename")) != ("Debian", codename):
            raise EnvbuildError(f"{url} is not Debian's {codename}, by its origin and codename")
        time = parsedate_to_datetime(fields["Date"]).strftime(DEBIAN_TIME)
        expiry = fields.get("Valid-Until")
        has_expired = expiry is not None and parsedate_to_datetime(expiry) < datetime.now(UTC)
        indexes = {row["name"]: (int(row["size"]), row["sha256"]) for row in fields["SHA256"]}
    except (KeyError, ValueError, TypeError):
        raise EnvbuildError(f"{url} is no whole release file") from None
    if _index_path("main", platform) not in indexes:
        raise EnvbuildError(f"{url} lists no {_index_path('main', platform)}")
    return DebianRelease(codename, mirrors, time, has_expired, indexes, fix)


def find_release(
    codename: str, platform: Platform, mirrors: Mirrors, fix: str, downloader: Downloader
) -> DebianRelease:
    """Return the suite from the first mirror that has it signed and up to date.

    If every copy has expired, as it does when a release's support ends, take the newest.
    """
    causes, expired = "", []
    for position in range(len(mirrors.urls)):
        remaining = Mirrors(mirrors.urls[position:], mirrors.transport)
        try:
            release = _read_release(codename, platform, remaining, fix, downloader)
        except InputError:
            raise
        except EnvbuildError as failure:
            causes += f"\n  {failure.cause}"
            continue
        if not release.has_expired:
            return release
        expired.append(release)
    if not expired:
        fix = f"{fix} For a mirror that signs with its own key, set {_OWN_KEYRING}."
        raise EnvbuildError(f"no mirror gave Debian's {codename}:{causes}", fix)
    newest = max(expired, key=lambda release: release.time)
    warn(
        f"{newest.mirrors.urls[0]} has {codename} as of {newest.time}, which has expired, "
        "and no mirror has a newer one. The lock lacks any later fixes."
    )
    return newest
