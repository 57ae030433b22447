"""Put an environment's layers in order, and give them a configuration."""

import hashlib
import json
import shlex
import tarfile
from collections.abc import Mapping, Sequence
from functools import partial

from envbuild import __version__
from envbuild.build.install import tree
from envbuild.build.install.environment import Environment
from envbuild.core.events import warn
from envbuild.core.files import key_of
from envbuild.engine.image import VERSION_LABEL, Image, Layer
from envbuild.engine.sandbox import METADATA, PREFIX
from envbuild.lock.io import dump_lock
from envbuild.ship.image import tars
from envbuild.ship.image.activation import activation_of
from envbuild.ship.image.assets import asset_layers
from envbuild.ship.image.groups import groups
from envbuild.ship.image.layers import LayerMaker
from envbuild.ship.image.sbom import sbom
from envbuild.store.cache import Cache

SBOM = "sbom.cdx.json"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Kubernetes' device plugins may only mount the driver here, and leave finding it to the image.
_DRIVER = "/usr/local/nvidia"


def assemble(
    environment: Environment,
    cache: Cache,
    more_labels: Mapping[str, str] | None = None,
    records: Mapping[str, bytes] | None = None,
) -> Image:
    """Return the environment's image, and make the layers that the cache lacks.

    `records` are a lock and an SBOM, by file name, to take in place of the environment's own.
    """
    lock = environment.lock
    base = lock.base_image
    layers = _content_layers(environment, cache)
    env = variables(lock.torch.cuda) | activation_of(layers, environment)
    if records is None:
        records = {"lock.json": dump_lock(environment.locked).encode(), SBOM: sbom(environment)}
    layers.append(_metadata_layer({**environment.probe, **records}, cache, env["PATH"]))
    if base and lock.apt:
        warn(f"Debian's packages do not go on top of {base}: it must hold those of `apt` itself")
    _warn_of_clashes(layers)
    labels = {**_labels(environment), **(more_labels or {})}
    return Image(
        f"envbuild/{environment.name}:latest", tuple(layers), env, labels, base, lock.platform
    )


def variables(cuda: str | None) -> dict[str, str]:
    """Return the environment variables of every image for this CUDA version, or for the CPU."""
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


def _content_layers(environment: Environment, cache: Cache) -> list[Layer]:
    """Return all layers but the metadata, with those that change most often on top."""
    lock = environment.lock
    maker = LayerMaker(cache, lock, environment.paths, environment.micromamba)
    stable_layers = []
    changing_layers = []
    other_groups = groups(lock.conda, lock.wheels, core=False)
    for group, layer in zip(other_groups, maker.packages(core=False), strict=True):
        if group.changes_often:
            changing_layers.append(layer)
        else:
            stable_layers.append(layer)

    if lock.base_image:
        layers = maker.packages(core=True)
    else:
        layers = [maker.base(), *maker.packages(core=True), *maker.apt()]
    layers += stable_layers
    layers += [maker.piece(piece) for piece in environment.compilers]
    layers += asset_layers(lock, environment.paths, cache)
    layers += maker.built(environment.built)
    layers += changing_layers
    return layers


def _metadata_layer(records: Mapping[str, bytes], cache: Cache, search_path: str) -> Layer:
    """Return the top layer: the smoke test, the lock, the SBOM and the script for login shells."""
    files = {f"{METADATA[1:]}/{name}": data for name, data in records.items()}
    files["etc/profile.d/envbuild.sh"] = _login_script(search_path)
    nodes = {name: tree.Content(data) for name, data in files.items()}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    key = key_of(tars.FORMAT, hashes)
    return tars.cached_layer(cache, key, "metadata", (), partial(tars.write_layer, nodes))


def sbom_in(image: Image) -> bytes | None:
    """Return the SBOM that an image holds in its top layer."""
    with tarfile.open(image.layers[-1].path) as layer:
        for member in layer:
            if member.name == f"{METADATA[1:]}/{SBOM}" and (file := layer.extractfile(member)):
                return file.read()
    return None


def _login_script(search_path: str) -> bytes:
    """Return a script that gives a login shell the PATH which Debian's /etc/profile discards."""
    return (
        f'case ":$PATH:" in\n*:{PREFIX}/bin:*) ;;\n'
        f'*) export PATH={shlex.quote(search_path)}":$PATH" ;;\nesac\n'
    ).encode()


def _labels(environment: Environment) -> dict[str, str]:
    """Return OCI's standard labels, and those from which envbuild later reads its own facts."""
    lock = environment.lock
    cuda = f"CUDA {lock.torch.cuda}" if lock.torch.cuda else "CPU only"
    description = f"Python {lock.python}, torch {lock.torch.version}, {cuda}"
    labels = {
        "org.opencontainers.image.title": environment.name,
        "org.opencontainers.image.description": description,
        "org.opencontainers.image.revision": hashlib.sha256(dump_lock(lock).encode()).hexdigest(),
    }
    if lock.base_image:
        labels["org.opencontainers.image.base.name"] = lock.base_image
    return labels | {
        VERSION_LABEL: __version__,
        "envbuild.lock": f"{METADATA}/lock.json",
        "envbuild.sbom": f"{METADATA}/{SBOM}",
        "envbuild.gpus": json.dumps(environment.gpus),
    }


def _warn_of_clashes(layers: Sequence[Layer]) -> None:
    """Warn where two layers hold different files at one path of the environment.

    Two packages may own one path. The later layer wins, and no installer would notice.
    """
    lower_fingerprints: dict[str, str] = {}
    owners: dict[str, str] = {}
    clashes: dict[tuple[str, str], list[str]] = {}
    for layer in layers:
        fingerprints = tars.fingerprints_of(layer)
        for path in sorted(fingerprints.keys() & lower_fingerprints.keys()):
            matters = path.startswith(PREFIX[1:]) and not path.endswith(".pyc")
            if matters and fingerprints[path] != lower_fingerprints[path]:
                clashes.setdefault((owners[path], layer.name), []).append(path)
        lower_fingerprints |= fingerprints
        owners |= dict.fromkeys(fingerprints, layer.name)
    for (earlier, later), paths in clashes.items():
        warn(f"'{later}' replaces {len(paths)} file(s) of '{earlier}', such as /{paths[0]}")
