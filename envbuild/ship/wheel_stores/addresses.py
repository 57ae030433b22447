"""Read the address of a wheel store, and open the store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.core.secrets import escape_login, redact, remember_mirror
from envbuild.ship.publish.destination import Reference, parse_reference
from envbuild.ship.publish.registry import open_registry
from envbuild.ship.wheel_stores.folder import FolderStore
from envbuild.ship.wheel_stores.protocol import Store, WritableStore
from envbuild.ship.wheel_stores.registry import RegistryStore
from envbuild.ship.wheel_stores.web import WebStore
from envbuild.store.cache import Cache
from envbuild.store.transfer import local_path

_USAGE = "Name a folder, an https:// address, or a registry as oci://REGISTRY/NAME."


@dataclass(frozen=True)
class Address:
    """This says where a store is."""

    # As the user wrote it, without any password.
    name: str
    # A folder, a repository of a registry, or the URL of a web server.
    place: Path | Reference | str

    @property
    def needs_network(self) -> bool:
        return not isinstance(self.place, Path)


def parse_address(text: str) -> Address:
    """Parse one address. Its scheme says what kind of store it is."""
    scheme, has_scheme, rest = text.partition("://")
    if not text.strip():
        raise InputError("the wheel store's address is empty", _USAGE)
    if not has_scheme:
        return Address(text, Path(os.path.expanduser(text)).absolute())
    if scheme == "file":
        return Address(text, local_path(text) or Path(rest))
    if scheme in ("https", "http"):
        remember_mirror(text)
        url = escape_login(text).rstrip("/")
        return Address(redact(url), url)
    if scheme not in ("oci", "oci+http"):
        raise InputError(f"a wheel store's address cannot begin with {scheme}://", _USAGE)
    if "@" in rest or ":" in rest.partition("/")[2]:
        # The address is not repeated here, since it may hold a password.
        fix = "Write oci://REGISTRY/NAME, and store a password with `docker login REGISTRY`."
        raise InputError("the address of a registry's wheel store takes no login and no tag", fix)
    try:
        return Address(text, parse_reference(rest, plain=scheme == "oci+http"))
    except InputError:
        raise InputError(f"{text} does not name a repository of a registry", _USAGE) from None


@contextmanager
def open_to_read(address: Address, cache: Cache) -> Iterator[Store]:
    """Open a store. That takes no right to write to it."""
    if isinstance(address.place, Path):
        yield FolderStore(address.place)
    elif isinstance(address.place, str):
        yield WebStore(address.place)
    else:
        with open_registry(address.place, to_push=False) as connection:
            yield RegistryStore(connection, cache)


@contextmanager
def open_to_write(address: Address, cache: Cache) -> Iterator[WritableStore]:
    """Open a store, after checking that it will accept a wheel."""
    if isinstance(address.place, str):
        fix = "Push to the folder that it serves. For a registry, write oci://REGISTRY/NAME."
        raise InputError(f"{address.name} is a web server, which envbuild only reads from", fix)
    if isinstance(address.place, Path):
        store = FolderStore(address.place)
        store.prepare_to_write()
        yield store
    else:
        with open_registry(address.place) as connection:
            yield RegistryStore(connection, cache)
