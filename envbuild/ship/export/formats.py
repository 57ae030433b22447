"""conda-lock.yml, pylock.toml and requirements.txt, each without its heading."""

import re
from collections.abc import Sequence
from typing import Any

import tomlkit
import yaml

from envbuild.core.files import key_of
from envbuild.core.parallel import run_all
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.model import File, Lock
from envbuild.ship.export.contents import ExportedWheel, public_address
from envbuild.ship.export.records import conda_records
from envbuild.store.addresses import conda_file
from envbuild.store.downloads import PARALLEL, Downloader


def conda_lock(
    lock: Lock, wheels: Sequence[ExportedWheel], downloader: Downloader, recipe: str
) -> str:
    """Return conda-lock.yml, with the conda packages and the wheels."""
    records = conda_records(lock.conda, lock.platform, downloader)
    entries = []
    for package in lock.conda:
        record = records[package.sha256]
        entry = _conda_lock_entry(package, "conda", public_address(conda_file(package)), lock)
        entry["dependencies"] = _split_match_specs(record.depends)
        entry["hash"] = {"md5": record.md5, "sha256": package.sha256}
        entries.append(entry)
    for file, url in _find_urls(wheels):
        entries.append(_conda_lock_entry(file, "pip", url, lock))
    channels = dict.fromkeys(package.channel for package in lock.conda)
    metadata = {
        "content_hash": {lock.platform.value: key_of([entry["hash"] for entry in entries])},
        "channels": [{"url": channel, "used_env_vars": []} for channel in channels],
        "platforms": [lock.platform.value],
        "sources": [recipe],  # micromamba refuses a file that names none
    }
    document = {"version": 1, "metadata": metadata, "package": entries}
    return yaml.safe_dump(document, sort_keys=False)


def pylock(lock: Lock, wheels: Sequence[ExportedWheel]) -> str:
    """Return pylock.toml (PEP 751), with the wheels alone."""
    packages = []
    for file, url in _find_urls(wheels):
        hashes = {"sha256": file.sha256}
        wheel = {"name": file.file, "url": url, "size": file.size, "hashes": hashes}
        packages.append({"name": file.name, "version": file.version, "wheels": [wheel]})
    marker = f"sys_platform == 'linux' and platform_machine == '{lock.platform.machine}'"
    return tomlkit.dumps(
        {
            "lock-version": "1.0",
            "environments": [marker],
            "requires-python": f"=={leading(lock.python, 2)}.*",
            "created-by": "envbuild",
            "packages": packages,
        }
    )


def requirements(wheels: Sequence[ExportedWheel]) -> str:
    """Return requirements.txt, with a hash for each wheel.

    A wheel from elsewhere than PyPI gets its URL: with two indexes, either could offer any name.
    """
    lines = []
    for wheel in wheels:
        pin = f"=={wheel.file.version}" if wheel.is_on_index else f" @ {wheel.url}"
        lines.append(f"{wheel.file.name}{pin} --hash=sha256:{wheel.file.sha256}\n")
    return "".join(lines)


def _conda_lock_entry(file: File, manager: str, url: str, lock: Lock) -> dict[str, Any]:
    return {
        "name": file.name,
        "version": file.version,
        "manager": manager,
        "platform": lock.platform.value,
        "dependencies": {},
        "url": url,
        "hash": {"sha256": file.sha256},
        "category": "main",
        "optional": False,
    }


def _split_match_specs(specs: Sequence[str]) -> dict[str, str]:
    """Split specs such as "python >=3.9" into names and versions. conda-lock orders by them."""
    versions = {}
    for spec in specs:
        match = re.match(r"([\w.+-]+)\s*(.*)", spec)
        if match:
            versions[match[1]] = match[2]
    return versions


def _find_urls(wheels: Sequence[ExportedWheel]) -> list[tuple[File, str]]:
    """Return each wheel's file with its URL. Each may take a request, so they run side by side."""
    return run_all(lambda wheel: (wheel.file, wheel.url), wheels, PARALLEL)
