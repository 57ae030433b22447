"""Lock a typical paper's packages, and add one more, beside uv. The figures are CPU seconds.

Both sides ask the same index, and share a cache that starts empty and is then warmed.
"""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from uv import find_uv_bin

from benchmarks.measure import ENVBUILD, Row, cpu_seconds, run
from envbuild.store.settings import pip_mirrors

PYTHON, TORCH, AS_OF = "3.8", "2.1.2", "2024-03-01"
PACKAGES = (
    *("torchvision", "timm", "open3d", "scipy", "h5py", "tensorboard", "matplotlib"),
    *("opencv-python", "einops", "pyyaml", "tqdm"),
)
ADDED = "plyfile"
FIELDS = {"python": PYTHON, "torch": TORCH, "cuda": "12.1", "gpus": "A100", "pip": PACKAGES}
REPEATS = 3
REQUIREMENTS = (f"torch=={TORCH}", *PACKAGES)
# Without this, uv would be charged for searching the machine for a Python.
_OWN_PYTHON = f"--python={sys.executable}"
# Left alone, uv would lock for every platform and Python, which is more work than envbuild's.
PYPROJECT = f"""
[project]
name = "paper"
version = "0"
requires-python = ">={PYTHON}"
dependencies = {json.dumps(REQUIREMENTS)}

[tool.uv]
environments = [
    "sys_platform == 'linux' and platform_machine == 'x86_64' and python_version == '{PYTHON}'",
]
"""


@dataclass(frozen=True)
class Command:
    """A command that starts from the same files each time."""

    argv: Sequence[object]
    # The files to write before each run, and the files and folders to remove.
    written: Mapping[Path, str] = field(default_factory=dict)
    removed: Sequence[Path] = ()

    def cost(self, variables: Mapping[str, str]) -> float:
        """Run the command once, and return its CPU seconds."""
        for path in self.removed:
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        for path, text in self.written.items():
            path.write_text(text)
        before = cpu_seconds()
        run(*self.argv, env=variables)
        return cpu_seconds() - before


def _median_costs(commands: Sequence[Command], variables: Mapping[str, str]) -> list[float]:
    """Run the commands in turns, so that a busy machine slows all alike. Turn one only warms up."""
    turns = []
    for _ in range(1 + REPEATS):
        turns.append([command.cost(variables) for command in commands])
    return [statistics.median(costs) for costs in zip(*turns[1:], strict=True)]


def _texts(*paths: Path) -> dict[Path, str]:
    return {path: path.read_text() for path in paths}


def cache_variables(cache: Path) -> dict[str, str]:
    """Return the variables that give envbuild and uv this cache, and the same index."""
    mirrors = pip_mirrors()
    return mirrors.transport.variables() | {
        "ENVBUILD_CACHE": str(cache),
        "UV_CACHE_DIR": str(cache / "uv"),
        "UV_DEFAULT_INDEX": mirrors.urls[0],
        "UV_SYSTEM_CERTS": "1",
    }


def rows(scratch: Path) -> Iterator[Row]:
    cache = scratch / "cache"
    variables = cache_variables(cache)
    recipe, lock = scratch / "paper.yaml", scratch / "paper.lock.json"
    pyproject, uv_lock = scratch / "pyproject.toml", scratch / "uv.lock"
    plain, dated = {recipe: json.dumps(FIELDS)}, {recipe: json.dumps(FIELDS | {"as_of": AS_OF})}
    locking, uv = (*ENVBUILD, "lock", recipe), (find_uv_bin(), "--directory", scratch)
    target = (f"--python-version={PYTHON}", "--python-platform=x86_64-manylinux_2_28")

    first_locks = {
        "Lock with `as_of`": Command(locking, dated, [lock]),
        "Lock, after conda-forge's index has changed": Command(
            locking, plain, [lock, cache / "conda-solves"]
        ),
        "Lock": Command(locking, plain, [lock]),
    }
    listed = scratch / "requirements.in"
    listed.write_text("\n".join(REQUIREMENTS))
    compiling = Command((*uv, "pip", "compile", listed, *target, _OWN_PYTHON))
    *costs, peer = _median_costs([*first_locks.values(), compiling], variables)
    for work, cost in zip(first_locks, costs, strict=True):
        yield Row(work, cost, "uv pip compile", peer, "CPU s")

    pyproject.write_text(PYPROJECT)
    run(*uv, "lock", _OWN_PYTHON, env=variables)
    adding = Command((*ENVBUILD, "add", recipe, ADDED), _texts(recipe, lock))
    uv_adding = Command((*uv, "add", "--no-sync", ADDED, _OWN_PYTHON), _texts(pyproject, uv_lock))
    cost, peer = _median_costs([adding, uv_adding], variables)
    yield Row("Add one pip package", cost, "uv add --no-sync", peer, "CPU s")
