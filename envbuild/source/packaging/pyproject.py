"""Read what a pyproject.toml declares, in the standard tables and in Poetry's, uv's and PDM's."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.source.packaging.declarations import Declarations, locate
from envbuild.source.packaging.requirements_file import (
    PipOption,
    ReadFile,
    name_beside,
    requirements_in,
)

# Poetry's `^1.2.3` and `~1.2.3`.
_POETRY_RANGE = re.compile(r"([~^])((\d{1,9})(?:\.(\d{1,9}))?[\d.]*)")
_CLAUSE = re.compile(r"([<>]=?|[=!]=) *([\d.*]+)")


def read_pyproject(file: str, read_file: ReadFile) -> Declarations:
    """Read a pyproject.toml. A missing one declares nothing, and a broken one raises InputError.

    A value of the wrong type counts as missing.
    """
    content = read_file(file) or ""
    try:
        document = tomllib.loads(content)
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid TOML: {error}"
        raise InputError(cause, "Correct the file.", Location(file)) from None

    def located(values: Iterable[object]) -> tuple[Text, ...]:
        return tuple(locate(str(value), content, file) for value in values if value)

    def setting(table: dict[str, Any], key: str) -> Text | None:
        value = table.get(key)
        if not (value and isinstance(value, str)):
            return None
        return Text.at(value, locate(key, content, file).where)

    project = table_at(document, "project")
    build_system = table_at(document, "build-system")
    uv = table_at(document, "tool", "uv")

    requires = list(located(_list(project, "dependencies")))
    if not requires:
        dynamic = table_at(document, "tool", "setuptools", "dynamic", "dependencies")
        for path in _one_or_many(dynamic, "file"):
            requires += requirements_in(name_beside(file, str(path)), read_file)
    extras = table_at(project, "optional-dependencies")
    constraints = _list(uv, "constraint-dependencies") + _list(uv, "override-dependencies")
    return Declarations(
        name=setting(project, "name") or setting(table_at(document, "tool", "poetry"), "name"),
        python_requires=setting(project, "requires-python"),
        requires=tuple(requires),
        extras={name: located(needs) for name, needs in extras.items() if isinstance(needs, list)},
        build_requires=located(_list(build_system, "requires")),
        backend=setting(build_system, "build-backend"),
        backend_path=tuple(str(path) for path in _list(build_system, "backend-path")),
        tool_requires=located(_tool_requirements(document)),
        constraints=located(constraints),
        indexes=tuple(
            PipOption(option, locate(address, content, file))
            for option, address in _indexes(document)
        ),
    )


def table_at(value: Any, *keys: str) -> dict[str, Any]:
    """Return the table at this path of keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _list(table: dict[str, Any], key: str) -> list[Any]:
    value = table.get(key)
    return value if isinstance(value, list) else []


def _one_or_many(table: dict[str, Any], key: str) -> list[Any]:
    value = table.get(key, [])
    return value if isinstance(value, list) else [value]


def _tool_requirements(document: dict[str, Any]) -> Iterator[str]:
    """Yield Poetry's dependencies that are not optional, then uv's sources."""
    for name, value in table_at(document, "tool", "poetry", "dependencies").items():
        for alternative in value if isinstance(value, list) else [value]:
            if not table_at(alternative).get("optional"):
                yield as_requirement(name, alternative) + _poetry_marker(table_at(alternative))
    for name, value in table_at(document, "tool", "uv", "sources").items():
        if table_at(value):
            yield as_requirement(name, value)


def _poetry_marker(details: dict[str, Any]) -> str:
    """Write the conditions of one of Poetry's dependencies as pip's marker, or return ""."""
    conditions = []
    for sign, version in _CLAUSE.findall(_as_specifier(str(details.get("python", "")))):
        conditions.append(f"python_full_version {sign} '{version}'")
    if "platform" in details:
        conditions.append(f"sys_platform == '{details['platform']}'")
    if "markers" in details:
        conditions.append(f"({details['markers']})")
    return f" ; {' and '.join(conditions)}" if conditions else ""


def as_requirement(name: str, value: Any) -> str:
    """Write a dependency of Poetry, pixi or Pipenv, or one of uv's sources, as pip would."""
    if isinstance(value, list) and value:  # alternatives for several platforms
        value = value[0]
    details = value if isinstance(value, dict) else {"version": value}
    if "git" in details:
        address = f"git+{details['git']}"
        for key in ("rev", "ref", "tag", "branch"):
            if key in details:
                address += f"@{details[key]}"
                break
        if "subdirectory" in details:
            address += f"#subdirectory={details['subdirectory']}"
        return f"{name} @ {address}"
    if details.get("url"):
        return f"{name} @ {details['url']}"
    if "path" in details:
        return f"{name} @ ./{details['path']}"
    specifier = _as_specifier(str(details.get("version", "")).strip())
    return name if specifier in ("", "*") else f"{name} {specifier}"


def _as_specifier(version: str) -> str:
    """Write a version of Poetry's as pip would: `^1.2` is `>=1.2,<2`, `~1.2` is `>=1.2,<1.3`."""
    if poetry_range := _POETRY_RANGE.fullmatch(version):
        sign, lowest, major, minor = poetry_range.groups()
        if minor and (sign == "~" or major == "0"):
            return f">={lowest},<{major}.{int(minor) + 1}"
        return f">={lowest},<{int(major) + 1}"
    return re.sub(r"(?<=[\d*]) +(?=[<>!=])", ",", version)


def _indexes(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield pip's option and the address for each index that uv, Poetry or PDM is told to use."""
    for tool, key in (("uv", "index"), ("poetry", "source"), ("pdm", "source")):
        for index in _list(table_at(document, "tool", tool), key):
            if url := table_at(index).get("url"):
                yield "--extra-index-url", str(url)
    for option in ("index-url", "extra-index-url", "find-links"):
        for address in _one_or_many(table_at(document, "tool", "uv"), option):
            yield f"--{option}", str(address)
