"""Choose among wheels by their tags, for another Python, glibc or processor than this machine's."""

from collections.abc import Iterable
from functools import cache

from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from envbuild.core.platform import Platform

# By glibc's minor version.
_LEGACY_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def best_wheel(files: Iterable[str], python: str, glibc: str, platform: Platform) -> str | None:
    """Return the wheel that pip would take: the most specific tag, then the highest build."""
    ranks = _tag_ranks(python, glibc, platform)
    candidates = []
    for file in files:
        _, _, build, tags = parse_wheel_filename(file)
        supported = [ranks[tag] for tag in tags if tag in ranks]
        if supported:
            candidates.append((-min(supported), build, file))
    if not candidates:
        return None
    _, _, best = max(candidates)
    return best


@cache
def _tag_ranks(python: str, glibc: str, platform: Platform) -> dict[Tag, int]:
    """Number the supported tags, from 0 for the most specific one."""
    major, minor = map(int, python.split(".")[:2])
    platforms = []
    for glibc_minor in range(int(glibc.split(".")[1]), 4, -1):
        platforms.append(f"manylinux_2_{glibc_minor}_{platform.machine}")
        if glibc_minor in _LEGACY_NAMES:
            platforms.append(f"{_LEGACY_NAMES[glibc_minor]}_{platform.machine}")
    platforms.append(f"linux_{platform.machine}")
    interpreter = f"cp{major}{minor}"
    abi = f"{interpreter}m" if minor < 8 else interpreter
    tags = [
        *cpython_tags((major, minor), [abi], platforms),
        *compatible_tags((major, minor), interpreter, platforms),
    ]
    return {tag: rank for rank, tag in enumerate(tags)}
