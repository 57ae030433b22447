"""Build a JSON schema of recipes for editors, from the reader's own keys and patterns.

It must never mark a recipe that envbuild accepts. So a key whose reader is not described here takes
any value, and what needs more than one value to judge is left to `envbuild check`.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from envbuild.core.platform import Platform
from envbuild.knowledge.catalog.search import known_packages
from envbuild.knowledge.compat.gpus import gpu_names
from envbuild.solve.recipe import assets, dependencies, loader, model, origins, values

Schema = dict[str, Any]

_DESCRIPTIONS = {
    "python": "The version of Python, such as 3.11.",
    "cuda": "The version of CUDA, such as 11.8, or cpu.",
    "torch": 'The version of torch, such as 2.3.1, or a range, such as ">=2.1,<2.4".',
    "torch_from": "Where torch comes from.",
    "gpus": "The GPUs to compile for, by name or by compute capability.",
    "driver": "The oldest NVIDIA driver on the target machines, such as 535.54.03.",
    "glibc": "The oldest glibc on the target machines, such as 2.28.",
    "gcc": "The major version of the gcc that compiles extensions.",
    "nvcc": "The version of the nvcc that compiles extensions.",
    "toolchain": "An image with nvcc and gcc to compile in.",
    "base": "An image to build on, in place of Debian.",
    "apt": "Debian packages.",
    "env": "Environment variables.",
    "smoke": "Commands that the smoke test also runs.",
    "project": "The checkout that this environment is for.",
    "rehearse": "Commands to rehearse in the project, or none. Default: its README's.",
    "scripts": "The project's main scripts, whose imports must work.",
    "as_of": "Prefer the releases of this day, such as 2023-09-08.",
    "dev": "Keep the compilers, ninja and git in the environment.",
    "slim": "Remove the device code for GPUs that `gpus` does not name.",
    "assets": "Pretrained weights and other files that travel with the environment.",
    "not_secret": "The variables and options that only look like secrets.",
    "gaps": "What was left out. A build is incomplete until the entry is deleted.",
    "departures": "How this recipe differs from what the repository asks for.",
    "indexes": "The repository's own package indexes, which the lock must agree with.",
    "hashes": "The hashes that the repository allows for its packages.",
    "read_from": "The files that `init` read, so that `make` notices a change.",
    "packages": "Python packages: libraries that envbuild knows, and your own sources.",
    "pip": "Python packages from pip's index.",
    "conda": "Packages from conda-forge.",
    "name": "The name of the image and of the other outputs.",
    "description": "What this environment is for.",
    "proven": "How far this recipe has been tested.",
    "extends": "A shipped recipe, or the path of a recipe, to start from.",
    "matrix": "Several environments in one file: lists of values, or a list of combinations.",
    "format": "The version of the recipe format.",
}
# envbuild reads every value as text, but an editor's YAML reader gives it one of these types.
_VALUE: Schema = {"type": ["string", "number", "boolean", "null"]}


def _any_case(pattern: str) -> str:
    """Make a pattern match in any case, as a schema takes no flags: `cu` gives `[Cc][Uu]`."""

    def both_cases(match: re.Match[str]) -> str:
        """Rewrite one letter or character class. An escape stays as it is."""
        token = match[0]
        letters = re.findall(r"(?<!\\)[a-z](?:-[a-z])?", token)
        if token.startswith("\\") or not letters:
            return token
        return f"[{''.join(letters).upper()}{token.strip('[]')}]"

    return re.sub(r"\\.|\[[^]]*\]|[a-z]", both_cases, pattern)


def _names(names: Iterable[str]) -> str:
    """Return a pattern for the names, in any case and with any separator between words."""
    spelled = (re.sub(r"[-_. ]", "[-_. ]+", name) for name in sorted(set(names)))
    return f"^(?:{_any_case('|'.join(spelled))})$"


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _word(pattern: str, *words: str) -> Schema:
    """Describe a value that matches the pattern, is one of `words`, or leaves the key open.

    Text beyond ASCII passes too, because envbuild reads full-width digits and curly quotes.
    """
    either = "|".join((pattern, *(word.replace("*", r"\*") for word in (*words, *values.OPEN))))
    return _VALUE | {"pattern": rf"^\s*(?:{_any_case(either)})\s*$|[^ -~\s]"}


def _one_or_more(item: Schema) -> Schema:
    return {"if": {"type": "array"}, "then": {"items": item}, "else": item}


def _value_or(mapping: Schema) -> Schema:
    """Describe a single value, or else a mapping of the given form."""
    return {"type": [*_VALUE["type"], "object"], **mapping}


def _keys(schemas: Mapping[str, Schema], aliases: Mapping[str, str]) -> Schema:
    """Describe a mapping for which editors offer the proper keys, and accept every spelling."""
    patterns: Schema = {}
    for key, schema in schemas.items():
        spellings = [alias for alias, proper in aliases.items() if proper == key]
        patterns[_names([key, *spellings])] = schema
    patterns["^<<$"] = {}  # YAML's merge key
    return {"properties": schemas, "patternProperties": patterns, "additionalProperties": False}


def _shapes() -> dict[object, Schema]:
    """Return the schema of each kind of value, by the function that reads it."""
    variables = _one_or_more(_value_or({"additionalProperties": _VALUE}))
    cuda, flag = _word(values.CUDA, *values.NO_DEVICE), _word("|".join(values.NO))
    platforms = (name.replace("-", "[-_/ ]") for name in values.PLATFORMS)
    sources = (re.sub("-", "[-_ ]", name) for name in values.TORCH_SOURCES)
    return {
        values.python: _word(values.PYTHON),
        values.cuda: cuda | {"examples": ["cpu"]},
        values.nvcc: cuda,
        values.torch: _VALUE,
        values.torch_source: _word("|".join(sources))
        | {"examples": sorted(set(values.TORCH_SOURCES.values()))},
        values.platform: _word("|".join(platforms)) | {"examples": [one.value for one in Platform]},
        values.gpus: _one_or_more(_VALUE | {"examples": gpu_names()}),
        values.driver: _word(values.DRIVER),
        values.glibc: _word(values.GLIBC),
        values.gcc: _word(values.GCC),
        values.image: _word(values.IMAGE),
        values.day: _word(values.DAY),
        values.flag: flag | {"examples": [True, False]},
        values.apt: _one_or_more(_VALUE),
        values.names: _one_or_more(_VALUE),
        values.commands: _one_or_more(_VALUE),
        values.commands_or_none: _one_or_more(_VALUE),
        values.variables: variables,
        origins.path: _VALUE,
        assets.read_assets: _one_or_more(_ref("asset")),
    }


def _asset() -> Schema:
    """Describe one entry of `assets`."""
    keys: dict[str, Schema] = {}
    for kind, options in assets.OPTIONS.items():
        keys |= dict.fromkeys((kind, *options), _VALUE)
    keys["files"] = _one_or_more(_VALUE)
    return _value_or(_keys(keys, assets.ALIASES))


def _package(shapes: Mapping[object, Schema]) -> Schema:
    """Describe what may follow a package's name."""
    described = dict.fromkeys(("version", *dependencies.ORIGINS, "rev", "subdir"), _VALUE) | {
        "env": shapes[values.variables],
        "port": shapes[values.flag],
        "editable": shapes[values.flag],
    }
    keys = {key: described.get(key, {}) for key in dependencies.KEYS}
    return _value_or(_keys(keys, dependencies.ALIASES))


