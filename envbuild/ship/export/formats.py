"""conda-lock.yml, pylock.toml and requirements.txt, each without its heading."""

import re
from collections.abc import Sequence
from typing import Any

import tomlkit
import yaml

from envbuild.core.files import key_of
from envbuild.core.parallel import run_all
from envbuild.core.platform import PLATFORM
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.model import File, Lock
from envbuild.ship.export.contents import Wheel, public_address
from envbuild.ship.export.records import conda_records
from envbuild.store.addresses import conda_file
from envbuild.store.downloads import PARALLEL, Downloader


def _dependencies(specs: Sequence[str]) -> dict[str, str]:
    """Split match specs into names and versions, from which conda-lock gets its order."""
    found = (re.match(r"([\w.+-]+)\s*(.*)", spec) for spec in specs)
    return {spec[1]: spec[2] for spec in found if spec}


def _entry(file: File, manager: str, url: str, **more: Any) -> dict[str, Any]:
    return {
        "name": file.name,
        "version": file.version,
        "manager": manager,
        "platform": PLATFORM.name,
        "dependencies": {},
        "url": url,
        "hash": {"sha256": file.sha256},
        "category": "main",
        "optional": False,
    } | more


def _addresses(wheels: Sequence[Wheel]) -> list[tuple[File, str]]:
    return run_all(lambda wheel: (wheel.file, wheel.url), wheels, PARALLEL)


def conda_lock(lock: Lock, wheels: Sequence[Wheel], downloader: Downloader, recipe: str) -> str:
    records = conda_records(lock.conda, downloader)
    packages = []
    for package in lock.conda:
        record, url = records[package.sha256], public_address(conda_file(package))
        hashes = {"md5": record.md5, "sha256": package.sha256}
        dependencies = _dependencies(record.depends)
        packages.append(_entry(package, "conda", url, dependencies=dependencies, hash=hashes))
    packages += [_entry(file, "pip", url) for file, url in _addresses(wheels)]
    channels = dict.fromkeys(package.channel for package in lock.conda)
    metadata = {
        "content_hash": {PLATFORM.name: key_of([one["hash"] for one in packages])},
        "channels": [{"url": channel, "used_env_vars": []} for channel in channels],
        "platforms": [PLATFORM.name],
        "sources": [recipe],  # micromamba refuses a file that names none
    }
    document = {"version": 1, "metadata": metadata, "package": packages}
    return yaml.safe_dump(document, sort_keys=False)


def pylock(lock: Lock, wheels: Sequence[Wheel]) -> str:
    def package(file: File, url: str) -> dict[str, Any]:
        wheel = {"name": file.file, "url": url, "size": file.size}
        wheels = [wheel | {"hashes": {"sha256": file.sha256}}]
        return {"name": file.name, "version": file.version, "wheels": wheels}

    marker = f"sys_platform == 'linux' and platform_machine == '{PLATFORM.machine}'"
    return tomlkit.dumps(
        {
            "lock-version": "1.0",
            "environments": [marker],
            "requires-python": f"=={leading(lock.python, 2)}.*",
            "created-by": "envbuild",
            "packages": [package(*one) for one in _addresses(wheels)],
        }
    )


def requirements(wheels: Sequence[Wheel]) -> str:
    """A second index would let either index offer any name, so such a wheel gets its address."""

    def line(wheel: Wheel) -> str:
        pin = f"=={wheel.file.version}" if wheel.is_on_index else f" @ {wheel.url}"
        return f"{wheel.file.name}{pin} --hash=sha256:{wheel.file.sha256}\n"

    return "".join(map(line, wheels))
