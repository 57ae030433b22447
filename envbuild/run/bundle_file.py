"""`run BUNDLE`: work in a bundle where its recipe is not at hand, as behind an air gap."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.files import holds_home
from envbuild.core.target import Target
from envbuild.knowledge.compat.gpus import find_gpu
from envbuild.lock.io import parse_lock
from envbuild.lock.model import Lock
from envbuild.run.assets import without_other_caches
from envbuild.run.command import Invocation
from envbuild.run.data import check_data_folders
from envbuild.run.fake_gpu import install_fake_gpu
from envbuild.run.folders import data_folders, project_roots
from envbuild.run.launch import Provisions, execute, launch_in_bundle
from envbuild.run.mentions import mentioned_names
from envbuild.run.network import asked_ports
from envbuild.run.pip_layer import PipLayer
from envbuild.run.prompt import prompt_variables
from envbuild.run.variables import given_variables
from envbuild.run.workspace import Workspace
from envbuild.ship.bundle.install import require_installer
from envbuild.ship.bundle.manifest import COPY_AGAIN, SUMS, Manifest
from envbuild.ship.bundle.reading import open_bundle
from envbuild.ship.bundle.verify import require_allowed_signer
from envbuild.ship.bundle.volumes import volume_path
from envbuild.store.cache import open_cache


def names_a_bundle(path: Path) -> bool:
    """Return whether a path is a bundle's tar, one of its volumes, or its unpacked folder."""
    if path.is_dir():
        return (path / SUMS).is_file() and (path / "lock.json").is_file()
    if path.suffix == ".tar":
        return path.is_file() or volume_path(path, 1).is_file()
    return path.is_file() and path.suffix[1:].isdigit() and path.stem.endswith(".tar")


@dataclass(frozen=True)
class BundleFile:
    """A whole bundle, with what it says of itself."""

    path: Path
    manifest: Manifest
    lock: Lock

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open a bundle, and refuse a kind that cannot be installed alone."""
        with open_bundle(path) as bundle:
            require_installer(bundle)
            file = bundle.open("lock.json")
            if not file:
                raise EnvbuildError("lock.json is missing", COPY_AGAIN, bundle.where)
            with file:
                return cls(path, bundle.manifest, parse_lock(file.read(), f"{path}: lock.json"))

    @property
    def workspace(self) -> Workspace:
        """Return the workspace, which a newer bundle at the same path takes over."""
        return Workspace.of(self.manifest.name, self.path.resolve())

    @property
    def pip_layer(self) -> PipLayer:
        return PipLayer(self.workspace.pip, self.lock)

    @property
    def capability(self) -> str:
        """Return the compute capability that the fake GPU shows: that of the first GPU."""
        if not self.manifest.gpus:
            return Target.capability
        sm = find_gpu(self.manifest.gpus[0]).sm
        return f"{sm // 10}.{sm % 10}"


def refuse_recipe_options(*, has_without: bool, has_out: bool, engine: str | None) -> None:
    """Refuse the options that choose among a recipe's outputs."""
    if has_without or has_out:
        raise InputError("--without and --out choose among a recipe's builds", "Leave them out.")
    if engine == "docker":
        raise InputError("a bundle runs with no container", "Leave out --engine.")


def run_in_bundle(bundle: BundleFile, asked: Invocation, output: IO[str]) -> int:
    """Run the command, or else a shell, and return its exit code."""
    data, ports = data_folders(asked.data), asked_ports(asked.ports)
    given = given_variables(asked.variables)
    if list(asked.command) in ([], ["bash"]):
        given = {**prompt_variables(bundle.manifest.name), **given}
    require_allowed_signer(bundle.path)
    lock, workspace, roots = bundle.lock, bundle.workspace, project_roots()
    workspace.create()
    bundle.pip_layer.prepare()
    if asked.fake_gpu:
        where = Location(str(bundle.path))
        torch, capability = lock.torch.version, bundle.capability
        given = {**install_fake_gpu(workspace.pip, lock.python, torch, capability, where), **given}

    code_folders = [folder for folder in (Path.cwd(), *roots) if not holds_home(folder)]
    provisions = Provisions(
        workspace=workspace,
        folders=[*roots, *data],
        given=given,
        secrets={},
        mentioned=mentioned_names(asked.command, code_folders),
        ports=ports,
    )
    with open_cache() as cache, launch_in_bundle(bundle.path, provisions, cache) as launch:
        check_data_folders(data, launch.launcher, launch.launcher_variables)
        if lock.assets:
            launch = replace(launch, inherited=without_other_caches(launch.inherited, lock))
        return execute(launch, asked.command or ["bash"], output)
