"""`run --fake-gpu`: let every Python of a command see a GPU that is really the CPU."""

from pathlib import Path

from packaging.version import Version

from envbuild.core.errors import InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import write_whole
from envbuild.pipeline.request import Request
from envbuild.verify.fake_gpu.files import fake_gpu_site_files
from envbuild.verify.fake_gpu.inside.envbuild_fake_gpu import OLDEST_TORCH, VARIABLE


def prepare_fake_gpu(request: Request, pip_layer: Path) -> dict[str, str]:
    """Install the fake GPU for a recipe's environment, and return its variables."""
    plan = request.plan
    where = Location(str(plan.file))
    return install_fake_gpu(pip_layer, plan.python, plan.torch, request.capability, where)


def install_fake_gpu(
    pip_layer: Path, python: str, torch: str, capability: str, where: Location
) -> dict[str, str]:
    """Put the fake GPU into the user site, and return the variables that switch it on.

    Without those variables its files do nothing, so other commands may share the site meanwhile.
    """
    if Version(torch).release[:2] < OLDEST_TORCH:
        cause = f"the fake GPU needs torch 1.13 or later, and this recipe has {torch}"
        fix = "Name a newer torch in the recipe, or run on a real GPU."
        raise InputError(cause, fix, where)
    major, minor = Version(python).release[:2]
    site = pip_layer / f"lib/python{major}.{minor}/site-packages"
    for name, content in fake_gpu_site_files().items():
        write_whole(site / name, content)
    warn(
        f"this is no GPU: the code sees a fake one of capability {capability}, and runs on "
        "the CPU, which says nothing of a GPU's speed, memory or precision"
    )
    return {VARIABLE: capability}
