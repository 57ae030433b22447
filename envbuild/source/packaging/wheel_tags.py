"""Which wheels install on a given Python and glibc."""

from collections.abc import Iterable
from functools import cache

from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from envbuild.core.platform import PLATFORM

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@cache
def _ranks(python: str, glibc: str) -> dict[Tag, int]:
    major, minor = map(int, python.split(".")[:2])
    platforms = []
    for oldest in range(int(glibc.split(".")[1]), 4, -1):
        names = (f"manylinux_2_{oldest}", _OLD_NAMES.get(oldest))
        platforms += [f"{name}_{PLATFORM.machine}" for name in names if name]
    platforms.append(f"linux_{PLATFORM.machine}")
    abi = f"cp{major}{minor}" + ("m" if minor < 8 else "")
    tags = [
        *cpython_tags((major, minor), [abi], platforms),
        *compatible_tags((major, minor), f"cp{major}{minor}", platforms),
    ]
    return {tag: rank for rank, tag in enumerate(tags)}


def best_wheel(files: Iterable[str], python: str, glibc: str) -> str | None:
    """The one that pip would take: the most specific tag, then the highest build number."""
    ranks = _ranks(python, glibc)
    fitting = []
    for file in files:
        _, _, build, tags = parse_wheel_filename(file)
        if tags & ranks.keys():
            fitting.append((-min(ranks[tag] for tag in tags & ranks.keys()), build, file))
    return max(fitting)[2] if fitting else None
