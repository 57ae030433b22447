"""Read the index of the user's conda-forge channel."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain

import rattler
from rattler import Channel, Gateway, MatchSpec, RepoDataRecord
from rattler.exceptions import GatewayError, SolverError

from envbuild.core.errors import EnvbuildError
from envbuild.core.platform import Platform
from envbuild.lock.model import CondaPackage
from envbuild.store.cache import Cache
from envbuild.store.channel_state import channel_state
from envbuild.store.settings import conda_mirrors

CHANNEL = "conda-forge"
NETWORK_FIX = "Check the network, or name a mirror as channel_alias in ~/.condarc."


def spec_name(spec: str) -> str:
    """Return the name of the package that a match spec asks for."""
    return str(MatchSpec(spec).name.normalized)


def virtual_packages(glibc: str, cuda: str | None) -> dict[str, str]:
    """Describe the target machine as conda does, by the versions of packages that it provides."""
    machine = {"__glibc": glibc, "__unix": "0", "__linux": "5.10"}
    # conda-lock's default claims CUDA 11.4, which would give CPU recipes CUDA builds.
    if cuda:
        machine["__cuda"] = cuda
    return machine


def locked_package(record: RepoDataRecord, *, core: bool = False) -> CondaPackage:
    """Return a file of the channel as a lock holds it."""
    if not (record.sha256 and record.size):
        raise EnvbuildError(f"the channel states no sha256 for {record.file_name}", NETWORK_FIX)
    return CondaPackage.model_validate(
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "file": record.file_name,
            "size": record.size,
            "sha256": record.sha256.hex(),
            "channel": CHANNEL,
            "subdir": record.subdir,
            "license": record.license,
            "core": core,
        }
    )


class CondaIndex:
    """This answers questions about the files on the user's first mirror of conda-forge."""

    def __init__(self, cache: Cache, platform: Platform) -> None:
        self._subdirs = (rattler.Subdir(platform.value), rattler.Subdir("noarch"))
        self.mirrors = conda_mirrors(CHANNEL)
        os.environ.update(self.mirrors.transport.variables())  # rattler reads nothing else
        self._cache = cache

    @cached_property
    def _gateway(self) -> Gateway:
        return Gateway(cache_dir=self._cache.folder("repodata"))

    @cached_property
    def state(self) -> str | None:
        """Return a hash that stands for the whole index as it is now, or None if there is none."""
        return channel_state(self.mirrors.urls[0], map(str, self._subdirs), self.mirrors.transport)

    def _unreadable(self, why: object) -> EnvbuildError:
        return EnvbuildError(f"{self.mirrors.urls[0]} cannot be read: {why}", NETWORK_FIX)

    def records(self, specs: Iterable[str], seconds: float | None = None) -> list[RepoDataRecord]:
        """List the files that meet any of the match specs, waiting at most `seconds`."""
        channels = [Channel(self.mirrors.urls[0])]
        query = self._gateway.query(channels, self._subdirs, list(specs), recursive=False)
        try:
            by_subdir = asyncio.run(asyncio.wait_for(query, seconds))
        except GatewayError as error:
            raise self._unreadable(error) from None
        except TimeoutError:
            raise self._unreadable(f"it did not answer in {seconds} s") from None
        return list(chain.from_iterable(by_subdir))

    def try_solving(
        self, specs: Iterable[str], bounds: Iterable[str], machine: Mapping[str, str]
    ) -> list[RepoDataRecord] | None:
        """Find files that meet the specs, or None. It is quick, and its answer is never locked."""
        provided = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in machine.items()
        ]
        solving = rattler.solve(
            [Channel(self.mirrors.urls[0])],
            [MatchSpec(spec) for spec in specs],  # as text, pip's ==1.2.* would be refused
            gateway=self._gateway,
            platforms=self._subdirs,
            virtual_packages=provided,
            constraints=[MatchSpec(bound) for bound in bounds],
        )
        try:
            return asyncio.run(solving)
        except SolverError:
            return None
        except GatewayError as error:
            raise self._unreadable(error) from None
