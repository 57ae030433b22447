"""Activation as plain variables: `apptainer exec` and Kubernetes skip an entry point."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from envbuild import __version__
from envbuild.build.install.environment import Environment
from envbuild.core.errors import EnvbuildError
from envbuild.core.platform import this_platform
from envbuild.engine.choice import choose_engine
from envbuild.engine.confinement import NO_SANDBOX, NO_SANDBOX_FIX, may_run_foreign_code
from envbuild.engine.host import HostSandbox
from envbuild.engine.image import VERSION_LABEL, Image, Layer
from envbuild.engine.protocol import SharedFolders
from envbuild.engine.sandbox import PREFIX, Sandbox
from envbuild.ship.image.layers import LayerMaker
from envbuild.store.cache import Cache, open_cache

_VARIABLES = {"PATH": "/usr/bin:/bin", "CONDA_PREFIX": PREFIX}
# `env -i` drops what each sandbox sets in its own way, so that all give the same answer.
_CLEAN_ENV = ("env", "-i", *(f"{name}={value}" for name, value in _VARIABLES.items()))
# It saves the variables before and after it sources the scripts that are its arguments.
_SCRIPT = """
work=$PWD; cd /; env -0 >"$work/before"
for script; do . "$work/$script" >/dev/null 2>&1; done
env -0 >"$work/after"
""".replace("work", "_envbuild_work")
_TIMEOUT = 600


def activation(environment: Environment, cache: Cache) -> dict[str, str]:
    """Return the variables that activating the environment sets, making its layers if needed."""
    layers = LayerMaker(cache, environment.lock, environment.paths, environment.micromamba)
    return activation_of(layers.conda_packages(), environment)


def activation_of(layers: Iterable[Layer], environment: Environment) -> dict[str, str]:
    """Return what the packages' activate.d scripts set, then the recipe's `env`."""
    scripts: list[Path] = []
    for layer in layers:
        scripts += layer.path.parent.glob("*.sh")
    if not scripts:
        return dict(environment.variables)
    with (
        open_cache() as cache,
        cache.scratch("activate") as work,
        _open_sandbox(environment, cache, work) as sandbox,
    ):
        return _variables_set_by(scripts, sandbox, work) | dict(environment.variables)


def _variables_set_by(scripts: Iterable[Path], sandbox: Sandbox, work: Path) -> dict[str, str]:
    """Source the scripts in the order of their names, and return the variables that they add.

    `work` is a folder that is shared with the sandbox.
    """
    names = []
    for number, script in enumerate(sorted(scripts, key=lambda script: script.name)):
        name = f"{number}-{script.name}"
        shutil.copyfile(script, work / name)
        names.append(name)
    argv = [*_CLEAN_ENV, "bash", "-c", _SCRIPT, "activate", *names]
    sandbox.run(argv, cwd=work, log=work / "log", timeout=_TIMEOUT)
    if not (work / "after").is_file():
        cause = f"the conda packages' activation scripts did not finish: {', '.join(names)}"
        raise EnvbuildError(cause, "Leave out the package whose script exits or hangs.")
    before = _read_variables(work / "before")
    added = {}
    for name, value in sorted(_read_variables(work / "after").items()):
        # Scripts save old values as CONDA_BACKUP_*, for a deactivation that never comes.
        if value and name not in before and "BACKUP" not in name:
            added[name] = value
    return added


def _read_variables(file: Path) -> dict[str, str]:
    """Parse the output of `env -0`."""
    assignments = file.read_bytes().decode(errors="replace").split("\0")
    return dict(assignment.split("=", 1) for assignment in assignments if "=" in assignment)


@contextmanager
def _open_sandbox(environment: Environment, cache: Cache, work: Path) -> Iterator[Sandbox]:
    """Yield a sandbox for the scripts.

    The host's is preferred, because it starts at once. Docker's needs the Debian base loaded.
    """
    is_across = environment.lock.platform is not this_platform()
    if is_across and not may_run_foreign_code():
        raise EnvbuildError(
            f"activating conda's packages runs their code, and {NO_SANDBOX}", NO_SANDBOX_FIX
        )
    engine, _ = choose_engine("host" if may_run_foreign_code() else None, work)
    if not engine.holds_images:
        yield HostSandbox(work)
        return
    base = LayerMaker(cache, environment.lock, environment.paths, environment.micromamba).base()
    tag = f"envbuild/activation:{os.urandom(6).hex()}"
    try:
        image = Image(tag, (base,), _VARIABLES, {VERSION_LABEL: __version__})
        yield engine.open_layers(image, SharedFolders({work: "/envbuild/work"}, {}), work)
    finally:
        engine.remove(tag)
