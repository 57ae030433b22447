"""Precompile Python sources, which a read-only image would otherwise compile at every start."""

from pathlib import Path

from envbuild.core.errors import EnvbuildError
from envbuild.core.processes import run_program
from envbuild.engine.host import HostSandbox
from envbuild.engine.sandbox import PREFIX
from envbuild.lock.model import CondaPackage
from envbuild.store.cache import Cache
from envbuild.store.micromamba import extract_conda

_SCRIPT = Path(__file__).parent / "inside/compile_sources.py"


def bare_python(cache: Cache, python: CondaPackage, package: Path) -> Path:
    """Unpack the environment's interpreter alone, which can compile without its dependencies."""
    folder = cache.entry("python", python.sha256, lambda entry: extract_conda(package, entry))
    return folder / "bin" / "python{}.{}".format(*python.version.split("."))


def _variables_for(interpreter: Path) -> dict[str, str]:
    return {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "PYTHONHOME": str(interpreter.parent.parent)}


def precompile_installed(prefix: Path, interpreter: Path, log: Path) -> None:
    """Write the .pyc files of an installed environment. A failure would cost only time.

    It is confined, because the packages' own code has run there, and may have left links.
    """
    sandbox = HostSandbox(prefix, read_only=[interpreter.parent.parent, _SCRIPT])
    argv = [str(interpreter), "-S", "-s", "-B", str(_SCRIPT), str(prefix), str(prefix)]
    sandbox.run(argv, cwd=prefix, log=log, env=_variables_for(interpreter))


def precompile(stage: Path, interpreter: Path) -> None:
    """Write a .pyc for each source in a staged environment, with that environment's Python."""
    result = run_program(
        [interpreter, "-S", "-s", "-B", _SCRIPT, stage, PREFIX],
        env=_variables_for(interpreter),
    )
    if result.returncode:
        complaint = result.stderr.strip().splitlines()
        reason = complaint[-1] if complaint else "it was stopped"
        cause = f"the environment's Python could not compile its sources: {reason}"
        fix = "Check that the cache's disk has space and lets programs run."
        raise EnvbuildError(cause, fix)
