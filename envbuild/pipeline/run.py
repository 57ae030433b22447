"""`run`: work in a built environment, as this user, in this folder."""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from envbuild.bundle.alias import plain_name
from envbuild.bundle.install import install_bundle, is_installed
from envbuild.bundle.reading import open_bundle
from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import note, step
from envbuild.core.files import key_of, remove_tree
from envbuild.core.processes import run_program
from envbuild.core.resources import PACKAGE
from envbuild.engine.choice import choose_engine
from envbuild.engine.protocol import Launcher, LoadedImage, Port, Session, Shared
from envbuild.engine.sandbox import PREFIX, SYSTEM_FOLDERS
from envbuild.pipeline.request import Request
from envbuild.pipeline.smoke import Bundle
from envbuild.pipeline.targets import find_built
from envbuild.run import network
from envbuild.run.assets import link_assets, without_other_caches
from envbuild.run.folders import data_folders, project_roots
from envbuild.run.pip_layer import PipLayer
from envbuild.run.variables import given_variables, inherited_variables
from envbuild.store.cache import Cache, open_cache

_CHECK, _START = PACKAGE / "run/inside/check_data.py", PACKAGE / "run/inside/start.py"
# The code travels in a variable, since other users can read a process's arguments.
_START_VARIABLE = "_envbuild_start"
_READ_START = f"import os; exec(os.environ.pop('{_START_VARIABLE}'))"
_LAYER = "/envbuild/pip"
_PROBLEMS = {
    "empty": ("the folder holds no file", "Check the path, and that its disk is mounted."),
    "unreadable": ("your user cannot read it", "Open it up, as with `chmod -R a+rX`."),
    "dangling": ("it links to {target}, which does not exist", "Repair or remove the link."),
    "outside": ("it links to {target}, which is not mounted", "Add --data {folder}"),
}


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
    prefix: str
    layer: str
    inherited: Mapping[str, str]
    # The environment's own values give way to these.
    given: Mapping[str, str]
    relays: Mapping[int, int]

    def start_code(self) -> str:
        """Python for inside/start.py, which takes the command from its arguments."""
        settings = (dict(self.inherited), dict(self.given), self.layer, dict(self.relays))
        return f"{_START.read_text()}\nstart(sys.argv[1:], *{settings!a})"


def pip_layer(request: Request, cache: Cache) -> PipLayer:
    return PipLayer(cache, request.name, request.plan.file, request.planned.lock)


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
    layer: PipLayer
    folders: Sequence[Path]
    given: Mapping[str, str]
    ports: Sequence[Port]

    def in_bundle(self, bundle: Path) -> _Place:
        network.require_direct(self.ports, "there is no container")
        note(f"running from {bundle}, with no container")
        prefix, visible = str(_install(bundle, self.cache)), [Path.cwd(), *self.folders]
        words = ["/bin/sh", "-c", '. "$0/bin/activate" && exec "$@"', prefix]
        inherited = inherited_variables(self.given, visible, in_container=False)
        layer = str(plain_name(self.layer.folder))
        return _Place(Launcher(words, words, ["/"]), prefix, layer, inherited, self.given, {})

    def in_container(self, image: LoadedImage, *, gpus: bool) -> _Place:
        settings = network.network_settings() | dict(self.given)
        if name := network.loopback_setting(settings):
            reason = f"the container shares this machine's network, to reach {name}"
            network.require_direct(self.ports, reason)
            note(reason)
        settings, certificates = network.place_certificates(settings, self.cache.staging)
        published, relays = network.through_relays(() if name else self.ports)
        session = Session(
            self.cache.folder(f"home-{os.getuid()}"),  # keeps downloaded weights from run to run
            self.folders,
            Shared({self.layer.folder: _LAYER}, certificates),
            [_START_VARIABLE],
            published,
            host_network=bool(name),
        )
        launcher = image.launcher(session, gpus=gpus)
        visible = list(map(Path, launcher.mounts))
        given = {name: settings.pop(name) for name in self.given}
        inherited = inherited_variables({*settings, *given}, visible, in_container=True)
        return _Place(launcher, PREFIX, _LAYER, {**inherited, **settings}, given, relays)


def _check_data(launcher: Launcher, data: Sequence[Path]) -> None:
    asked = json.dumps({"data": list(map(str, data)), "mounts": launcher.mounts})
    result = run_program([*launcher.plain, "python", "-", asked], stdin=_CHECK.read_text())
    if result.returncode:
        cause = f"the environment did not start: {result.stderr.strip()}"
        raise EnvbuildError(cause, "Run `envbuild doctor`.")
    for kind, path, target in filter(None, json.loads(result.stdout)):
        if kind == "outside" and not os.path.exists(target):
            kind = "dangling"
        folder = shlex.quote(target if os.path.isdir(target) else os.path.dirname(target))
        cause, fix = (text.format(target=target, folder=folder) for text in _PROBLEMS[kind])
        raise EnvbuildError(cause, fix, Location(path))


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


def run_in(request: Request, asked: Invocation, output: IO[str]) -> int:
    """The command's exit code. No command means a shell."""
    data, ports = data_folders(asked.data), network.asked_ports(asked.ports)
    given, folders = given_variables(asked.variables), [*project_roots(), *data]
    project = request.plan.project
    if project and project.is_dir() and str(project) not in SYSTEM_FOLDERS:
        given, folders = {"ENVBUILD_PROJECT": str(project), **given}, [project, *folders]
    with open_cache() as cache:
        engine, _ = choose_engine(request.options.engine, cache.staging)
        built = find_built(request, engine, cache, to_test=False)
        setup = _Setup(cache, pip_layer(request, cache), folders, given, ports)
        setup.layer.prepare()
        if isinstance(built, Bundle):
            place = setup.in_bundle(built.path)
        else:
            place = setup.in_container(built, gpus=bool(request.plan.cuda))
        if data:
            _check_data(place.launcher, data)
        if (lock := request.planned.lock) and lock.assets:
            place = replace(place, inherited=without_other_caches(place.inherited, lock))
            if project and project in folders:
                link_assets(lock, project, place.launcher, place.prefix)
        has_terminal = sys.stdin and sys.stdin.isatty() and output.isatty()
        words = [
            *(place.launcher.terminal if has_terminal else place.launcher.plain),
            *(f"{place.prefix}/bin/python", "-ISc", _READ_START, *(asked.command or ["bash"])),
        ]
        variables = {**os.environ, _START_VARIABLE: place.start_code()}
        process = subprocess.Popen(words, stdout=output, env=variables)
        with _signals_left_to(process):
            status = process.wait()
    return status if status >= 0 else 128 - status
