"""Put an environment's layers in order, and give them a configuration."""

import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from itertools import compress

from envbuild import __version__
from envbuild.build.install import tree
from envbuild.build.install.environment import Environment
from envbuild.core.events import warn
from envbuild.core.files import key_of
from envbuild.engine.image import MARK, Image, Layer
from envbuild.engine.sandbox import METADATA, PREFIX
from envbuild.lock.io import dump_lock
from envbuild.ship.image import tars
from envbuild.ship.image.activation import activation_of
from envbuild.ship.image.assets import asset_layers
from envbuild.ship.image.groups import groups
from envbuild.ship.image.layers import Layers
from envbuild.ship.image.sbom import sbom
from envbuild.store.cache import Cache

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Kubernetes' device plugins may only mount the driver here, and leave finding it to the image.
_DRIVER = "/usr/local/nvidia"


def variables(cuda: str | None) -> dict[str, str]:
    common = {
        "PATH": f"{PREFIX}/bin:{SYSTEM_PATH}",
        "CONDA_PREFIX": PREFIX,
        "LANG": "C.UTF-8",
        "PYTHONNOUSERSITE": "1",  # Apptainer brings the user's ~/.local along
        "USERNAME": "user",  # torch asks for a name, which an arbitrary uid lacks
    }
    if not cuda:
        return common | {"NVIDIA_VISIBLE_DEVICES": "void"}
    return common | {
        "PATH": f"{PREFIX}/bin:{_DRIVER}/bin:{SYSTEM_PATH}",
        "LD_LIBRARY_PATH": f"{_DRIVER}/lib64:{_DRIVER}/lib",
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
    }


def _login_script(path: str) -> bytes:
    """Return a script that gives a login shell the PATH which Debian's /etc/profile discards."""
    return (
        f'case ":$PATH:" in\n*:{PREFIX}/bin:*) ;;\n'
        f'*) export PATH={shlex.quote(path)}":$PATH" ;;\nesac\n'
    ).encode()


def _metadata(environment: Environment, cache: Cache, path: str) -> Layer:
    records = {
        **environment.probe,
        "lock.json": dump_lock(environment.locked).encode(),
        "sbom.cdx.json": sbom(environment),
    }
    files = {f"{METADATA[1:]}/{name}": data for name, data in records.items()}
    files["etc/profile.d/envbuild.sh"] = _login_script(path)
    nodes = {name: tree.Content(data) for name, data in files.items()}
    key = key_of(
        tars.FORMAT, {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    )
    return tars.cached_layer(
        cache, key, "metadata", (), lambda entry: tars.write_layer(nodes, entry)
    )


def _warn_of_clashes(layers: Sequence[Layer]) -> None:
    """Two packages may own one path. The later layer wins, which no installer would notice."""
    marks: dict[str, str] = {}
    owners: dict[str, str] = {}
    clashes: dict[tuple[str, str], list[str]] = {}
    for layer in layers:
        own = tars.marks_of(layer)
        for path in sorted(own.keys() & marks.keys()):
            matters = path.startswith(PREFIX[1:]) and not path.endswith(".pyc")
            if matters and own[path] != marks[path]:
                clashes.setdefault((owners[path], layer.name), []).append(path)
        marks |= own
        owners |= dict.fromkeys(own, layer.name)
    for (earlier, later), paths in clashes.items():
        warn(f"'{later}' replaces {len(paths)} file(s) of '{earlier}', such as /{paths[0]}")


def assemble(
    environment: Environment, cache: Cache, more_labels: Mapping[str, str] | None = None
) -> Image:
    lock, base = environment.lock, environment.lock.base_image
    maker = Layers(cache, lock, environment.paths, environment.micromamba)
    others = maker.packages(core=False)
    last = [group.changes_often for group in groups(lock.conda, lock.wheels, core=False)]
    small = list(compress(others, last))
    layers = [
        *([] if base else [maker.base()]),
        *maker.packages(core=True),
        *([] if base else maker.apt()),
        *(layer for layer in others if layer not in small),
        *map(maker.piece, environment.compilers),
        *asset_layers(lock, environment.paths, cache),
        *maker.built(environment.built),
        *small,
    ]
    env = variables(lock.torch.cuda) | activation_of(layers, environment)
    layers.append(_metadata(environment, cache, env["PATH"]))
    if base and lock.apt:
        warn(f"Debian's packages do not go on top of {base}: it must hold those of `apt` itself")
    _warn_of_clashes(layers)
    cuda = f"CUDA {lock.torch.cuda}" if lock.torch.cuda else "CPU only"
    description = f"Python {lock.python}, torch {lock.torch.version}, {cuda}"
    labels = {
        "org.opencontainers.image.title": environment.name,
        "org.opencontainers.image.description": description,
        "org.opencontainers.image.revision": hashlib.sha256(dump_lock(lock).encode()).hexdigest(),
        **({"org.opencontainers.image.base.name": base} if base else {}),
        MARK: __version__,
        "envbuild.lock": f"{METADATA}/lock.json",
        "envbuild.sbom": f"{METADATA}/sbom.cdx.json",
        "envbuild.gpus": json.dumps(environment.gpus),
        **(more_labels or {}),
    }
    return Image(f"envbuild/{environment.name}:latest", tuple(layers), env, labels, base)
