"""Leave packages out of a lock, or take them from somewhere else."""

from collections.abc import Collection

from envbuild.lock.model import Lock, Source
from envbuild.lock.provided import provided_by

_UNPINNED = {
    **dict.fromkeys(("version", "archive", "commit", "download", "sdist")),
    "kind": "path",
    "address": "",
}


def on_disk(source: Source) -> Source:
    """Return a source with the same build settings, but for whatever files the user names."""
    return source.model_copy(update=_UNPINNED)


def select(lock: Lock, without: Collection[str], given: Collection[str]) -> Lock:
    """Return the lock of what is really installed.

    `without` holds the names of --without, and `given` those of --source.
    """
    dropped = {*without, *given}
    locked_sources = {source.name: source for source in lock.sources}
    sources = [source for source in lock.sources if source.name not in dropped]
    for name in given:
        sources.append(on_disk(locked_sources.get(name) or Source(name=name, kind="path")))
    conda = []
    for package in lock.conda:
        if dropped.isdisjoint([package.name, *provided_by([package])]):
            conda.append(package)
    return lock.model_copy(
        update={
            "conda": tuple(conda),
            "wheels": tuple(wheel for wheel in lock.wheels if wheel.name not in dropped),
            "sources": tuple(sorted(sources, key=lambda source: source.name)),
            "imports": {name: lock.imports[name] for name in lock.imports if name not in without},
        }
    )
