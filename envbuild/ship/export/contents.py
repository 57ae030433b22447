"""What an export holds of a lock, and what it cannot."""

import re
from dataclasses import dataclass
from functools import cached_property

from envbuild.core.errors import EnvbuildError
from envbuild.core.secrets import mask_urls, without_login
from envbuild.lock.model import File, Lock, Source
from envbuild.store.addresses import index_file, indexed_wheel
from envbuild.store.downloads import Download
from envbuild.store.settings import Transport


def public_address(download: Download) -> str:
    """Where this user would get the file, without their login."""
    addresses = [without_login(url).partition("#")[0] for url, _ in download.addresses()]
    if not addresses:
        fix = "Check your index settings, or run `envbuild lock RECIPE --upgrade`."
        raise EnvbuildError(f"no index offers {download.file}", fix)
    # conda's tools add a channel's token themselves.
    for address in (re.sub(r"/t/[\w-]+(?=/)", "", one) for one in addresses):
        if mask_urls(address) == address and "/***" not in address:
            return address
    cause = f"an export would give away the secret in {addresses[0]}"
    raise EnvbuildError(cause, "Export with settings that name a public index or channel.")


@dataclass(frozen=True)
class Wheel:
    file: File
    download: Download
    # Whether pip finds it by name and version, with no further setting.
    is_on_index: bool

    @cached_property
    def url(self) -> str:
        return public_address(self.download)


def _is_wheel(source: Source) -> bool:
    return bool(source.download and source.download.file.endswith(".whl"))


def _ready_made(source: Source, file: File) -> Wheel:
    file = file.model_copy(update={"version": file.file.split("-")[1]})
    if source.kind == "wheels":
        return Wheel(file, indexed_wheel(file, source.address), False)
    addresses = [(source.address, Transport())]
    return Wheel(file, Download(file.file, file.size, file.sha256, lambda: addresses), False)


def wheels_in(lock: Lock) -> list[Wheel]:
    wheels = [Wheel(one, index_file(one, lock.python), one.index == "pypi") for one in lock.wheels]
    wheels += [
        _ready_made(one, one.download) for one in lock.sources if one.download and _is_wheel(one)
    ]
    return sorted(wheels, key=lambda wheel: wheel.file.name)


def _source(source: Source) -> str:
    if source.commit:
        return f"{source.name} ({source.address} at {source.commit})"
    version = source.sdist.version if source.sdist else source.version
    return f"{source.name} {version}" if version else source.name


def left_out(lock: Lock, variables: list[str]) -> dict[str, list[str]]:
    """By kind, what none of the formats can hold. `variables` are the recipe's."""
    kinds: dict[str, list[str]] = {
        "packages built from source": [_source(one) for one in lock.sources if not _is_wheel(one)],
        "Debian packages": [package.name for package in lock.apt],
        "assets": [asset.name for asset in lock.assets],
        "compilers": list(lock.dev.parts),
        "environment variables": sorted({*lock.variables, *variables}),
        "the base image": [lock.base_image] if lock.base_image else [],
    }
    return {kind: names for kind, names in kinds.items() if names}
