"""Read uv.lock, pylock.toml, poetry.lock and Pipfile.lock.

Such a lock serves several Pythons and systems, so each reader is told which markers hold. A file of
another shape raises one of the errors that `read_lock` expects.
"""

import json
import tomllib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias
from urllib.parse import parse_qs, urlsplit

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.source.locks.model import Pins, git_requirement, location_of
from envbuild.source.packaging.requirements_file import name_beside

MarkerTest: TypeAlias = Callable[[str], bool]
_Table: TypeAlias = dict[str, Any]


@lru_cache(maxsize=1)  # a lock is read once for each Python that may suit it
def parse_toml(content: str) -> _Table:
    """Return the tables of a lock."""
    return tomllib.loads(content)


def _place(package: _Table, content: str, file: str) -> Location:
    heading = f'\nname = "{package["name"]}"'
    if "version" in package:
        heading += f'\nversion = "{package["version"]}"'
    where = location_of(heading, content, file)
    if not where.line:
        where = location_of(heading.replace(" = ", "="), content, file)
    return Location(file, where.line + 1) if where.line else where


def _python(specifier: str, content: str, file: str) -> Text | None:
    if specifier in ("", "*"):
        return None
    return Text.at(specifier, location_of(f'"{specifier}"', content, file))


def _path_requirement(path: str, file: str) -> str:
    named = name_beside(file, path)
    return named if named.startswith(("/", ".")) else f"./{named}"


def _require_format(found: object, known: tuple[str, ...]) -> None:
    if str(found).partition(".")[0] not in known:
        raise ValueError(f"its format, {found}, is not known")


def git_requirement_of_uv(name: str, address: str) -> str:
    """Translate uv's and pixi's URL?subdirectory=DIR#COMMIT."""
    parts = urlsplit(address)
    subdirectory = parse_qs(parts.query).get("subdirectory", [""])[0]
    url = address.partition("#")[0].partition("?")[0]
    return git_requirement(name, url, parts.fragment, subdirectory)


def read_uv_lock(file: str, content: str, holds: MarkerTest) -> Pins:
    """Read what the project needs without its development groups."""
    document = parse_toml(content)
    _require_format(document["version"], ("1",))
    pins = Pins(python=_python(document.get("requires-python", ""), content, file))
    for package in _uv_closure(document.get("package", []), holds):
        name, source, where = package["name"], package["source"], _place(package, content, file)
        path = source.get("editable") or source.get("directory") or source.get("path")
        if "virtual" in source:
            continue
        if path:
            line = _path_requirement(path, file)
        elif "git" in source:
            line = git_requirement_of_uv(name, source["git"])
        elif "url" in source:
            line = f"{name} @ {source['url']}"
        else:
            line = f"{name}=={package['version']}"
            pins.indexes.append(Text.at(source["registry"], where))
        pins.requirements.append(Text.at(line, where))
        pins.note_wheels([wheel.get("url", "") for wheel in package.get("wheels", [])])
    return pins


def _uv_closure(packages: list[_Table], holds: MarkerTest) -> list[_Table]:
    """Follow the dependencies from the project, or from each member of a bare workspace."""
    by_name: dict[str, list[int]] = {}
    for index, package in enumerate(packages):
        by_name.setdefault(package["name"], []).append(index)
    roots = [package for package in packages if "." in package["source"].values()]
    roots = roots or [package for package in packages if "editable" in package["source"]]
    roots = roots or packages  # with no project, nothing tells what is only for development
    waiting = [{"name": root["name"], "extra": _extra_with_torch(root)} for root in roots]
    reached: set[tuple[int, str]] = set()
    while waiting:
        edge = waiting.pop()
        if not holds(edge.get("marker", "")):
            continue
        for index in by_name[edge["name"]]:
            package = packages[index]
            if any(key in edge and edge[key] != package.get(key) for key in ("version", "source")):
                continue
            lists = {
                "": package.get("dependencies", []),
                **package.get("optional-dependencies", {}),
            }
            for extra in ("", *edge.get("extra", ())):
                if (index, extra) not in reached:
                    reached.add((index, extra))
                    waiting += lists.get(extra, [])
    return [package for index, package in enumerate(packages) if (index, "") in reached]


