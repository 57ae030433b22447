"""Write an environment as a bundle, a wheelhouse or a delta, whole or in volumes."""

from collections.abc import Mapping
from pathlib import Path

from envbuild.build.install.environment import Environment
from envbuild.core.report import Output
from envbuild.core.target import Target
from envbuild.ship.bundle.archive import ChangedFileError, write_tar, write_volumes
from envbuild.ship.bundle.compiled.contents import compiled_contents
from envbuild.ship.bundle.contents import bundle_contents, wheelhouse_contents
from envbuild.ship.bundle.delta import delta_contents
from envbuild.ship.bundle.forms import BundleForm
from envbuild.ship.bundle.signature import signed
from envbuild.store.cache import Cache
from envbuild.store.signatures import SigningKey


def write_bundle(
    environment: Environment,
    cache: Cache,
    out: Path,
    *,
    form: BundleForm = "whole",
    split: int | None = None,
    since: Path | None = None,
    extra: Mapping[str, Path] | None = None,
    key: SigningKey | None = None,
    target: Target | None = None,
) -> tuple[Output, ...]:
    """Write OUT/NAME[.wheels|.compiled][.delta].tar, or its volumes and their join script.

    `split` is the size of a volume, and `since` the bundle that a delta starts from.
    `extra` adds files by their path in a whole bundle, and keeps every locked file byte for byte.
    `key` signs it. With `target`, an image can later be made from a whole bundle alone.
    """
    with cache.scratch("pack") as scratch:
        if form == "compiled":
            contents = compiled_contents(environment, scratch)
        elif form == "wheels":
            contents = wheelhouse_contents(environment)
        else:
            contents = bundle_contents(environment, cache, extra, target)
        contents = signed(contents, key)
        if since:
            contents = signed(delta_contents(contents, since), key)
        try:
            if split:
                return write_volumes(contents, out, split)
            return write_tar(contents, out)
        except ChangedFileError as error:
            # Drop a damaged file from the cache, so that the next run makes it anew.
            entry = error.path.parent
            if entry.parent.parent == cache.root:
                cache.discard(entry.parent.name, entry.name)
            raise
