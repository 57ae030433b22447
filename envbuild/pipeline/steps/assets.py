"""Pin a recipe's assets. One that `init` guessed and that does not exist becomes a gap."""

import requests

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.init.recipe_file import RecipeFile
from envbuild.init.repair.diagnoses import DeadAsset, NetworkFailure
from envbuild.lock.model import Lock
from envbuild.pipeline.repair import Attempt, run_with_repairs
from envbuild.solve.assets.pinning import WebPage, with_assets
from envbuild.solve.plan.sources import settings_key
from envbuild.solve.recipe.assets import AssetRequest
from envbuild.solve.recipe.loader import Cell
from envbuild.store import http
from envbuild.store.downloads import Downloader
from envbuild.store.settings import pip_mirrors


def pin_assets(lock: Lock, cell: Cell, downloader: Downloader, earlier: Lock | None) -> Lock:
    """Add the assets to the lock. Only a recipe that no person has edited may lose one."""

    def attempt(current: Cell) -> Attempt[Lock]:
        """Pin the assets of the recipe as it is now."""
        unpinned = lock
        if current is not cell:  # an asset was dropped
            unpinned = lock.model_copy(update={"settings": settings_key(current)})
        try:
            return Attempt(with_assets(unpinned, current, downloader, earlier))
        except EnvbuildError as error:
            if downloader.offline or not RecipeFile.read(cell.file).is_unedited():
                raise
            return _diagnose(error, current)

    return run_with_repairs(cell, attempt)


def _diagnose(error: EnvbuildError, cell: Cell) -> Attempt[Lock]:
    """Tell an asset that does not exist from one that cannot be reached just now."""
    assets_by_line = {asset.where: asset for asset in cell.recipe.assets or ()}
    if error.where is None or error.where not in assets_by_line:
        return Attempt(error)
    asset = assets_by_line[error.where]
    if _does_not_exist(asset, error):
        return Attempt(error, (DeadAsset(asset, " ".join(error.cause.split())),))
    fix = f"{error.fix} To do without this asset, delete its line."
    return Attempt(type(error)(error.cause, fix, error.where), (NetworkFailure(),))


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
