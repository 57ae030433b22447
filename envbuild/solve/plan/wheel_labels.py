"""Tell from a ready-made wheel's name whether it was built for a plan's torch and CUDA."""

import re

from envbuild.knowledge.compat.versions import leading, numbers
from envbuild.solve.plan.model import Plan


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
