"""Prepare a container or an installed bundle for a command, and start the command there."""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from envbuild.core.errors import InputError
from envbuild.core.events import note, step
from envbuild.core.files import key_of, remove_tree
from envbuild.core.resources import PACKAGE
from envbuild.engine.protocol import Launcher, LoadedImage, Port, Session, SharedFolders
from envbuild.engine.sandbox import PREFIX
from envbuild.pipeline.mounted import prefix_to_mount
from envbuild.run import network
from envbuild.run.inside.start import SOCKETS, VALUE_PREFIX
from envbuild.run.migration import prepare_home
from envbuild.run.variables import inherited_variables, machine_variables
from envbuild.run.workspace import Workspace, naming_new_files, private_folder
from envbuild.ship.bundle.alias import installable_path
from envbuild.ship.bundle.install import install_bundle, is_installed
from envbuild.ship.bundle.reading import open_bundle
from envbuild.store.cache import Cache

_START_SCRIPT = PACKAGE / "run/inside/start.py"
# That script travels in a variable, since other users can read a process's arguments.
_START_VARIABLE = "_envbuild_start"
_RUN_START_VARIABLE = f"import os; exec(os.environ.pop('{_START_VARIABLE}'))"
_PIP_LAYER_IN_CONTAINER = "/envbuild/pip"


@dataclass(frozen=True)
class Provisions:
    """These are the folders, variables and ports that a command gets, wherever it runs."""

    workspace: Workspace
    # Beside the current folder.
    folders: Sequence[Path]
    # The variables of -e.
    given: Mapping[str, str]
    # The recipe's own. Unlike the user's, they never lead to a relayed port or a mounted file.
    secrets: Mapping[str, str]
    # The names in the project's code and in the command.
    mentioned: Collection[str]
    ports: Sequence[Port]


@dataclass(frozen=True)
class LaunchSettings:
    """These say how to start a command in one place. Paths are as they are seen there."""

    launcher: Launcher
    # The launcher's own variables. With no container, the command gets these too.
    launcher_variables: Mapping[str, str]
    prefix: str
    pip_layer: str
    # These give way to the environment's own values.
    inherited: Mapping[str, str]
    # The environment's own values give way to these.
    given: Mapping[str, str]
    # For each port that Docker publishes, the command's port that it is relayed to.
    relays: Mapping[int, int] = field(default_factory=dict)
    # The proxies and indexes on this machine's loopback that the command must reach.
    host_servers: Sequence[tuple[str, int]] = ()


@contextmanager
def launch_in_bundle(
    bundle: Path, provisions: Provisions, cache: Cache
) -> Iterator[LaunchSettings]:
    """Install a bundle into the cache, and give the means to start commands in it."""
    network.require_direct(provisions.ports)
    note(f"running from {bundle}, with no container")
    prefix = str(_install_once(bundle, provisions.workspace, cache))
    activated = ["/bin/sh", "-c", '. "$0/bin/activate" && exec "$@"', prefix]
    settings = network.network_settings(provisions.given, in_container=False)
    yield LaunchSettings(
        launcher=Launcher(plain=activated, terminal=activated, mounts=["/"]),
        launcher_variables=machine_variables(),
        prefix=prefix,
        pip_layer=str(installable_path(provisions.workspace.pip)),
        inherited=_inherited(provisions, settings, in_container=False),
        given={**provisions.secrets, **provisions.given},
    )


