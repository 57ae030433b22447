"""Choose a ready-made wheel on an index that the recipe names for one package."""

import re

from packaging.version import Version

from envbuild.core.errors import InputError
from envbuild.core.secrets import mask_credentials
from envbuild.knowledge.compat.versions import admits, leading, numbers
from envbuild.lock.model import File
from envbuild.solve.plan.model import Plan, SourcePlan
from envbuild.source.packaging.wheel_tags import best_wheel
from envbuild.store.downloads import Downloader
from envbuild.store.indexes import wheels_at
from envbuild.store.settings import pip_mirrors
from envbuild.store.uv import file_name

# How many of the index's wheels an error lists.
_SHOWN = 6


def _version_after(prefix: str, local: str) -> str | None:
    """Return the number that follows a prefix in a local version: 121 for `cu` in pt24cu121."""
    match = re.search(rf"(?<![a-z])(?:{prefix})\.?(\d+(?:\.\d+)*)", local)
    return match[1] if match else None


def _spellings(version: str, *lengths: int) -> set[str]:
    """Return the version cut to each of these lengths, with and without its dots."""
    dotted = {leading(version, length) for length in lengths}
    return dotted | {spelling.replace(".", "") for spelling in dotted}


def _names_torch(label: str, torch: str) -> bool:
    is_same_minor = "." in label and leading(label, 2) == leading(torch, 2)
    return is_same_minor or label in _spellings(torch, 2, 3)


def _uses_new_abi(plan: Plan) -> bool:
    """Return whether the plan's torch was compiled with the C++11 ABI."""
    first_release = (2, 6) if numbers(plan.cuda or "") >= (12, 6) else (2, 7)
    return plan.torch_source == "conda-forge" or numbers(plan.torch) >= first_release


def fitness(local: str, plan: Plan) -> tuple[bool, bool] | None:
    """Rate a wheel by its local version, such as the pt24cu121 of 2.1.2+pt24cu121.

    Return None if it names another build, or else whether its CUDA and its torch match exactly.
    Builders write pt24cu121, pt2.4.0cu121, cu12torch2.4cxx11abiFALSE or cu.12.1.torch.2.4.
    """
    torch, cuda = _version_after("pt|torch", local), _version_after("cuda|cu", local)
    if torch and not _names_torch(torch, plan.torch):
        return None
    if plan.cuda:
        if "cpu" in local or (cuda and not cuda.startswith(leading(plan.cuda, 1))):
            return None
    elif cuda:
        return None
    other_abi = "cxx11abifalse" if _uses_new_abi(plan) else "cxx11abitrue"
    if other_abi in local:
        return None
    return cuda in _spellings(plan.cuda or "", 2), torch in _spellings(plan.torch, 3)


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
        if fit is not None and allowed and best_wheel([file], plan.python, plan.glibc):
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
