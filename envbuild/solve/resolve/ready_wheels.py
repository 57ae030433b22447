"""Choose a ready-made wheel on an index that the recipe names for one package."""

from packaging.version import Version

from envbuild.core.errors import InputError
from envbuild.core.secrets import mask_credentials
from envbuild.knowledge.compat.versions import admits
from envbuild.lock.model import File
from envbuild.solve.plan.model import Plan, SourcePlan
from envbuild.solve.plan.wheel_labels import fitness
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.downloads import Downloader
from envbuild.store.indexes import wheels_at
from envbuild.store.settings import pip_mirrors
from envbuild.store.uv import file_name

# How many of the index's wheels an error lists.
_SHOWN = 6


def _no_fitting_wheel(plan: Plan, wanted: SourcePlan, file_names: list[str]) -> InputError:
    """Return the error for an index that has only these wheels."""
    index = mask_credentials(wanted.address)
    target = f"{plan.choice.build}, Python {plan.python} and glibc {plan.glibc}"
    cause = f"{index} has no wheel of {wanted.name}{wanted.specifier} for {target}"
    if file_names:
        cause += ". Among its others are:" + "".join(f"\n  {name}" for name in file_names[-_SHOWN:])
    fix = "Name the index for this torch, or remove `index` to have the package compiled."
    return InputError(cause, fix, wanted.where)


def pin_wheel(plan: Plan, wanted: SourcePlan, downloader: Downloader) -> File:
    """Pin the newest wheel that fits. The audit later checks it, as it does a compiled one."""
    transport = pip_mirrors().transport
    wheels = wheels_at(wanted.address, wanted.name, transport)
    ranked = []
    for wheel in wheels:
        version, file = Version(wheel.version or "0"), file_name(wheel.url)
        fit = fitness(version.local or "", plan)
        allowed = admits(wanted.specifier, str(version))
        if (
            fit is not None
            and allowed
            and best_wheel([file], plan.python, plan.glibc, plan.platform)
        ):
            is_final = not version.is_prerelease
            rank = not wheel.is_yanked, is_final, Version(version.public), fit, file
            ranked.append((rank, wheel))
    if not ranked:
        raise _no_fitting_wheel(plan, wanted, [wheel.filename for wheel in wheels])
    _, best = max(ranked, key=lambda pair: pair[0])
    file = file_name(best.url)
    path, sha256 = downloader.fetch_unpinned(best.url, transport, file, best.digests.get("sha256"))
    return File(
        name=wanted.name,
        version=best.version or "0",
        file=file,
        size=path.stat().st_size,
        sha256=sha256,
    )
