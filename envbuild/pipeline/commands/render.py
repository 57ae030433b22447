"""`render`: a folder that plain `docker build` builds, with the files for a cluster."""

import hashlib
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import link_or_copy, sha256_of, write_whole
from envbuild.engine.dockerfile import context_files
from envbuild.pipeline.commands.bundle import require_passing_audit
from envbuild.pipeline.commands.make import open_environment
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.debian import renewing_debian
from envbuild.pipeline.steps.layers import make_layers
from envbuild.ship.cluster.devcontainer import devcontainer
from envbuild.ship.cluster.files import cluster_files
from envbuild.solve.plan.ci_matrix import ci_cells

# Holds the hash of each file as it was rendered, to detect the user's edits.
_WRITTEN = ".rendered.json"
_FORMAT = 1


def _written_before(folder: Path) -> dict[str, str]:
    """Return the hashes of the last rendering. Without them, every file counts as the user's."""
    try:
        record = json.loads((folder / _WRITTEN).read_bytes())
        return dict(record["files"]) if record["format"] == _FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _edited(folder: Path, new: Mapping[str, str], before: Mapping[str, str]) -> list[str]:
    present = (name for name in new if (folder / name).exists())
    names = [
        name for name in present if sha256_of(folder / name) not in (new[name], before.get(name))
    ]
    # If the edited Dockerfile were kept, it would build the old environment, or fail.
    if "Dockerfile" in names and before.get("Dockerfile") != new["Dockerfile"]:
        cause = "this file is yours, or has your edits, and the environment needs another"
        fix = "Move it away, give another --out, or replace it with --force."
        raise InputError(cause, fix, Location(str(folder / "Dockerfile")))
    return names


def _link_layers(folder: Path, layers: Mapping[Path, Path]) -> None:
    for target, layer in layers.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(layer, draft := target.with_suffix(".partial"))
        draft.replace(target)
        draft.unlink(missing_ok=True)  # renaming one link of a file onto another does nothing
    for outdated in set(folder.glob("layers/" + "[0-9a-f]" * 16 + ".*")) - layers.keys():
        outdated.unlink()


def render_recipe(request: Request, *, force: bool = False) -> list[Path]:
    """Write OUT/NAME, and return its text files. The layers are hard links, if possible."""
    return renewing_debian(partial(_render, force=force), request)


def _render(request: Request, *, force: bool) -> list[Path]:
    folder, plan = request.options.out / request.name, request.plan
    with open_environment(request) as (build, environment):
        image = make_layers(build, environment)
        require_passing_audit(build, image)
        files = context_files(image)
        texts = {name: text.decode() for name, text in files.items() if isinstance(text, bytes)}
        texts |= cluster_files(request.name, plan.cuda, ci_cells(plan, request.without))
        texts["devcontainer.json"] = devcontainer(request.name, plan.cuda)
        new = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
        before = _written_before(folder)
        kept = [] if force else _edited(folder, new, before)
        _link_layers(
            folder, {folder / n: path for n, path in files.items() if isinstance(path, Path)}
        )
    for name, text in texts.items():
        if name in kept:
            warn(f"{folder / name} has your edits, so it stays; --force replaces it")
        else:
            write_whole(folder / name, text)
    write_whole(folder / _WRITTEN, json.dumps({"format": _FORMAT, "files": new}))
    return [folder / name for name in texts]
