"""Read pixi.lock, conda-lock.yml, conda's explicit lists, and the tables of `conda list`."""

import re
from typing import Any
from urllib.parse import unquote

import yaml

from envbuild.core.document import MAX_DEPTH, Text
from envbuild.core.errors import Location
from envbuild.source.locks.model import CondaPin, Pins, conda_pin_at, git_requirement, location_of
from envbuild.source.locks.pip_locks import git_requirement_of_uv

_SUBDIR = "linux-64"
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_PIP_COMMENT = re.compile(r"# pip (?P<name>\S+) @ (?P<address>\S+)")
_RELEASE_FILE = re.compile(r".*/[\w.-]+?-(\d[\w.+!]*?)(-[^/]*\.whl|\.tar\.gz|\.zip)")
# Where PyPI, and the indexes that are laid out like it, keep a release.
_INDEX_PATH = re.compile(r"/packages/\w\w/\w\w/\w{60}/|/whl/")


def _parse(content: str) -> Any:
    """Parse YAML that is too large for a recipe's reader. Deep nesting would crash libyaml."""
    depth = 0
    for event in yaml.parse(content, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ValueError("it is nested too deeply")
    return yaml.load(content, _LOADER)


def _pip_requirement(name: str, address: str) -> str:
    """Name a release of an index by its version, so that it can follow another Python or torch."""
    release = _RELEASE_FILE.fullmatch(unquote(address.partition("#")[0]))
    if release and _INDEX_PATH.search(address):
        return f"{name}=={release[1]}"
    if address.startswith("git+") and re.search(r"#[0-9a-f]{40}$", address):
        return git_requirement_of_uv(name, address)
    if "://" in address:
        return f"{name} @ {address.removeprefix('direct+')}"
    return address if address.startswith((".", "/")) else f"./{address}"


def _require_linux(pins: Pins) -> Pins:
    if not pins.conda:
        raise ValueError(f"it has no packages for {_SUBDIR}")
    return pins


def read_pixi_lock(file: str, content: str) -> Pins:
    """Read pixi's default environment, or else the first that has torch if that one has none."""
    document = _parse(content)
    details = {}
    for package in document["packages"]:
        details[package.get("conda") or package.get("pypi") or package.get("url")] = package
    environments = sorted(document["environments"].items(), key=lambda item: item[0] != "default")
    lists = [environment["packages"].get(_SUBDIR, []) for _, environment in environments]

    def has_torch(entries: list[dict[str, str]]) -> bool:
        addresses = [entry.get("conda") or entry.get("pypi", "") for entry in entries]
        return any(re.search(r"/(py)?torch-\d", address) for address in addresses)

    pins = Pins()
    for entry in next(filter(has_torch, lists), lists[0]):
        address = entry.get("conda") or entry["pypi"]
        where, package = location_of(address, content, file), details[address]
        if "pypi" in entry:
            pins.requirements.append(Text.at(_pip_requirement(package["name"], address), where))
        elif pin := conda_pin_at(address, where):
            pins.conda.append(pin._replace(depends=tuple(package.get("depends", ()))))
    return _require_linux(pins)


def read_conda_lock(file: str, content: str) -> Pins:
    """Read the main category of conda-lock's unified lock."""
    pins = Pins()
    for package in _parse(content)["package"]:
        if package["platform"] != _SUBDIR or package.get("category", "main") != "main":
            continue
        name, url = package["name"], package["url"]
        where = location_of(url, content, file)
        if package["manager"] == "pip":
            if url.startswith("git+"):
                line = git_requirement(name, url, "")
            else:
                line = _pip_requirement(name, url)
            pins.requirements.append(Text.at(line, where))
        elif pin := conda_pin_at(url, where):
            pins.conda.append(pin._replace(depends=tuple(package.get("dependencies", ()))))
    return _require_linux(pins)


def read_explicit_list(file: str, content: str) -> Pins:
    """Read the output of `conda list --explicit`, with the pip packages that conda-lock adds."""
    platform = re.search(r"(?m)^# platform: (\S+)", content)
    if platform and platform[1] != _SUBDIR:
        raise ValueError(f"it is for {platform[1]}")
    pins = Pins()
    for number, line in enumerate(content.split("\n"), 1):
        where = Location(file, number)
        if for_pip := _PIP_COMMENT.match(line):
            pins.requirements.append(Text.at(_pip_requirement(*for_pip.groups()), where))
        elif not line.startswith("#") and (pin := conda_pin_at(line.strip(), where)):
            pins.conda.append(pin)
    return _require_linux(pins)


def read_table(file: str, content: str) -> Pins:
    """Read the columns that `conda list` or `pip list` prints."""
    is_from_conda = content.lstrip().startswith("#")
    pins = Pins()
    for number, line in enumerate(content.split("\n"), 1):
        row = re.match(r"(\w[\w.+-]*) +(\d\S*) *(\S*)", line)
        if not row:
            continue
        where = Location(file, number)
        if is_from_conda and row[3] not in ("pypi_0", "<pip>", "dev_0"):
            pins.conda.append(CondaPin(row[1], row[2], row[3], where))
        elif row[3].startswith("/") or row[3] == "dev_0":  # it is installed in its own folder
            pins.requirements.append(Text.at(f"{row[1]} @ file:///", where))
        else:
            pins.requirements.append(Text.at(f"{row[1]}=={row[2]}", where))
    return pins
