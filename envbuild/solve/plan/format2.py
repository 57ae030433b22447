"""Read locks of formats 1 and 2, which told secrets from other values by another rule.

Their hashes of the recipe depend on that rule, so it is kept here and must never change. A lock
whose hashes match by that rule gets today's hashes and masks in memory, and so stays current.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from envbuild.core.document import Text
from envbuild.core.files import key_of
from envbuild.core.report import Finding
from envbuild.core.secrets import mask_argument, mask_logins, public_url, without_login
from envbuild.lock.model import MASK, Lock, Source
from envbuild.solve.plan.model import Plan
from envbuild.solve.plan.sources import public_build_variables, settings_hash, settings_key
from envbuild.solve.recipe.assets import AssetRequest
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.loader import Cell
from envbuild.solve.recipe.model import Recipe

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY)($|_)", re.I)
_CONDA_TOKEN = re.compile(r"/t/[\w-]+(?=/)")
_QUERY_SECRET = re.compile(
    r"([?&][\w-]*(?:token|key|secret|password|signature|sig|credential)=)[^&\s'\"]+", re.IGNORECASE
)


def _masked(text: str) -> str:
    return _QUERY_SECRET.sub(r"\1***", _CONDA_TOKEN.sub("/t/***", mask_logins(text)))


def _build_settings(dependency: Dependency) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return a package's variables and arguments as the old rule masked them."""
    variables = {}
    for name, value in dependency.env.items():
        variables[name] = MASK if _SECRET_NAME.search(name) or _masked(value) != value else value
    return variables, dependency.arguments


def _asset_hash(asset: AssetRequest) -> str:
    source = "" if asset.kind == "path" else _masked(without_login(asset.source))
    return key_of(asset.kind, source, asset.name, asset.rev, asset.files, asset.sha256)


def _without_query(dependency: Dependency) -> Dependency:
    origin = dependency.origin
    if origin is None or origin.kind not in ("url", "wheels"):
        return dependency
    address = Text.at(origin.address.partition("?")[0], origin.address.where)
    return replace(dependency, origin=replace(origin, address=address))


def _recipe_hash(recipe: Recipe) -> str:
    """Hash the recipe by the old rule, which ignored the query of an address."""
    dependencies = {
        name: tuple(map(_without_query, entries)) for name, entries in recipe.dependencies.items()
    }
    return replace(recipe, dependencies=dependencies).meaning


def with_current_hashes(lock: Lock, cell: Cell) -> Lock:
    """Replace each hash that fits the recipe by the old rule with today's."""
    if lock.format > 2:
        return lock
    if lock.recipe == _recipe_hash(cell.recipe):
        lock = lock.model_copy(update={"recipe": cell.recipe.meaning})
    if lock.settings == settings_hash(cell, _build_settings, _asset_hash):
        lock = lock.model_copy(update={"settings": settings_key(cell)})
    hashes = {_asset_hash(asset): asset.meaning for asset in cell.recipe.assets or ()}
    assets = tuple(
        asset.model_copy(update={"asked": hashes.get(asset.asked, asset.asked)})
        for asset in lock.assets
    )
    return lock.model_copy(update={"assets": assets})


def _with_current_masks(source: Source, plan: Plan) -> Source:
    """Undo the old rule's masks with the recipe's values, and mask by today's rule."""
    planned = {wanted.name: wanted for wanted in plan.sources}.get(source.name)
    if planned is None:
        return source
    variables = {
        name: planned.env.get(name, MASK) if value == MASK else value
        for name, value in source.env.items()
    }
    arguments = tuple(mask_argument(word, planned.not_secret) for word in source.arguments)
    return source.model_copy(
        update={
            "env": public_build_variables(variables, planned.not_secret),
            "arguments": arguments,
            "address": public_url(source.address),
        }
    )


def upgraded(lock: Lock, plan: Plan) -> Lock:
    """Return a current lock of format 2 with today's hashes and masks."""
    lock = with_current_hashes(lock, plan.cell)
    sources = tuple(_with_current_masks(source, plan) for source in lock.sources)
    assets = tuple(
        asset.model_copy(update={"address": public_url(asset.address)}) for asset in lock.assets
    )
    return lock.model_copy(update={"sources": sources, "assets": assets})


def outdated_masks(stored: Lock, plan: Plan) -> Iterator[Finding]:
    """Yield a warning if the file holds a secret, or cannot show every change of an address."""
    if stored.format == 2 and upgraded(stored, plan) != stored:
        yield Finding(
            code="lock-masks-are-old",
            severity="warning",
            cause="the lock was written by an earlier rule for secrets, so it may hold one, "
            "or miss a change to the query of an address",
            fix="`envbuild lock` writes it anew. Revoke any secret that was committed with it.",
        )
