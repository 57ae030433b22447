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

_CHANNEL_TOKEN = re.compile(r"/t/[\w-]+(?=/)")


def public_address(download: Download) -> str:
    """Return an address where this user would get the file, and which holds no secret."""
    addresses = [without_login(url).partition("#")[0] for url, _ in download.addresses()]
    if not addresses:
        fix = "Check your index settings, or run `envbuild lock RECIPE --upgrade`."
        raise EnvbuildError(f"no index offers {download.file}", fix)
    for address in addresses:
        address = _CHANNEL_TOKEN.sub("", address)  # conda's tools add it themselves
        if mask_urls(address) == address and "/***" not in address:
            return address
    cause = f"an export would give away the secret in {addresses[0]}"
    raise EnvbuildError(cause, "Export with settings that name a public index or channel.")


@dataclass(frozen=True)
class ExportedWheel:
    """A wheel that other tools can download."""

    file: File
    download: Download
    # Whether pip finds it by name and version, with no further setting.
    is_on_index: bool

    @cached_property
    def url(self) -> str:
        return public_address(self.download)


def wheels_in(lock: Lock) -> list[ExportedWheel]:
    """Return the lock's wheels by name, with those that a recipe's source gives ready-made."""
    wheels = []
    for file in lock.wheels:
        download = index_file(file, lock.python)
        wheels.append(ExportedWheel(file, download, is_on_index=file.index == "pypi"))
    for source in lock.sources:
        if source.download and _is_wheel(source):
            wheels.append(_ready_made_wheel(source, source.download))
    return sorted(wheels, key=lambda wheel: wheel.file.name)


def left_out(lock: Lock, variables: list[str]) -> dict[str, list[str]]:
    """Return what none of the formats can hold, by kind. `variables` are the recipe's."""
    built = [_describe_source(source) for source in lock.sources if not _is_wheel(source)]
    kinds: dict[str, list[str]] = {
        "packages built from source": built,
        "Debian packages": [package.name for package in lock.apt],
        "assets": [asset.name for asset in lock.assets],
        "compilers": list(lock.dev.parts),
        "environment variables": sorted({*lock.variables, *variables}),
        "the base image": [lock.base_image] if lock.base_image else [],
    }
    return {kind: names for kind, names in kinds.items() if names}


def _is_wheel(source: Source) -> bool:
    return bool(source.download and source.download.file.endswith(".whl"))


def _ready_made_wheel(source: Source, file: File) -> ExportedWheel:
    """Describe a wheel from a page of wheels or from its own URL. Its name gives its version."""
    file = file.model_copy(update={"version": file.file.split("-")[1]})
    if source.kind == "wheels":
        download = indexed_wheel(file, source.address)
    else:
        addresses = [(source.address, Transport())]
        download = Download(file.file, file.size, file.sha256, lambda: addresses)
    return ExportedWheel(file, download, is_on_index=False)


def _describe_source(source: Source) -> str:
    if source.commit:
        return f"{source.name} ({source.address} at {source.commit})"
    version = source.sdist.version if source.sdist else source.version
    return f"{source.name} {version}" if version else source.name
