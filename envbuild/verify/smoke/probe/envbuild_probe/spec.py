"""Read and write `smoke.json`, which lies beside `smoke.py` and says what the recipe promises."""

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
    """An environment is tested against these promises. Older bundles lack the later fields."""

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
    # The project's main scripts, if the recipe names them.
    scripts: list[str] = field(default_factory=list)

    def encode(self) -> bytes:
        """Return the content of smoke.json."""
        fields = {"format": SPEC_FORMAT, **vars(self)}
        return (json.dumps(fields, indent=2, sort_keys=True) + "\n").encode()


def _is_list_of_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _maps_to_lists(value: object) -> bool:
    return isinstance(value, dict) and all(map(_is_list_of_strings, value.values()))


def read_spec(folder: Path) -> Spec:
    """Return a folder's spec, or an empty one if it has none. A damaged one is a ValueError."""
    try:
        fields = json.loads((folder / SPEC_FILE).read_bytes())
    except FileNotFoundError:
        return Spec({}, None, [])
    if not isinstance(fields, dict) or fields.get("format") != SPEC_FORMAT:
        raise ValueError(f"it is not in format {SPEC_FORMAT}")
    fields = {"cuda": None, "if_present": {}, "gpu_modules": [], "slim_for": [], **fields}
    fields.setdefault("scripts", [])
    is_if_present_valid = _maps_to_lists(fields["if_present"]) and all(
        fields["if_present"].values()
    )
    if not _maps_to_lists(fields.get("imports")) or not is_if_present_valid:
        raise ValueError("`imports` must map names to lists of modules")
    for key in ("commands", "gpu_modules", "slim_for", "scripts"):
        if not _is_list_of_strings(fields.get(key)):
            raise ValueError(f"`{key}` must be a list of texts")
    if fields["cuda"] is not None and not isinstance(fields["cuda"], str):
        raise ValueError("`cuda` must be a version in quotes, or null")
    return Spec(
        imports=fields["imports"],
        cuda=fields["cuda"],
        commands=fields["commands"],
        if_present=fields["if_present"],
        gpu_modules=fields["gpu_modules"],
        slim_for=fields["slim_for"],
        scripts=fields["scripts"],
    )
