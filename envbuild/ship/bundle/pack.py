"""Write an environment as a bundle, a wheelhouse or a delta, whole or in volumes."""

from collections.abc import Mapping
from pathlib import Path

from envbuild.build.install.environment import Environment
from envbuild.core.report import Output
from envbuild.ship.bundle.archive import ChangedFileError, write_tar, write_volumes
from envbuild.ship.bundle.compiled.contents import compiled_contents
from envbuild.ship.bundle.contents import bundle_contents, wheelhouse_contents
from envbuild.ship.bundle.delta import delta_contents
from envbuild.ship.bundle.forms import BundleForm
from envbuild.ship.bundle.members import BundleContents
from envbuild.store.cache import Cache


def write_bundle(
    environment: Environment,
    cache: Cache,
    out: Path,
    *,
    split: int | None = None,
    since: Path | None = None,
    form: BundleForm = "whole",
    wheels_only: bool = False,
    compiled_only: bool = False,
    extra: Mapping[str, Path] | None = None,
) -> tuple[Output, ...]:
    """Write OUT/NAME[.wheels|.compiled][.delta].tar, or its volumes and their join script.

    `extra` adds files by their path in a whole bundle, and keeps every locked file byte for byte.
    """
    with cache.scratch("pack") as scratch:
        if compiled_only or form == "compiled":
            contents = compiled_contents(environment, scratch)
        elif wheels_only or form == "wheels":
            contents = wheelhouse_contents(environment)
        else:
            contents = bundle_contents(environment, cache, extra)
        if since:
            contents = delta_contents(contents, since)
        return _write(contents, cache, out, split)


def _write(
    contents: BundleContents, cache: Cache, out: Path, split: int | None
) -> tuple[Output, ...]:
    try:
        return write_volumes(contents, out, split) if split else write_tar(contents, out)
    except ChangedFileError as error:
        entry = error.path.parent
        if entry.parent.parent == cache.root:
            cache.discard(entry.parent.name, entry.name)
        raise
