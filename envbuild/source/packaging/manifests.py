"""Read what pixi's manifest and a Pipfile ask for on Linux."""

import tomllib
from typing import Any, NamedTuple

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.source.packaging.declarations import locate
from envbuild.source.packaging.pyproject import as_requirement, table_at


class ProjectManifest(NamedTuple):
    """These are the packages of a project's default environment."""

    # As conda's specs, and as pip's requirements.
    conda: list[Text]
    pip: list[Text]
    indexes: list[Text]


def read_manifest(file: str, content: str) -> ProjectManifest:
    """Read pixi.toml, pixi's tables in pyproject.toml, or a Pipfile."""
    try:
        document = tomllib.loads(content)
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid TOML: {error}"
        raise InputError(cause, "Correct the file.", Location(file)) from None
    if file.endswith("pyproject.toml"):
        document = table_at(document, "tool", "pixi")

    def at(name: str, line: str) -> Text:
        return Text.at(line, locate(name, content, file).where)

    manifest = ProjectManifest([], [], [])
    for table in _default_tables(document):
        for name, value in table_at(table, "dependencies").items():
            version = table_at(value).get("version", "*") if isinstance(value, dict) else value
            build = table_at(value).get("build", "")
            spec = f"{name} {str(version).replace(' ', '').removeprefix('==')} {build}"
            manifest.conda.append(at(name, spec.strip()))
        for key in ("pypi-dependencies", "packages"):
            for name, value in table_at(table, key).items():
                manifest.pip.append(at(name, as_requirement(name, value)))
                if "://" in (index := str(table_at(value).get("index"))):
                    manifest.indexes.append(at(name, index))
        options = table_at(table, "pypi-options")
        extra = options.get("extra-index-urls")
        for address in [options.get("index-url"), *(extra if isinstance(extra, list) else ())]:
            if isinstance(address, str):
                manifest.indexes.append(at(address, address))
    if python := table_at(document, "requires").get("python_version"):
        manifest.conda.append(at("python_version", f"python {python}"))
    return manifest


def _default_tables(document: dict[str, Any]) -> list[dict[str, Any]]:
    """List the top level and the features of the default environment, each with Linux's part."""
    default = table_at(document, "environments").get("default")
    features = table_at(default).get("features") if isinstance(default, dict) else default
    tables = [document]
    for feature in features if isinstance(features, list) else ():
        tables.append(table_at(document, "feature", str(feature)))
    for table in list(tables):
        tables += [table_at(table, "target", target) for target in ("unix", "linux", "linux-64")]
    return tables
