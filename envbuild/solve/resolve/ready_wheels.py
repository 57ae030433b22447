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

_SHOWN = 6


def _label(local: str, word: str) -> str | None:
    found = re.search(rf"(?<![a-z])(?:{word})\.?(\d+(?:\.\d+)*)", local)
    return found[1] if found else None


def _spellings(version: str, *lengths: int) -> set[str]:
    dotted = {leading(version, length) for length in lengths}
    return dotted | {one.replace(".", "") for one in dotted}


def fitness(local: str, plan: Plan) -> tuple[bool, bool] | None:
    """None if a version's label, as in 2.1.2+pt24cu121, names another build. Greater is closer.

    Builders write pt24cu121, pt2.4.0cu121, cu12torch2.4cxx11abiFALSE or cu.12.1.torch.2.4.
    """
    torch, cuda = _label(local, "pt|torch"), _label(local, "cuda|cu")
    same_minor = torch and "." in torch and leading(torch, 2) == leading(plan.torch, 2)
    if torch and not (same_minor or torch in _spellings(plan.torch, 2, 3)):
        return None
    if "cpu" in local if plan.cuda else cuda:
        return None
    if plan.cuda and cuda and not cuda.startswith(leading(plan.cuda, 1)):
        return None
    first_with_new_abi = (2, 6) if numbers(plan.cuda or "") >= (12, 6) else (2, 7)
    new_abi = plan.torch_source == "conda-forge" or numbers(plan.torch) >= first_with_new_abi
    if f"cxx11abi{not new_abi}".lower() in local:
        return None
    return cuda in _spellings(plan.cuda or "", 2), torch in _spellings(plan.torch, 3)


def pin_wheel(plan: Plan, wanted: SourcePlan, downloader: Downloader) -> File:
    """The newest that fits. The audit then judges the file itself, as it does a compiled one."""
    transport = pip_mirrors().transport
    wheels = wheels_at(wanted.address, wanted.name, transport)
    ranked = []
    for wheel in wheels:
        version, file = Version(wheel.version or "0"), file_name(wheel.url)
        close = fitness(version.local or "", plan)
        allowed = admits(wanted.specifier, str(version))
        if close and allowed and best_wheel([file], plan.python, plan.glibc):
            settled = not wheel.is_yanked, not version.is_prerelease
            ranked.append(((settled, Version(version.public), close, file), wheel))
    if not ranked:
        index = mask_credentials(wanted.address)
        target = f"{plan.choice.build}, Python {plan.python} and glibc {plan.glibc}"
        others = "".join(f"\n  {wheel.filename}" for wheel in wheels[-_SHOWN:])
        cause = f"{index} has no wheel of {wanted.name}{wanted.specifier} for {target}"
        fix = "Name the index for this torch, or remove `index` to have the package compiled."
        raise InputError(
            cause + (f". Among its others are:{others}" * bool(others)), fix, wanted.where
        )
    (*_, file), wheel = max(ranked, key=lambda pair: pair[0])
    path, sha256 = downloader.fetch_unpinned(
        wheel.url, transport, file, wheel.digests.get("sha256")
    )
    return File(
        name=wanted.name,
        version=wheel.version or "0",
        file=file,
        size=path.stat().st_size,
        sha256=sha256,
    )
