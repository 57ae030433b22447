"""From downloaded files to `import torch`, beside uv and pixi. Then a next package and Python.

Both sides start with a cache that has unpacked nothing, and both write every .pyc file.
"""

import json
import shutil
import statistics
import subprocess
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from uv import find_uv_bin

from benchmarks.locking import FIELDS, PYPROJECT, cache_variables
from benchmarks.measure import ENVBUILD, Row, run, sizes_by_inode
from envbuild.build.install.conda import install_conda
from envbuild.core.files import link_or_copy, remove_tree
from envbuild.lock.io import read_lock
from envbuild.lock.model import File, Lock
from envbuild.store import downloads
from envbuild.store.cache import open_cache
from envbuild.store.micromamba import unpack_micromamba
from envbuild.store.place import cache_root

_IMPORT = ("python", "-c", "import torch")
# Small, with no requirement that the paper's packages lack.
_ADDED = ("plyfile", "cachetools", "toolz")
_SECOND_PYTHON = "3.9"
_ONLY_TORCH = {"python": "3.10", "torch": "2.3.1", "cuda": "12.1", "gpus": "A100"}


class _Workstation:
    """A cache of envbuild's that starts empty, and takes its downloads from the user's own."""

    def __init__(self, scratch: Path) -> None:
        self.folder, self.cache = scratch, scratch / "cache"
        self.variables = cache_variables(self.cache) | {"XDG_DATA_HOME": str(scratch / "data")}
        self.recipes: list[Path] = []

    def download(self, fields: Mapping[str, object], *options: str) -> tuple[Path, Lock]:
        """Write and lock a recipe, and put its files into the cache."""
        recipe = self.folder / f"first-{uuid.uuid4().hex[:8]}.yaml"
        recipe.write_text(json.dumps(fields))
        self.recipes.append(recipe)
        run(*ENVBUILD, "download", recipe, *options)
        files = f"--files={cache_root() / downloads.KIND}"
        run(*ENVBUILD, "download", recipe, files, *options, env=self.variables)
        return recipe, read_lock(recipe.with_suffix(".lock.json"))

    def path(self, file: File) -> Path:
        return self.cache / downloads.KIND / file.sha256 / file.file

    def run_in(self, recipe: Path, *arguments: str) -> float:
        return run(*ENVBUILD, "run", recipe, *arguments, env=self.variables)[0]

    def gigabytes(self) -> float:
        return sum(sizes_by_inode(self.cache).values()) / 1e9


@contextmanager
def _workstation(scratch: Path) -> Iterator[_Workstation]:
    scratch.mkdir(exist_ok=True)
    station = _Workstation(scratch)
    try:
        yield station
    finally:
        tags = [f"envbuild/{recipe.stem}*" for recipe in station.recipes]
        for tag in tags:
            if images := run("docker", "images", "-q", tag)[1].split():
                subprocess.run(["docker", "rmi", "-f", *images], capture_output=True)
        remove_tree(scratch)


def _python_for_uv(station: _Workstation, lock: Lock) -> Path:
    """Install the lock's own Python. uv gets it for free, and needs no Debian either."""
    folder = station.folder / "python"
    folder.mkdir()
    paths = {package.sha256: station.path(package) for package in lock.conda}
    with open_cache() as cache:
        tool = unpack_micromamba(cache, station.path(lock.micromamba), lock.micromamba.sha256)
    return install_conda(lock.conda, paths, tool, folder, str(folder / "stage")) / "bin/python"


def _second_python(station: _Workstation, fields: Mapping[str, object], work: str) -> Row:
    """Run the recipe with another Python too, and say how much the cache grows."""
    first = station.gigabytes()
    station.run_in(station.download(fields)[0], "--", *_IMPORT)
    print(f"<!-- {work}: {first:.2f} GB, then {station.gigabytes():.2f} GB -->", flush=True)
    return Row(work, 100 * (station.gigabytes() / first - 1), unit="% more disk")


