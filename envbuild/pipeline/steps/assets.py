"""Pin a recipe's assets. One that `init` guessed and that cannot be had becomes a gap.

An asset that does not exist is taken out of the recipe. One that cannot be reached stays there, and
only the lock goes without it, so that the next run tries again.
"""

from collections.abc import Collection

import requests

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.events import warn
from envbuild.init.recipe_file import RecipeFile, gap_name_of
from envbuild.init.repair.diagnoses import DeadAsset, NetworkFailure
from envbuild.lock.model import Lock
from envbuild.pipeline.repair import Attempt, run_with_repairs
from envbuild.solve.assets.pinning import Untrustworthy, WebPage, with_assets
from envbuild.solve.plan.locks import readable_lock
from envbuild.solve.plan.sources import settings_key
from envbuild.solve.recipe.assets import AssetRequest
from envbuild.solve.recipe.loader import Cell
from envbuild.store import http
from envbuild.store.downloads import Downloader
from envbuild.store.settings import pip_mirrors


def pin_assets(
    lock: Lock,
    cell: Cell,
    downloader: Downloader,
    earlier: Lock | None,
    without: Collection[str] = (),
) -> Lock:
    """Add the assets to the lock. Only one that no person has asked for may be left out.

    An asset that `earlier` could not reach is tried again, unless `without` names it.
    """
    pinning = _RepairablePinning(lock, cell, downloader, earlier)
    for asset in cell.recipe.assets or ():
        is_given_up = downloader.offline or gap_name_of(asset) in without
        if is_given_up and earlier and asset.meaning in earlier.unreached_assets:
            pinning.unreached.add(asset.meaning)
    return run_with_repairs(cell, pinning.attempt)


class _RepairablePinning:
    """Pinning as a step of the repair loop. A server that fails is not asked a second time."""

    def __init__(
        self, lock: Lock, cell: Cell, downloader: Downloader, earlier: Lock | None
    ) -> None:
        self._lock = lock
        self._cell = cell
        self._downloader = downloader
        self._earlier = earlier
        self.unreached: set[str] = set()

    def attempt(self, cell: Cell) -> Attempt[Lock]:
        """Pin the assets of the recipe as it is now."""
        lock = self._lock
        if cell is not self._cell:  # an asset was dropped
            lock = lock.model_copy(update={"settings": settings_key(cell)})
        assets_by_line = {asset.where: asset for asset in cell.recipe.assets or ()}
        while True:
            try:
                pinned = with_assets(lock, cell, self._downloader, self._earlier, self.unreached)
                return Attempt(pinned)
            except EnvbuildError as error:
                asset = assets_by_line.get(error.where) if error.where else None
                if asset is None or self._downloader.offline or isinstance(error, Untrustworthy):
                    raise
                if failure := self._failure(error, asset, cell):
                    return failure
                warn(f"{asset.where}: {error.cause}")
                self.unreached.add(asset.meaning)

    def _failure(
        self, error: EnvbuildError, asset: AssetRequest, cell: Cell
    ) -> Attempt[Lock] | None:
        """Diagnose an asset's error, or return None if the lock may go without the asset."""
        is_guess = RecipeFile.read(cell.file).is_unedited()
        stored = readable_lock(cell)  # `earlier` is None in an upgrade
        was_unreached = stored is not None and asset.meaning in stored.unreached_assets
        if not is_guess and not was_unreached:
            return Attempt(error)
        if _does_not_exist(asset, error):
            return Attempt(error, (DeadAsset(asset, " ".join(error.cause.split())),))
        # A server that is down for a minute must not cost a pin that the lock already has.
        if stored and any(pin.asked == asset.meaning for pin in stored.assets):
            fix = f"{error.fix} To do without this asset, delete its line."
            return Attempt(type(error)(error.cause, fix, error.where), (NetworkFailure(),))
        return None


def _does_not_exist(asset: AssetRequest, error: EnvbuildError) -> bool:
    """Return whether a server or a library has said so. Any other failure may be temporary."""
    if isinstance(error, InputError):
        return not isinstance(error, WebPage)
    if asset.kind in ("url", "torch_hub"):
        try:
            http.get(asset.source, pip_mirrors().transport).close()
        except requests.RequestException as answer:
            return http.is_not_found(answer)
    return False
