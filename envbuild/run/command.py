"""`run`: work in a built environment, as this user, in this folder."""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from envbuild.core.errors import InputError
from envbuild.core.events import note, step
from envbuild.core.files import holds_home, key_of, remove_tree
from envbuild.core.resources import PACKAGE
from envbuild.engine.choice import choose_engine
from envbuild.engine.protocol import Launcher, LoadedImage, Port, Session, Shared
from envbuild.engine.sandbox import PREFIX, SYSTEM_FOLDERS
from envbuild.pipeline.find_built import find_built
from envbuild.pipeline.request import Request
from envbuild.pipeline.steps.smoke import BundleUnderTest
from envbuild.run import network
from envbuild.run.assets import link_assets, without_other_caches
from envbuild.run.data import check_data_folders
from envbuild.run.folders import data_folders, project_roots, refuse_home
from envbuild.run.inside.start import SOCKETS, VALUE_PREFIX
from envbuild.run.mentions import mentioned_names
from envbuild.run.migration import move_out_of_cache, prepare_home
from envbuild.run.pip_layer import PipLayer
from envbuild.run.relay import relaying
from envbuild.run.variables import given_variables, inherited_variables, machine_variables
from envbuild.run.workspace import Workspace, naming_new_files, private_folder
from envbuild.ship.bundle.alias import plain_name
from envbuild.ship.bundle.install import install_bundle, is_installed
from envbuild.ship.bundle.reading import open_bundle
from envbuild.solve.recipe.secrets import secret_variables
from envbuild.store.cache import Cache, open_cache

_START = PACKAGE / "run/inside/start.py"
# The code travels in a variable, since other users can read a process's arguments.
_START_VARIABLE = "_envbuild_start"
_READ_START = f"import os; exec(os.environ.pop('{_START_VARIABLE}'))"
_LAYER = "/envbuild/pip"


@dataclass(frozen=True)
class Invocation:
    """The command and the options of one `run`, as the user wrote them."""

    command: Sequence[str] = ()
    data: Sequence[Path] = ()
    variables: Sequence[str] = ()
    ports: Sequence[str] = ()


@dataclass(frozen=True)
class _Place:
    """Where the command starts: a container or an installed bundle. Paths are as seen there."""

    launcher: Launcher
    # The launcher's own variables. With no container, the command gets these too.
    launcher_variables: Mapping[str, str]
    prefix: str
    layer: str
    inherited: Mapping[str, str]
    # The environment's own values give way to these.
    given: Mapping[str, str]
    relays: Mapping[int, int] = field(default_factory=dict)
    host_servers: Sequence[tuple[str, int]] = ()

    def variables(self) -> dict[str, str]:
        """Return the launcher's variables, with inside/start.py and the values that it sets."""
        names = (list(self.inherited), list(self.given))
        settings = (*names, self.layer, dict(self.relays), list(self.host_servers))
        code = f"{_START.read_text()}\nstart(sys.argv[1:], *{settings!a})"
        values = {**self.inherited, **self.given}
        carried = {VALUE_PREFIX + name: value for name, value in values.items()}
        return {**self.launcher_variables, **carried, _START_VARIABLE: code}


def _workspace(request: Request, cache: Cache) -> Workspace:
    move_out_of_cache(cache.root)
    workspace = Workspace.of(request.name, request.plan.file)
    workspace.about()  # refuses a newer format
    return workspace


def pip_layer(request: Request, cache: Cache) -> PipLayer:
    return PipLayer(_workspace(request, cache).pip, request.planned.lock)


def _install(bundle: Path, cache: Cache) -> Path:
    with open_bundle(bundle) as opened:
        key = key_of(opened.sums)
    prefix = cache.folder("installed") / key
    cache.reserve("installed", key)
    with cache.holding("installed", key), cache.scratch("install") as scratch:
        if not is_installed(prefix):
            remove_tree(prefix)
            with step(f"install {bundle}"):
                install_bundle(bundle, prefix, scratch, cache.folder("logs") / f"install-{key}.log")
    return prefix