def _settings(schemas: Mapping[str, Schema], package: Schema) -> Schema:
    """Describe a mapping with the keys of `schemas`, beside which a known package may stand."""
    keys, taken = _keys(schemas, model.ALIASES), {*model.KEYS, *model.ALIASES}
    names = (name for name in known_packages() if name.replace("-", "_") not in taken)
    return keys | {"patternProperties": keys["patternProperties"] | {_names(names): package}}


def _environment(shapes: Mapping[object, Schema]) -> dict[str, Schema]:
    """Return the schema of each key that describes the environment."""
    offered = {entry.name: _ref("package") for entry in known_packages().values()}
    packages = _value_or({"properties": offered, "additionalProperties": _ref("package")})
    packages["examples"] = sorted(offered)
    schemas = {key: shapes.get(model.READERS.get(key), {}) for key in model.KEYS}
    schemas["packages"] = _one_or_more(packages)
    schemas["pip"] = _one_or_more(_value_or({"additionalProperties": _ref("package")}))
    schemas["conda"] = _one_or_more(_value_or({"additionalProperties": _VALUE}))
    return schemas


def _matrix() -> Schema:
    """Describe `matrix`, which is a list of cells or a mapping of keys to lists."""
    cell = _settings({key: _ref(key) for key in model.KEYS}, _ref("package"))
    axes = {key: _one_or_more(_ref(key)) for key in model.KEYS}
    return {
        "if": {"type": "array"},
        "then": {"items": _value_or(cell)},
        "else": _value_or(_settings(axes, _one_or_more(_ref("package")))),
    }


def recipe_schema() -> Schema:
    """Return the whole schema."""
    shapes = _shapes()
    keys = _environment(shapes) | dict.fromkeys(loader.FILE_KEYS, _VALUE) | {"matrix": _matrix()}
    for key, description in _DESCRIPTIONS.items():
        keys[key] = keys[key] | {"description": description}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "envbuild recipe",
        "type": "object",
        **_settings({key: _ref(key) for key in keys}, _ref("package")),
        "definitions": keys | {"package": _package(shapes), "asset": _asset()},
    }
