"""`run`: work in a built environment, as this user, in this folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from envbuild.core.files import holds_home
from envbuild.engine.choice import choose_engine
from envbuild.engine.sandbox import SYSTEM_FOLDERS
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.smoke import BundleUnderTest
from envbuild.pipeline.untested import find_or_make
from envbuild.run.assets import link_assets, without_other_caches
from envbuild.run.data import check_data_folders
from envbuild.run.fake_gpu import prepare_fake_gpu
from envbuild.run.folders import data_folders, project_roots, refuse_home
from envbuild.run.launch import Provisions, execute, launch_in_bundle, launch_in_container
from envbuild.run.mentions import mentioned_names
from envbuild.run.migration import move_out_of_cache
from envbuild.run.network import asked_ports
from envbuild.run.pip_layer import PipLayer
from envbuild.run.prompt import prompt_variables
from envbuild.run.variables import given_variables
from envbuild.run.workspace import Workspace
from envbuild.solve.recipe.secrets import secret_variables
from envbuild.store.cache import Cache, open_cache


@dataclass(frozen=True)
class Invocation:
    """These are the command and the options of one `run`, as the user wrote them."""

    command: Sequence[str] = ()
    data: Sequence[Path] = ()
    variables: Sequence[str] = ()
    ports: Sequence[str] = ()
    fake_gpu: bool = False


def run_in(request: Request, asked: Invocation, output: IO[str]) -> int:
    """Run the command, or else a shell, and return its exit code."""
    data = data_folders(asked.data)
    ports = asked_ports(asked.ports)
    given = given_variables(asked.variables)
    if list(asked.command) in ([], ["bash"]):
        given = {**prompt_variables(request.name), **given}
    project = request.plan.project
    roots = project_roots()
    if project and project.is_dir() and str(project) not in SYSTEM_FOLDERS:
        given = {"ENVBUILD_PROJECT": str(project), **given}
        roots.insert(0, project)

    with open_cache() as cache:
        engine, _ = choose_engine(request.options.engine, cache.staging)
        request, built = find_or_make(request, engine, cache)
        lock = request.planned.lock
        if not isinstance(built, BundleUnderTest):
            refuse_home([Path.cwd(), *roots], data)
        workspace = _workspace_of(request, cache)
        workspace.create(recipe=str(request.plan.file))
        PipLayer(workspace.pip, lock).prepare()
        if asked.fake_gpu:
            given = {**prepare_fake_gpu(request, workspace.pip), **given}

        code_folders = [folder for folder in (Path.cwd(), *roots) if not holds_home(folder)]
        provisions = Provisions(
            workspace=workspace,
            folders=[*roots, *data],
            given=given,
            secrets=secret_variables(request.plan.cell.recipe),
            mentioned=mentioned_names(asked.command, code_folders),
            ports=ports,
        )
        if isinstance(built, BundleUnderTest):
            launching = launch_in_bundle(built.path, provisions, cache)
        else:
            gpus = bool(request.plan.cuda) and not asked.fake_gpu
            launching = launch_in_container(built, provisions, cache, gpus=gpus)

        with launching as launch:
            launcher, env = launch.launcher, launch.launcher_variables
            check_data_folders(data, launcher, env)
            if lock and lock.assets:
                launch = replace(launch, inherited=without_other_caches(launch.inherited, lock))
                if project and project in roots:
                    link_assets(lock, project, launcher, launch.prefix, env)
            return execute(launch, asked.command or ["bash"], output)


def pip_layer(request: Request, cache: Cache) -> PipLayer:
    """Return what the user has added to this recipe's environment with pip."""
    return PipLayer(_workspace_of(request, cache).pip, request.planned.lock)


def _workspace_of(request: Request, cache: Cache) -> Workspace:
    move_out_of_cache(cache.root)
    workspace = Workspace.of(request.name, request.plan.file)
    workspace.about()  # refuses a newer format
    return workspace
