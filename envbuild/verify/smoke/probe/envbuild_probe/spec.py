"""What the recipe promises: `smoke.json`, beside `smoke.py`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

SPEC_FILE = "smoke.json"
SPEC_FORMAT = 1
# The folder of the libraries' checks: MODULE.py runs if that module is installed.
LIBRARIES = "libraries"


@dataclass(frozen=True)
class Spec:
    # Each declared package with the modules to import. If none is given, its metadata lists them.
    imports: dict[str, list[str]]
    cuda: str | None
    commands: list[str]
    # For an environment that no recipe describes: what to import if it is there.
    if_present: dict[str, list[str]] = field(default_factory=dict)
    # Modules that cannot be imported without a GPU.
    gpu_modules: list[str] = field(default_factory=list)
    # The only architectures that a slim environment has code for, such as sm_90.
    slim_for: list[str] = field(default_factory=list)

    def encode(self) -> bytes:
        fields = {"format": SPEC_FORMAT, **vars(self)}
        return (json.dumps(fields, indent=2, sort_keys=True) + "\n").encode()


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_modules(value: object) -> bool:
    return isinstance(value, dict) and all(map(_is_texts, value.values()))


def read_spec(folder: Path) -> Spec:
    """The spec is empty if there is no file. Raises ValueError if the file is damaged."""
    try:
        fields = json.loads((folder / SPEC_FILE).read_bytes())
    except FileNotFoundError:
        return Spec({}, None, [])
    if not isinstance(fields, dict) or fields.get("format") != SPEC_FORMAT:
        raise ValueError(f"it is not in format {SPEC_FORMAT}")
    imports, cuda, commands = (fields.get(key) for key in ("imports", "cuda", "commands"))
    if_present = fields.get("if_present", {})
    if not _is_modules(imports) or not (_is_modules(if_present) and all(if_present.values())):
        raise ValueError("`imports` must map names to lists of modules")
    if not isinstance(commands, list) or not _is_texts(commands):
        raise ValueError("`commands` must be a list of texts")
    if cuda is not None and not isinstance(cuda, str):
        raise ValueError("`cuda` must be a version in quotes, or null")
    lists = {key: fields.get(key, []) for key in ("gpu_modules", "slim_for")}
    for key, texts in lists.items():
        if not _is_texts(texts):
            raise ValueError(f"`{key}` must be a list of texts")
    return Spec(imports or {}, cuda, commands, if_present, **lists)
