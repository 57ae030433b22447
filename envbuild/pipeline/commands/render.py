"""`render`: a folder that plain `docker build` builds, with the files for a cluster."""

import hashlib
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import sha256_of, write_whole
from envbuild.engine.dockerfile import context_files
from envbuild.engine.image import Layer
from envbuild.pipeline.commands.bundle import require_passing_audit
from envbuild.pipeline.commands.make import open_environment
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.debian import renewing_debian
from envbuild.pipeline.steps.layers import make_layers
from envbuild.ship.cluster.devcontainer import devcontainer
from envbuild.ship.cluster.files import cluster_files
from envbuild.ship.cluster.kubernetes_build import kubernetes_build
from envbuild.solve.plan.ci_matrix import cell_argument, ci_cells

# Holds the hash of each file as it was rendered, to detect the user's edits.
_RECORD = ".rendered.json"
_FORMAT = 1
# A layer's file is named after the first 16 digits of its hash.
_LAYER_FILES = "layers/" + "[0-9a-f]" * 16 + ".*"


def render_recipe(request: Request, *, force: bool = False) -> list[Path]:
    """Write OUT/NAME, and return its text files."""
    return renewing_debian(partial(_render, force=force), request)


def _render(request: Request, *, force: bool) -> list[Path]:
    """Build and audit the environment, and write every file that the user has not edited."""
    folder, plan = request.options.out / request.name, request.plan
    with open_environment(request) as (build, environment):
        image = make_layers(build, environment)
        require_passing_audit(build, image)
        texts, layers = {}, {}
        for name, content in context_files(image).items():
            if isinstance(content, Layer):
                layers[folder / name] = content
            else:
                texts[name] = content.decode()
        texts |= cluster_files(
            request.name, plan.cuda, plan.platform, ci_cells(plan, request.without)
        )
        compiled = [job.name for job in build.jobs if not job.is_wheel]
        texts["build.yaml"] = kubernetes_build(
            request.name, cell_argument(plan), request.without, compiled, build.lock.builder
        )
        texts["devcontainer.json"] = devcontainer(request.name, plan.cuda)
        hashes = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
        edited = [] if force else _edited_files(folder, hashes)
        _write_layers(folder, layers)

    for name, text in texts.items():
        if name in edited:
            warn(f"{folder / name} has your edits, so it stays; --force replaces it")
        else:
            write_whole(folder / name, text)
    write_whole(folder / _RECORD, json.dumps({"format": _FORMAT, "files": hashes}))
    return [folder / name for name in texts]


def _edited_files(folder: Path, new_hashes: Mapping[str, str]) -> list[str]:
    """List the files that are neither as they were rendered last time, nor as they would be now."""
    last_hashes = _last_hashes(folder)
    edited = []
    for name, new_hash in new_hashes.items():
        file = folder / name
        if file.exists() and sha256_of(file) not in (new_hash, last_hashes.get(name)):
            edited.append(name)
    # If the edited Dockerfile were kept, it would build the old environment, or fail.
    if "Dockerfile" in edited and last_hashes.get("Dockerfile") != new_hashes["Dockerfile"]:
        cause = "this file is yours, or has your edits, and the environment needs another"
        fix = "Move it away, give another --out, or replace it with --force."
        raise InputError(cause, fix, Location(str(folder / "Dockerfile")))
    return edited


def _last_hashes(folder: Path) -> dict[str, str]:
    """Return the hashes of the last rendering. Without them, every file counts as the user's."""
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        return dict(record["files"]) if record["format"] == _FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _write_layers(folder: Path, layers: Mapping[Path, Layer]) -> None:
    """Write the layers that the folder lacks, and remove those of an earlier rendering."""
    for target, layer in layers.items():
        if target.is_file() and sha256_of(target) == layer.sha256:
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        layer.write_tar(target.with_suffix(".partial")).replace(target)
    for outdated in set(folder.glob(_LAYER_FILES)) - layers.keys():
        outdated.unlink()
