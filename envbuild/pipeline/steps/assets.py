"""Pin a recipe's assets. One that `init` guessed and that does not exist becomes a gap."""

from dataclasses import replace
from pathlib import Path

import requests

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.events import warn
from envbuild.init.recipe_file import unedited_body
from envbuild.init.writing import leave_out, read_back
from envbuild.lock.model import Lock
from envbuild.pipeline.remarks import gap_name_of
from envbuild.solve.assets.pinning import WebPage, with_assets
from envbuild.solve.plan.sources import settings_key
from envbuild.solve.recipe.assets import AssetRequest
from envbuild.solve.recipe.loader import Cell
from envbuild.store import http
from envbuild.store.downloads import Downloader
from envbuild.store.settings import pip_mirrors


def _does_not_exist(asset: AssetRequest, error: EnvbuildError) -> bool:
    """Return whether a server or a library has said so. Any other failure may pass."""
    if isinstance(error, InputError):
        return not isinstance(error, WebPage)
    if asset.kind in ("url", "torch_hub"):
        try:
            http.get(asset.source, pip_mirrors().transport).close()
        except requests.RequestException as answer:
            return http.is_not_found(answer)
    return False


def pin_assets(lock: Lock, cell: Cell, downloader: Downloader, earlier: Lock | None) -> Lock:
    """Add the assets to the lock. Only a recipe that no person has edited may lose one."""
    try:
        return with_assets(lock, cell, downloader, earlier)
    except EnvbuildError as error:
        where, body = error.where, unedited_body(cell.file)
        asset = next((asset for asset in cell.recipe.assets or () if asset.where == where), None)
        if body is None or downloader.offline or not (asset and where and where.line):
            raise
        if not _does_not_exist(asset, error):
            fix = f"{error.fix} To do without this asset, delete its line."
            raise type(error)(error.cause, fix, where) from None
        why = " ".join(error.cause.split())
        what = f"the weights {asset.name} were left out: {why}"
        text = leave_out(cell.file, body, where.line, gap_name_of(asset), what)
        warn(f"{where}: {what}")
    cell = replace(cell, recipe=read_back(text, Path(where.file)))
    lock = lock.model_copy(update={"settings": settings_key(cell)})
    return pin_assets(lock, cell, downloader, earlier)