def _extra_with_torch(project: _Table) -> list[str]:
    """Pick an extra where only extras, such as `cpu` and `cu124`, bring torch. CUDA's is taken."""

    def has_torch(edges: list[_Table]) -> bool:
        return any(edge["name"] == "torch" for edge in edges)

    if has_torch(project.get("dependencies", [])):
        return []
    extras = project.get("optional-dependencies", {})
    with_torch = [extra for extra, edges in extras.items() if has_torch(edges)]
    return sorted(with_torch, key=lambda extra: "cpu" in extra or "rocm" in extra)[:1]


def read_pylock(file: str, content: str, holds: MarkerTest) -> Pins:
    """Read the standard lock of PEP 751."""
    document = parse_toml(content)
    _require_format(document["lock-version"], ("1",))
    pins = Pins(python=_python(document.get("requires-python", ""), content, file))
    for package in document["packages"]:
        if not holds(package.get("marker", "")):
            continue
        name, where = package["name"], _place(package, content, file)
        local = package.get("directory") or package.get("archive") or {}
        if vcs := package.get("vcs"):
            line = git_requirement(name, vcs["url"], vcs["commit-id"], vcs.get("subdirectory", ""))
        elif "path" in local:
            line = _path_requirement(local["path"], file)
        elif local:
            line = f"{name} @ {local['url']}"
        else:
            line = f"{name}=={package['version']}"
        pins.requirements.append(Text.at(line, where))
        if "index" in package:
            pins.indexes.append(Text.at(package["index"], where))
        wheels = package.get("wheels", [])
        pins.note_wheels([wheel.get("url") or wheel.get("name", "") for wheel in wheels])
    return pins


def read_poetry_lock(file: str, content: str, holds: MarkerTest) -> Pins:
    """Read Poetry's main group. The locks of Poetry 1.5 to 1.8 name no groups and no markers."""
    document = parse_toml(content)
    metadata = document["metadata"]
    _require_format(metadata.get("lock-version", "1"), ("1", "2"))
    python = metadata.get("python-versions", "")
    # Poetry's own operators are left to pyproject.toml, which says the same.
    pins = Pins(python=_python(python if python.startswith((">", "=")) else "", content, file))
    for package in _poetry_packages(document.get("package", []), holds):
        name, where = package["name"], _place(package, content, file)
        source = package.get("source", {})
        kind, url = source.get("type"), source.get("url")
        if kind == "git":
            commit = source.get("resolved_reference") or source["reference"]
            line = git_requirement(name, url, commit, source.get("subdirectory", ""))
        elif kind in ("directory", "file"):
            line = _path_requirement(url, file)
        elif kind == "url":
            line = f"{name} @ {url}"
        else:
            line = f"{name}=={package['version']}"
            if url:
                pins.indexes.append(Text.at(url, where))
        pins.requirements.append(Text.at(line, where))
        pins.note_wheels([entry["file"] for entry in package.get("files", [])])
    return pins


def _poetry_packages(packages: list[_Table], holds: MarkerTest) -> Iterator[_Table]:
    is_needed: dict[str, bool] = {}
    for package in packages:
        for name, edges in package.get("dependencies", {}).items():
            for edge in edges if isinstance(edges, list) else [edges]:
                marker = edge.get("markers", "") if isinstance(edge, dict) else ""
                is_needed[name.lower()] = is_needed.get(name.lower(), False) or holds(marker)
    for package in packages:
        groups = package.get("groups", [package.get("category", "main")])
        if "main" not in groups or package.get("optional"):
            continue
        marker = package.get("markers", "")
        if "groups" not in package and not is_needed.get(package["name"], True):
            continue
        if holds(marker.get("main", "") if isinstance(marker, dict) else marker):
            yield package


def read_pipfile_lock(file: str, content: str, holds: MarkerTest) -> Pins:
    """Read Pipenv's default packages."""
    document = json.loads(content)
    pins = Pins()
    if python := document["_meta"].get("requires", {}).get("python_version"):
        pins.python = Text.at(f"=={python}.*", location_of('"python_version"', content, file))
    for index in document["_meta"].get("sources", []):
        pins.indexes.append(Text.at(index["url"], location_of(index["url"], content, file)))
    for name, package in document["default"].items():
        if not holds(package.get("markers", "")):
            continue
        place = package.get("path") or package.get("file")
        if "git" in package:
            subdirectory = package.get("subdirectory", "")
            line = git_requirement(name, package["git"], package.get("ref", ""), subdirectory)
        elif place:
            line = f"{name} @ {place}" if "://" in place else _path_requirement(place, file)
        else:
            line = name + package.get("version", "")
        pins.requirements.append(Text.at(line, location_of(f'"{name}": {{', content, file)))
    return pins
