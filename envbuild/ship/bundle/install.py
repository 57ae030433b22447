"""Install a bundle on this machine the way its users do: with its own install.sh."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.files import CHUNK
from envbuild.core.processes import run_program
from envbuild.ship.bundle.activate import RECORDS
from envbuild.ship.bundle.alias import plain_name
from envbuild.ship.bundle.manifest import INSTALL, SUMS
from envbuild.ship.bundle.reading import Bundle, BundleFolder, open_bundle

_OTHER_KINDS = {
    "delta": "Make the whole bundle with the delta's apply.sh, and name that.",
    "wheelhouse": "Install it with pip, as its README.txt says, and name that environment.",
}


# Runs install.sh's command line for a bundle's folder, and returns the exit code and the output.
Runner = Callable[[Sequence[str], Path], tuple[int, str]]


def _run_plainly(argv: Sequence[str], folder: Path) -> tuple[int, str]:
    result = run_program(argv, merged=True)
    return result.returncode, result.stdout


def install_bundle(
    bundle: Path, prefix: Path, scratch: Path, log: Path, run: Runner = _run_plainly
) -> Path:
    """Install a tar, volumes or a folder, and give the folder of its smoke.py.

    The driver is not checked, since a bundle is often made and tried away from its GPUs.
    """
    scratch.mkdir(parents=True, exist_ok=True)
    with open_bundle(bundle) as opened, tempfile.TemporaryDirectory(dir=scratch) as unpacked:
        if fix := _OTHER_KINDS.get(opened.manifest.kind):
            raise InputError(f"a {opened.manifest.kind} has no {INSTALL}", fix, opened.where)
        folder = (
            opened.path if isinstance(opened, BundleFolder) else _unpack(opened, Path(unpacked))
        )
        argv = ["sh", str(folder.absolute() / INSTALL), "--ignore-driver", str(plain_name(prefix))]
        code, output = run(argv, folder.absolute())
        with log.open("a", encoding="utf-8") as file:
            file.write(output)
        if code:
            cause, _, fix = output.rpartition("\nerror: ")[2].partition("\n  fix: ")
            failure = InputError if code == 2 else EnvbuildError
            cause = cause.removeprefix("error: ").strip() or f"{INSTALL} was killed"
            raise failure(cause, f"{fix.strip()} The log is {log}.".lstrip(), opened.where)
    return prefix / RECORDS


def is_installed(prefix: Path) -> bool:
    """Whether what `install_bundle` once put here still activates. Ask before each later use."""
    if not (prefix / "bin/activate").is_file():
        return False
    # A bundle's `activate` from before it checked its prefix lets a moved one pass.
    script = '. "$0/bin/activate" && [ "$CONDA_PREFIX" -ef "$0" ]'
    return not run_program(["sh", "-c", script, plain_name(prefix)]).returncode


def _unpack(bundle: Bundle, folder: Path) -> Path:
    for name in (SUMS, *bundle.sums):
        if source := bundle.open(name):  # install.sh names what is missing
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target, CHUNK)
    return folder
