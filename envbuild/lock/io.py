"""Read and write locks: JSON with one file to a line, so that an update reads well as a diff."""

import json
from pathlib import Path

from pydantic import ValidationError

from envbuild.core.errors import InputError, Location
from envbuild.lock.model import Lock

FORMAT = 3
MAX_BYTES = 16 << 20
_RELOCK = "Restore the file, or write a new one with `envbuild lock RECIPE --upgrade`."


def _as_json(value: object, indent: str) -> str:
    """Write a value as indented JSON. A file, known by its `sha256`, stays on one line."""
    inner = indent + "  "
    if isinstance(value, dict) and value and "sha256" not in value:
        lines = [f"{inner}{json.dumps(key)}: {_as_json(value[key], inner)}" for key in value]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value:
        lines = [inner + _as_json(item, inner) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value)


def dump_lock(lock: Lock) -> str:
    """Return a lock's text. Defaults are left out, except for the format and the platform."""
    fields: dict[str, object] = {"format": lock.format}
    if lock.format > 1:
        fields["platform"] = lock.platform
    fields |= lock.model_dump(mode="json", exclude_defaults=True)
    return _as_json(fields, "") + "\n"


def parse_lock(content: bytes, name: str) -> Lock:
    """Parse a lock of any format up to this one. Errors call the file `name`."""
    if len(content) > MAX_BYTES:
        raise InputError(f"a lock is at most {MAX_BYTES >> 20} MiB", _RELOCK, Location(name))
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        where = Location(name, getattr(error, "lineno", None))
        cause = getattr(error, "msg", "it is not JSON")
        raise InputError(f"the lock is damaged: {cause}", _RELOCK, where) from None
    stated_format = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(stated_format, int) and stated_format > FORMAT:
        cause = f"the lock has format {stated_format}, and this envbuild reads up to {FORMAT}"
        raise InputError(cause, "Upgrade envbuild.", Location(name))
    if isinstance(fields, dict):
        fields.setdefault("format", 1)
    try:
        return Lock.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "its top"
        cause = f"the lock is damaged at {field}: {first['msg']}"
        raise InputError(cause, _RELOCK, Location(name)) from None


def read_lock(path: Path) -> Lock:
    """Read a lock as it is stored. One of format 1 has no build settings: the planner adds them."""
    with path.open("rb") as file:
        return parse_lock(file.read(MAX_BYTES + 1), str(path))
