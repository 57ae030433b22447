"""Ask the user's conda-forge channel which builds of torch it has, if it can be reached."""

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import warn
from envbuild.knowledge.compat.builds import TorchBuild
from envbuild.solve.plan.choice import BuildQuery, Pick
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader

# `init` also works with no network, so it does not wait long.
_PATIENCE_SECONDS = 30


def ask_channel(query: BuildQuery, pick: Pick) -> tuple[TorchBuild, ...] | None:
    """List the channel's builds, or warn and return None."""
    from envbuild.solve.resolve.channel import Channel  # slow to import

    try:
        with open_cache() as cache:
            return Channel(Downloader(cache), patience=_PATIENCE_SECONDS).torch_builds(query, pick)
    except EnvbuildError as error:
        warn(f"locking will tell whether conda-forge has the chosen torch, for now {error.cause}")
        return None
