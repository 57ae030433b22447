"""Write a self-contained recipe from a lock, for a bundle that carries its sources.

The original recipe will not do: it may extend other files, and its addresses may hold passwords.
"""

import glob
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

import yaml

from envbuild.core.platform import Platform
from envbuild.core.target import Target
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import CPU
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.io import dump_lock
from envbuild.lock.model import Asset, Lock, Source
from envbuild.solve.plan.completing import with_recipe_hashes
from envbuild.solve.plan.planning import load_cell, plan_locked
from envbuild.solve.recipe.model import NOT_FOR_CONDA


def _without_empty(fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value}


def _patch_files(source: Source) -> dict[str, bytes]:
    """Return the content of each of a source's patches, by the name of its file."""
    patches = enumerate(source.patches)
    return {f"{source.name}-{number}.patch": patch.content for number, patch in patches}


def _package(source: Source, archive: Path) -> dict[str, object]:
    """Return a source's entry under `packages`, which builds it from its archive."""
    settings = source.model_dump(include={"subdir", "env", "port", "editable"})
    settings["arguments"] = [shlex.quote(argument) for argument in source.arguments]
    return _without_empty({"path": archive.name, **settings, "patches": list(_patch_files(source))})


def _merged(assets: Iterable[Asset]) -> tuple[Asset, ...]:
    """Join the assets for one model, since `timm: NAME` and `hf: NAME` may both lead to it."""
    merged: dict[object, Asset] = {}
    for asset in assets:
        key = asset.kind, asset.name, asset.revision
        first = merged.get(key, asset)
        files = tuple(dict.fromkeys((*first.files, *asset.files)))
        merged[key] = first.model_copy(update={"files": files})
    return tuple(merged.values())


def _asset(asset: Asset) -> dict[str, object]:
    """Return an entry for `assets`. Its path need not exist, as --files finds it in the bundle."""
    if asset.kind == "hf":
        files = [glob.escape(file.path) for file in asset.files]
        fields = {"hf": asset.name, "rev": asset.revision, "files": files}
    else:
        fields = {asset.kind: asset.address or f"assets/{asset.name}", "to": asset.name}
    return _without_empty(fields | {"license": asset.license})


def _recipe(lock: Lock, target: Target, archives: Mapping[str, Path]) -> dict[str, object]:
    """Return the recipe's keys and values, some of which may be empty."""
    pins = {wheel.name: f"=={wheel.version}" for wheel in lock.wheels}
    declared = (name for name in lock.imports if name not in (*archives, "torch"))
    conda = []
    for package in lock.conda:
        is_implied = package.core or package.name in NOT_FOR_CONDA or package.name in lock.imports
        if not is_implied and not known_package(package.name):
            conda.append(package.name)
    return {
        "name": target.name,
        "python": leading(lock.python, 2),
        "cuda": lock.torch.cuda or CPU,
        "torch": lock.torch.version,
        "torch_from": lock.torch.source,
        "gpus": list(target.gpus),
        "platform": lock.platform.value if lock.platform is Platform.AARCH64 else None,
        "driver": target.driver,
        "glibc": lock.glibc,
        "toolchain": lock.toolchain.image,
        "base": lock.base_image,
        "packages": {
            source.name: _package(source, archives[source.name]) for source in lock.sources
        },
        "pip": [name + pins.get(name, "") for name in declared],
        "conda": conda,
        "apt": [package.name for package in lock.apt],
        "assets": list(map(_asset, lock.assets)),
        "env": dict(target.variables),
        "not_secret": list(target.not_secret),
        "smoke": list(target.smoke),
        "gaps": [{"name": name, "what": what} for name, what in target.gaps],
    }


def write_standalone(
    lock: Lock, target: Target, archives: Mapping[str, Path], folder: Path
) -> list[Path]:
    """Write the recipe, its patches and its lock. The caller puts `archives` beside them."""
    # The new recipe has an asset that could not be reached only among its gaps.
    lock = lock.model_copy(update={"assets": _merged(lock.assets), "unreached_assets": ()})
    files: dict[str, bytes] = {}
    for source in lock.sources:
        files |= _patch_files(source)
    recipe_name = f"{target.name}.yaml"
    fields = _without_empty(_recipe(lock, target, archives))
    files[recipe_name] = yaml.safe_dump(fields, sort_keys=False).encode()
    for name, content in files.items():
        (folder / name).write_bytes(content)

    # Give the lock the hashes of the new recipe, so that it is current for that one.
    cell = load_cell(str(folder / recipe_name))
    assets = tuple(
        asset.model_copy(update={"asked": request.meaning, "chosen_for": ""})
        for asset, request in zip(lock.assets, cell.recipe.assets or (), strict=True)
    )
    new_lock = with_recipe_hashes(
        lock.model_copy(update={"assets": assets}), plan_locked(cell, lock)
    )
    lock_file = folder / f"{target.name}.lock.json"
    lock_file.write_text(dump_lock(new_lock))
    return [*(folder / name for name in files), lock_file]
