"""Describe the build of torch that a lock holds, whatever the tables and the channel now say."""

from dataclasses import replace

from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import COMPANIONS, ReadyBuild, TorchBuild, find_build
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.model import Lock
from envbuild.lock.provided import index_name


def locked_build(lock: Lock) -> TorchBuild:
    """Return the lock's build. One from conda-forge offers just what the lock took beside it."""
    torch = lock.torch
    build = find_build(leading(torch.version, 3), torch.cuda, torch.source, lock.platform)
    if build.source != "conda-forge":
        return build
    python, companions = leading(lock.python, 2), {}
    # None says that the library does not come from conda-forge.
    decided: dict[str, ReadyBuild | None] = {}
    for name in [source.name for source in lock.sources] + [wheel.name for wheel in lock.wheels]:
        if (entry := known_package(name)) and entry.follows_torch:
            decided[entry.name] = None
    for file in lock.conda:
        name = index_name(file.name)
        if name in COMPANIONS:
            companions[name] = {file.version: python}
        elif (entry := known_package(name)) and entry.follows_torch:
            decided[name] = ReadyBuild.of_file(file.file, lock.machine_code.get(name, ()))
    build = replace(build, python=python, offers=companions, confirmed=True)
    return build.with_decided(decided)