@contextmanager
def launch_in_container(
    image: LoadedImage, provisions: Provisions, cache: Cache, *, gpus: bool
) -> Iterator[LaunchSettings]:
    """Give the means to start containers of an image, and relay their ports meanwhile."""
    workspace = provisions.workspace
    # The values of -e may name a proxy or a certificate too, so they are treated with the rest.
    settings = network.network_settings(provisions.given, in_container=True)
    settings.update(provisions.given)
    host_servers = network.loopback_servers(settings)
    settings, certificates = network.place_certificates(settings, cache.staging)
    given = dict(provisions.secrets)
    for name in provisions.given:
        given[name] = settings.pop(name)
    inherited = _inherited(provisions, settings, in_container=True)

    sockets = private_folder(cache.staging / "sockets")
    published, relays = network.through_relays(provisions.ports)
    temporary = workspace.temporary_mounts([Path.cwd(), *provisions.folders])
    writable = {workspace.pip: _PIP_LAYER_IN_CONTAINER, **temporary}
    read_only = {sockets: SOCKETS, **certificates}
    if prefix := prefix_to_mount(image.labels, cache):
        read_only[prefix] = PREFIX
    session = Session(
        home=prepare_home(workspace),
        folders=provisions.folders,
        shared=SharedFolders(writable, read_only),
        variables=[_START_VARIABLE, *(VALUE_PREFIX + name for name in (*inherited, *given))],
        ports=published,
        read_only_root=True,
        protected=[cache.root],
    )
    launcher = image.launcher(session, gpus=gpus)
    with network.relaying(host_servers, sockets), naming_new_files(temporary):
        yield LaunchSettings(
            launcher=launcher,
            launcher_variables=os.environ,
            prefix=PREFIX,
            pip_layer=_PIP_LAYER_IN_CONTAINER,
            inherited=inherited,
            given=given,
            relays=relays,
            host_servers=host_servers,
        )


def execute(launch: LaunchSettings, command: Sequence[str], output: IO[str]) -> int:
    """Run a command through inside/start.py, and return its exit code as a shell would give it."""
    has_terminal = sys.stdin and sys.stdin.isatty() and output.isatty()
    launcher = launch.launcher.terminal if has_terminal else launch.launcher.plain
    argv = [*launcher, f"{launch.prefix}/bin/python", "-ISc", _RUN_START_VARIABLE, *command]
    try:
        process = subprocess.Popen(argv, stdout=output, env=_start_variables(launch))
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise _too_large({**launch.inherited, **launch.given}) from None
        raise
    with _signals_left_to(process):
        status = process.wait()
    return status if status >= 0 else 128 - status  # Popen gives -N for the signal N


def _inherited(
    provisions: Provisions, network_settings: Mapping[str, str], *, in_container: bool
) -> dict[str, str]:
    """Return the shell's variables that the command gets, with the network's settings."""
    handled = {*network_settings, *provisions.secrets, *provisions.given}
    visible = [Path.cwd(), *provisions.folders]
    shell = inherited_variables(handled, provisions.mentioned, visible, in_container=in_container)
    return {**shell, **network_settings}


def _install_once(bundle: Path, workspace: Workspace, cache: Cache) -> Path:
    """Install a bundle into the cache, unless it is there already, and return its prefix.

    Commands can write there, so two recipes never share one, even if their bundles are equal.
    """
    with open_bundle(bundle) as opened:
        key = key_of(opened.sums, workspace.folder.name)
    prefix = cache.folder("installed") / key
    cache.reserve("installed", key)
    with cache.holding("installed", key), cache.scratch("install") as scratch:
        if not is_installed(prefix):
            remove_tree(prefix)
            with step(f"install {bundle}"):
                install_bundle(bundle, prefix, scratch, cache.folder("logs") / f"install-{key}.log")
    return prefix


def _start_variables(launch: LaunchSettings) -> dict[str, str]:
    """Return the launcher's variables, with inside/start.py and the values that it sets."""
    settings = {
        "inherited": list(launch.inherited),
        "given": list(launch.given),
        "layer": launch.pip_layer,
        "ports": dict(launch.relays),
        "host_servers": list(launch.host_servers),
    }
    variables = dict(launch.launcher_variables)
    for name, value in {**launch.inherited, **launch.given}.items():
        variables[VALUE_PREFIX + name] = value
    variables[_START_VARIABLE] = f"{_START_SCRIPT.read_text()}\nstart(sys.argv[1:], **{settings!a})"
    return variables


def _too_large(variables: Mapping[str, str]) -> InputError:
    largest = max(variables, key=lambda name: len(variables[name]), default="")
    cause = f"the command and its variables are more than Linux allows; the largest is {largest}"
    return InputError(cause, "Unset it, or put its value into a file.")


@contextmanager
def _signals_left_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Pass SIGTERM on to the command, and ignore Ctrl-C, which reaches the command by itself."""
    earlier_handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: process.terminate()),
    }
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