def beside_uv(scratch: Path) -> Iterator[Row]:
    with _workstation(scratch / "paper") as station:
        recipe, lock = station.download(FIELDS)
        project = station.folder / "project"
        project.mkdir()
        uv = (find_uv_bin(), "--directory", project)
        variables = station.variables | {
            "UV_CACHE_DIR": str(project / "cache"),
            "UV_COMPILE_BYTECODE": "1",
            "UV_PYTHON": str(_python_for_uv(station, lock)),
        }
        installing = ["pip", "install", "--python=.venv", "--no-index", "--no-deps"]
        theirs = run(*uv, "venv", env=variables)[0]
        theirs += run(*uv, *installing, *map(station.path, lock.wheels), env=variables)[0]
        theirs += run(project / ".venv/bin/python", *_IMPORT[1:])[0]
        yield Row("First run", station.run_in(recipe, "--", *_IMPORT), "uv", theirs)

        (project / "pyproject.toml").write_text(PYPROJECT)
        run(*uv, "sync", env=variables)
        # A user who works with envbuild has locked with this cache, as uv now has with its own.
        run(*ENVBUILD, "add", recipe, "tomli", env=station.variables)
        station.run_in(recipe, "--", "true")
        yield _adding(station, recipe, uv, variables)
        remove_tree(project)

    for name, fields, python in (
        ("the paper's packages", FIELDS, _SECOND_PYTHON),
        ("torch alone", _ONLY_TORCH, "3.11"),
    ):
        with _workstation(scratch / "disk") as station:
            station.run_in(station.download(fields)[0], "--", *_IMPORT)
            yield _second_python(station, {**fields, "python": python}, f"A second Python, {name}")


def _adding(
    station: _Workstation, recipe: Path, uv: Sequence[object], variables: Mapping[str, str]
) -> Row:
    """Add packages one by one, each until Python has imported it, and take the medians."""
    ours, theirs = [], []
    fields = {**FIELDS, "pip": [*FIELDS["pip"], "tomli"]}
    for package in _ADDED:
        importing = ("python", "-c", f"import {package}")
        fields["pip"].append(package)
        recipe.write_text(json.dumps(fields))
        ours.append(station.run_in(recipe, "--", *importing))
        seconds = run(*uv, "add", package, env=variables)[0]
        theirs.append(seconds + run(*uv, "run", "--no-sync", *importing, env=variables)[0])
    return Row("Add one pip package", statistics.median(ours), "uv add", statistics.median(theirs))


def beside_pixi(scratch: Path) -> Iterator[Row]:
    """Give pixi the conda packages of cpu-pt200, as a channel in a folder. It skips the wheels."""
    pixi = shutil.which("pixi") or sys.exit("This part needs pixi on PATH. conda-forge has it.")
    with _workstation(scratch / "cpu") as station:
        # pixi compiles nothing, so neither side gets the packages that are built from source.
        without = ("--without=knn_cuda", "--without=pointnet2_ops")
        recipe, lock = station.download({"extends": "cpu-pt200"}, *without)
        channel, project = station.folder / "channel", station.folder / "project"
        _write_channel(station, lock, channel)
        project.mkdir()
        pins = "".join(f'"{package.name}" = "=={package.version}"\n' for package in lock.conda)
        head = f'[workspace]\nchannels = ["{channel.as_uri()}"]\nplatforms = ["linux-64"]\n'
        (project / "pixi.toml").write_text(f"{head}[dependencies]\n{pins}")
        variables = {"PIXI_CACHE_DIR": str(project / "cache"), "PIXI_HOME": str(project / "home")}
        manifest = f"--manifest-path={project}"
        run(pixi, "lock", manifest, env=variables)
        theirs = run(pixi, "run", manifest, "--frozen", *_IMPORT, env=variables)[0]
        ours = station.run_in(recipe, *without, "--", *_IMPORT)
        yield Row("First run", ours, "pixi, which writes no .pyc files", theirs)
        library = next(project.glob(".pixi/envs/default/lib/python3.*/os.py")).parent
        compiling = (
            "import compileall, sys; compileall.compile_dir(sys.argv[1], workers=0, quiet=2)"
        )
        theirs += run(library.parents[1] / "bin/python", "-c", compiling, library)[0]
        yield Row("First run", ours, "pixi and compileall", theirs)


def _write_channel(station: _Workstation, lock: Lock, channel: Path) -> None:
    """Offer exactly the lock's conda packages. All are named, so none needs requirements."""
    listed: dict[str, dict[str, dict[str, object]]] = {"linux-64": {}, "noarch": {}}
    for package in lock.conda:
        (channel / package.subdir).mkdir(parents=True, exist_ok=True)
        link_or_copy(station.path(package), channel / package.subdir / package.file)
        build = package.file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
        record = {"name": package.name, "version": package.version, "build": build}
        record |= {"build_number": 0, "depends": [], "subdir": package.subdir}
        record |= {"sha256": package.sha256, "size": package.size}
        if package.subdir == "noarch" and build.startswith("py"):
            record["noarch"] = "python"
        section = "packages.conda" if package.file.endswith(".conda") else "packages"
        listed[package.subdir].setdefault(section, {})[package.file] = record
    for subdir, sections in listed.items():
        (channel / subdir).mkdir(exist_ok=True)
        (channel / subdir / "repodata.json").write_text(json.dumps(sections))
