"""Write a recipe that stands for a lock, and needs no other file of its maker's.

The maker's own may extend others, and its addresses may hold passwords.
"""

import glob
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

import yaml

from envbuild.core.target import Target
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import CPU
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.io import dump_lock
from envbuild.lock.model import Asset, Lock, Source
from envbuild.solve.plan.locking import signed
from envbuild.solve.plan.planning import load_cell, plan_locked
from envbuild.solve.recipe.model import NOT_FOR_CONDA


def _filled(fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value}


def _patch_files(source: Source) -> dict[str, bytes]:
    return {f"{source.name}-{n}.patch": patch.content for n, patch in enumerate(source.patches)}


def _package(source: Source, archive: Path) -> dict[str, object]:
    settings = source.model_dump(include={"subdir", "env", "port", "editable"})
    settings["arguments"] = [shlex.quote(argument) for argument in source.arguments]
    return _filled({"path": archive.name, **settings, "patches": list(_patch_files(source))})


def _merged(assets: Iterable[Asset]) -> tuple[Asset, ...]:
    """`timm: NAME` and `hf: NAME` may have led to one model, which a recipe names only once."""
    merged: dict[object, Asset] = {}
    for asset in assets:
        first = merged.get(key := (asset.kind, asset.name, asset.revision), asset)
        files = tuple(dict.fromkeys((*first.files, *asset.files)))
        merged[key] = first.model_copy(update={"files": files})
    return tuple(merged.values())


def _asset(asset: Asset) -> dict[str, object]:
    """A path need not exist, since --files finds the locked files in the bundle."""
    if asset.kind == "hf":
        files = [glob.escape(file.path) for file in asset.files]
        fields = {"hf": asset.name, "rev": asset.revision, "files": files}
    else:
        fields = {asset.kind: asset.address or f"assets/{asset.name}", "to": asset.name}
    return _filled(fields | {"license": asset.license})


def _recipe(lock: Lock, target: Target, archives: Mapping[str, Path]) -> dict[str, object]:
    pins = {wheel.name: f"=={wheel.version}" for wheel in lock.wheels}
    declared = (name for name in lock.imports if name not in (*archives, "torch"))
    conda = (one.name for one in lock.conda if not one.core and one.name not in NOT_FOR_CONDA)
    return {
        "name": target.name,
        "python": leading(lock.python, 2),
        "cuda": lock.torch.cuda or CPU,
        "torch": lock.torch.version,
        "torch_from": lock.torch.source,
        "gpus": list(target.gpus),
        "driver": target.driver,
        "glibc": lock.glibc,
        "toolchain": lock.toolchain.image,
        "base": lock.base_image,
        "packages": {one.name: _package(one, archives[one.name]) for one in lock.sources},
        "pip": [name + pins.get(name, "") for name in declared],
        "conda": [name for name in conda if name not in lock.imports and not known_package(name)],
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
    """The recipe, its lock and its patches. Each of `archives` is to lie beside them."""
    lock = lock.model_copy(update={"assets": _merged(lock.assets)})
    files = {name: text for source in lock.sources for name, text in _patch_files(source).items()}
    recipe = f"{target.name}.yaml"
    files[recipe] = yaml.safe_dump(
        _filled(_recipe(lock, target, archives)), sort_keys=False
    ).encode()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    cell = load_cell(str(folder / recipe))
    assets = tuple(
        asset.model_copy(update={"asked": request.meaning, "chosen_for": ""})
        for asset, request in zip(lock.assets, cell.recipe.assets or (), strict=True)
    )
    own = signed(lock.model_copy(update={"assets": assets}), plan_locked(cell, lock))
    (path := folder / f"{target.name}.lock.json").write_text(dump_lock(own))
    return [*(folder / name for name in files), path]
