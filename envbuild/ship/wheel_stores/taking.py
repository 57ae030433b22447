"""Ask the stores for wheels, and accept only those that an allowed key has signed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import report_finding, warn
from envbuild.core.report import Finding
from envbuild.ship.wheel_stores.addresses import Address, open_to_read
from envbuild.ship.wheel_stores.protocol import EntryUnreadable, Store
from envbuild.ship.wheel_stores.statement import WrongStatement, read_statement
from envbuild.store.cache import Cache
from envbuild.store.signatures import SIGNERS, BadSignature, UnknownSigner, signers_file


class _WrongWheel(EnvbuildError):
    """A store's wheel is not the one that its statement describes."""


# The finding's code for each reason to refuse one wheel.
_REFUSALS = {
    BadSignature: "wheel-signature-bad",
    UnknownSigner: "wheel-signer-unknown",
    WrongStatement: "wheel-statement-wrong",
    _WrongWheel: "wheel-damaged",
    EntryUnreadable: "wheel-unreadable",
}


@dataclass(frozen=True)
class Taken:
    """A wheel from a store. Its signature and hash are checked, but it is not audited."""

    wheel: Path
    store: str
    signer: str


def take_wheels(
    keys: Mapping[str, str], stores: Sequence[Address], cache: Cache, folder: Path
) -> dict[str, Taken]:
    """Download into `folder` what the stores have, asking them in order.

    `keys` and the result go by package. A fault of a store is never more than a warning.
    """
    try:
        signers = signers_file()
        if signers is None:
            raise EnvbuildError(f"{SIGNERS} is not set", "Set it to the file of the allowed keys.")
    except EnvbuildError as error:
        _warn("wheel-signers-missing", f"no wheel store is asked, because {error.cause}", error.fix)
        return {}

    taken: dict[str, Taken] = {}
    for address in stores:
        wanted = [package for package in keys if package not in taken]
        if not wanted:
            break
        try:
            with open_to_read(address, cache) as store:
                for package in wanted:
                    found = _take_one(store, address, package, keys[package], signers, folder)
                    if found:
                        taken[package] = found
        except (EnvbuildError, OSError) as error:
            cause = error.cause if isinstance(error, EnvbuildError) else error.strerror
            fix = error.fix if isinstance(error, EnvbuildError) else ""
            _warn("wheel-store-failed", f"the wheel store {address.name} failed: {cause}", fix)
    return taken


def _take_one(
    store: Store, address: Address, package: str, key: str, signers: Path, folder: Path
) -> Taken | None:
    """Download one wheel. Return None if the store lacks it, or if it is refused."""
    try:
        signed = store.statement(key)
        if signed is None:
            return None
        statement, signer = read_statement(signed, key, signers)
        wheel = folder / key / statement.file
        wheel.parent.mkdir(parents=True, exist_ok=True)
        store.download(statement, wheel)
        if not statement.describes(wheel):
            raise _WrongWheel("it is not the file that was signed")
    except tuple(_REFUSALS) as error:
        cause = f"the wheel of {package} in {address.name} is not taken: {error.cause}"
        _warn(_REFUSALS[type(error)], cause, "Tell whoever fills that store.", package)
        return None
    return Taken(wheel, address.name, signer)


def _warn(code: str, cause: str, fix: str, package: str | None = None) -> None:
    """Warn at once, since a long compile may follow, and again in the report."""
    warn(cause)
    report_finding(Finding(code=code, severity="warning", cause=cause, fix=fix, package=package))
