"""Ask an sdist's build backend what the package needs, inside the sandbox."""

import re
import shutil
import sys
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from envbuild.engine.confinement import may_run_foreign_code
from envbuild.engine.host import HostSandbox
from envbuild.source.packaging.metadata import PackageMetadata
from envbuild.store import uv
from envbuild.store.settings import Mirrors

_DRIVER = Path(__file__).parent / "inside/write_metadata.py"
_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class BackendAnswer:
    """What came of running a build backend."""

    # None if the backend failed, or was not run.
    requires: tuple[str, ...] | None
    # The modules that a failed backend could not import.
    missing_modules: tuple[str, ...] = ()


def _build_requirements(project: PackageMetadata) -> list[str]:
    """List what the backend needs, except addresses, which uv would build, and the huge torch."""
    wanted = ["setuptools"] if project.backend.startswith("setuptools") else []
    for text in project.build_requires:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if not requirement.url and requirement.name != "torch":
            wanted.append(str(requirement))
    return wanted


def ask_backend(
    project: PackageMetadata, top: Path, scratch: Path, mirrors: Mirrors
) -> BackendAnswer:
    """Run the backend of the source in `top`, which lies in `scratch`, on envbuild's own Python."""
    if not may_run_foreign_code():
        return BackendAnswer(None)
    needs, out, log = scratch / "needs", scratch / "metadata", scratch / "log"
    try:
        uv.install_wheels(_build_requirements(project), mirrors, needs)
    except uv.Unresolved:
        return BackendAnswer(None)
    out.mkdir()
    driver = shutil.copy(_DRIVER, scratch)
    sandbox = HostSandbox(Path(sys.prefix), writable=[scratch], read_only=[Path(sys.executable)])
    # -S keeps envbuild's own packages out of its sight.
    python = [sys.executable, "-S", "-B"]
    argv = [*python, str(driver), str(needs), str(out), project.backend, *project.backend_path]
    with log.open("w+b") as output:  # opened first, as the backend may put a link in its place
        code = sandbox.run(argv, cwd=top, log=log, timeout=_TIMEOUT_SECONDS)
        printed = output.read().decode(errors="replace")
    metadata = next(out.glob("*.dist-info/METADATA"), None)
    if code or not metadata:
        return BackendAnswer(None, tuple(re.findall(r"No module named '(\w+)", printed)))
    return BackendAnswer(tuple(PathDistribution(metadata.parent).requires or ()))