@dataclass(frozen=True)
class _Setup:
    cache: Cache
    workspace: Workspace
    folders: Sequence[Path]
    given: Mapping[str, str]
    # The recipe's own. Unlike the user's, they never lead to a relayed port or a mounted file.
    secrets: Mapping[str, str]
    # The names in the project's code and in the command.
    mentioned: Collection[str]
    ports: Sequence[Port]

    def _inherited(self, settings: Mapping[str, str], *, in_container: bool) -> dict[str, str]:
        handled, visible = {*settings, *self.secrets, *self.given}, [Path.cwd(), *self.folders]
        shell = inherited_variables(handled, self.mentioned, visible, in_container=in_container)
        return {**shell, **settings}

    @contextmanager
    def in_bundle(self, bundle: Path) -> Iterator[_Place]:
        network.require_direct(self.ports)
        note(f"running from {bundle}, with no container")
        prefix = str(_install(bundle, self.cache))
        words = ["/bin/sh", "-c", '. "$0/bin/activate" && exec "$@"', prefix]
        settings = network.network_settings(self.given, in_container=False)
        inherited = self._inherited(settings, in_container=False)
        launcher, layer = Launcher(words, words, ["/"]), str(plain_name(self.workspace.pip))
        given = {**self.secrets, **self.given}
        yield _Place(launcher, machine_variables(), prefix, layer, inherited, given)

    @contextmanager
    def in_container(self, image: LoadedImage, *, gpus: bool) -> Iterator[_Place]:
        settings = network.network_settings(self.given, in_container=True) | dict(self.given)
        servers = network.loopback_servers(settings)
        settings, read_only = network.place_certificates(settings, self.cache.staging)
        given = {**self.secrets, **{name: settings.pop(name) for name in self.given}}
        inherited = self._inherited(settings, in_container=True)
        sockets = private_folder(self.cache.staging / "sockets")
        published, relays = network.through_relays(self.ports)
        temporary = self.workspace.temporary_mounts([Path.cwd(), *self.folders])
        session = Session(
            prepare_home(self.workspace),
            self.folders,
            Shared({self.workspace.pip: _LAYER, **temporary}, {sockets: SOCKETS, **read_only}),
            [_START_VARIABLE, *(VALUE_PREFIX + name for name in (*inherited, *given))],
            published,
            read_only_root=True,
        )
        launcher = image.launcher(session, gpus=gpus)
        with relaying(servers, sockets), naming_new_files(temporary):
            yield _Place(launcher, os.environ, PREFIX, _LAYER, inherited, given, relays, servers)


@contextmanager
def _signals_left_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Ctrl-C reaches the command by itself, and is the command's to handle."""
    earlier = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: process.terminate()),
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _execute(place: _Place, command: Sequence[str], output: IO[str]) -> int:
    has_terminal = sys.stdin and sys.stdin.isatty() and output.isatty()
    words = [
        *(place.launcher.terminal if has_terminal else place.launcher.plain),
        *(f"{place.prefix}/bin/python", "-ISc", _READ_START, *(command or ["bash"])),
    ]
    try:
        process = subprocess.Popen(words, stdout=output, env=place.variables())
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        values = {**place.inherited, **place.given}
        largest = max(values, key=lambda name: len(values[name]), default="")
        cause = (
            f"the command and its variables are more than Linux allows; the largest is {largest}"
        )
        raise InputError(cause, "Unset it, or put its value into a file.") from None
    with _signals_left_to(process):
        status = process.wait()
    return status if status >= 0 else 128 - status


def run_in(request: Request, asked: Invocation, output: IO[str]) -> int:
    """Run the command, or else a shell, and return its exit code."""
    data, ports = data_folders(asked.data), network.asked_ports(asked.ports)
    given = given_variables(asked.variables)
    roots, project, lock = project_roots(), request.plan.project, request.planned.lock
    if project and project.is_dir() and str(project) not in SYSTEM_FOLDERS:
        given, roots = {"ENVBUILD_PROJECT": str(project), **given}, [project, *roots]
    with open_cache() as cache:
        engine, _ = choose_engine(request.options.engine, cache.staging)
        built = find_built(request, engine, cache, to_test=False)
        if not isinstance(built, BundleUnderTest):
            refuse_home([Path.cwd(), *roots], data)
        workspace = _workspace(request, cache)
        workspace.create(recipe=str(request.plan.file))
        PipLayer(workspace.pip, lock).prepare()
        code = [folder for folder in (Path.cwd(), *roots) if not holds_home(folder)]
        mentioned = mentioned_names(asked.command, code)
        secrets = secret_variables(request.plan.cell.recipe)
        setup = _Setup(cache, workspace, [*roots, *data], given, secrets, mentioned, ports)
        if isinstance(built, BundleUnderTest):
            opening = setup.in_bundle(built.path)
        else:
            opening = setup.in_container(built, gpus=bool(request.plan.cuda))
        with opening as place:
            check_data_folders(data, place.launcher, place.launcher_variables)
            if lock and lock.assets:
                place = replace(place, inherited=without_other_caches(place.inherited, lock))
                if project and project in roots:
                    variables = place.launcher_variables
                    link_assets(lock, project, place.launcher, place.prefix, variables)
            return _execute(place, asked.command, output)
