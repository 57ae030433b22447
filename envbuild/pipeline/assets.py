"""Pin a recipe's assets. An asset that `init` guessed never makes locking fail."""

from dataclasses import replace
from pathlib import Path

from envbuild.assets.pinning import with_assets
from envbuild.core.errors import EnvbuildError
from envbuild.core.events import warn
from envbuild.init.seal import unedited_body
from envbuild.init.writing import comment_out, read_back
from envbuild.lock.model import Lock
from envbuild.plan.sources import settings_key
from envbuild.recipe.loader import Cell
from envbuild.store.downloads import Downloader


def pin_assets(lock: Lock, cell: Cell, downloader: Downloader, earlier: Lock | None) -> Lock:
    """In a recipe that no person has edited, an unavailable asset becomes a comment."""
    try:
        return with_assets(lock, cell, downloader, earlier)
    except EnvbuildError as error:
        where, body = error.where, unedited_body(cell.file)
        is_listed = any(request.where == where for request in cell.recipe.assets or ())
        if body is None or not (where and where.line and is_listed) or downloader.offline:
            raise
        why = f"left out, so the code must download it: {' '.join(error.cause.split())}"
        text = comment_out(cell.file, body, where.line, why)
        warn(f"{where}: this asset is {why}")
    cell = replace(cell, recipe=read_back(text, Path(where.file)))
    lock = lock.model_copy(update={"settings": settings_key(cell)})
    return pin_assets(lock, cell, downloader, earlier)
