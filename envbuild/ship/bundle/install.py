"""Install a bundle on this machine the way its users do: with its own install.sh."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.files import CHUNK
from envbuild.core.processes import run_program
from envbuild.ship.bundle.activate import RECORDS
from envbuild.ship.bundle.alias import installable_path
from envbuild.ship.bundle.manifest import INSTALL, SUMS
from envbuild.ship.bundle.reading import Bundle, BundleFolder, open_bundle
from envbuild.store.signatures import SIGNERS

# What to do instead with a kind of bundle that has no install.sh.
_FIX_BY_KIND = {
    "delta": "Make the whole bundle with the delta's apply.sh, and name that.",
    "wheelhouse": "Install it with pip, as its README.txt says, and name that environment.",
}


# Runs install.sh's command line for a bundle's folder, and returns the exit code and the output.
Runner = Callable[[Sequence[str], Path], tuple[int, str]]


def _run_unconfined(argv: Sequence[str], folder: Path) -> tuple[int, str]:
    # The user's own build needs no signature, and the caller checks anyone else's beforehand.
    result = run_program(argv, env={**os.environ, SIGNERS: ""}, merged=True)
    return result.returncode, result.stdout


def install_bundle(
    bundle: Path, prefix: Path, scratch: Path, log: Path, run: Runner = _run_unconfined
) -> Path:
    """Install a tar, volumes or a folder, and return the folder of its smoke.py.

    The driver is not checked, since a bundle is often made and tried away from its GPUs.
    """
    scratch.mkdir(parents=True, exist_ok=True)
    with open_bundle(bundle) as opened, tempfile.TemporaryDirectory(dir=scratch) as unpacked:
        require_installer(opened)
        if isinstance(opened, BundleFolder):
            folder = opened.path.absolute()
        else:
            folder = _unpack(opened, Path(unpacked)).absolute()
        argv = ["sh", str(folder / INSTALL), "--ignore-driver", str(installable_path(prefix))]
        exit_code, output = run(argv, folder)
        with log.open("a", encoding="utf-8") as file:
            file.write(output)
        if exit_code:
            raise _install_error(exit_code, output, log, opened.where)
    return prefix / RECORDS


def require_installer(bundle: Bundle) -> None:
    """Refuse a delta or a wheelhouse, and say what to do with it."""
    kind = bundle.manifest.kind
    if kind in _FIX_BY_KIND:
        raise InputError(f"a {kind} has no {INSTALL}", _FIX_BY_KIND[kind], bundle.where)


def _install_error(exit_code: int, output: str, log: Path, where: Location) -> EnvbuildError:
    """Turn the last `error:` and `fix:` lines of install.sh into envbuild's own error."""
    cause, _, fix = output.rpartition("\nerror: ")[2].partition("\n  fix: ")
    cause = cause.removeprefix("error: ").strip() or f"{INSTALL} was killed"
    error_class = InputError if exit_code == InputError.exit_code else EnvbuildError
    return error_class(cause, f"{fix.strip()} The log is {log}.".lstrip(), where)


def is_installed(prefix: Path) -> bool:
    """Return whether an installed bundle still activates. Ask before each later use."""
    if not (prefix / "bin/activate").is_file():
        return False
    # The `activate` of an older bundle does not notice that it has been moved, so check that here.
    script = '. "$0/bin/activate" && [ "$CONDA_PREFIX" -ef "$0" ]'
    return not run_program(["sh", "-c", script, installable_path(prefix)]).returncode


def _unpack(bundle: Bundle, folder: Path) -> Path:
    """Copy the files that SHA256SUMS lists into a folder, and return it."""
    for name in (SUMS, *bundle.sums):
        source = bundle.open(name)
        if source:  # install.sh names what is missing
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target, CHUNK)
    return folder
