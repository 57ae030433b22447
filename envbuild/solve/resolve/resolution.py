"""Read the output of a successful `uv pip compile`."""

from collections.abc import Mapping
from dataclasses import dataclass

from envbuild.store.uv import pins_in


@dataclass(frozen=True)
class Resolution:
    """These are the packages that uv chose, and which of them needs which."""

    # The version of each package that comes from an index.
    versions: Mapping[str, str]
    # The packages that uv took from an address, as `name @ URL`.
    by_address: tuple[str, ...]
    # The packages that each package needs directly.
    needs: Mapping[str, set[str]]


def read_resolution(output: str) -> Resolution:
    """Read lines such as `idna==3.7  # via requests`, as --annotation-style=line writes them."""
    by_address = []
    needs: dict[str, set[str]] = {}
    for line in output.splitlines():
        if line.startswith("#") or not line.strip():
            continue
        pin, has_dependents, dependents = line.partition("# via")
        name = pin.split("==")[0].split(" @ ")[0].strip()
        if " @ " in pin or (name and "==" not in pin):
            by_address.append(name)
        if has_dependents:
            for dependent in dependents.split(","):
                needs.setdefault(dependent.strip(), set()).add(name)
    return Resolution(pins_in(output), tuple(by_address), needs)
