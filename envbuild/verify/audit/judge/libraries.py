"""Is each needed library there, and new enough?"""

import re
from collections.abc import Iterator

from envbuild.knowledge.compat.versions import numbers
from envbuild.verify.audit.environment import AuditedEnvironment, dotted, newest
from envbuild.verify.audit.judge.loader import Loaded
from envbuild.verify.audit.judge.problem import REBUILD, AuditProblem, Weight
from envbuild.verify.audit.judge.session import Entry
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.rules import library_stem, rules

_REFUSES_EXECUTABLE_STACK = (2, 41)
_WHEELS_HASH = re.compile(r"[-.][0-9a-f]{8}(?=\.so)")
_NEWER_GLIBC = "Use a newer system or a container, or a build made for this glibc."


def is_unchecked(library: str, environment: AuditedEnvironment) -> bool:
    """Whether a library that was not found may well be there on the target."""
    if rules().is_driver(library):
        return True
    if rules().is_torch(library):
        return not (environment.torch or environment.has_all_packages)
    if rules().cuda_library(library):
        return not (environment.has_all_packages or _other_cuda(library, environment))
    if environment.carried_libraries is not None:
        return rules().is_in_base(library) or library in environment.carried_libraries
    return not (environment.has_system and environment.has_all_packages)


def library_problems(
    loaded: Loaded, entry: Entry, environment: AuditedEnvironment, target: AuditTarget
) -> Iterator[AuditProblem]:
    for name, found in loaded.needs.items():
        if found:
            yield from _too_old(loaded, name, found, environment)
        elif not is_unchecked(name, environment):
            yield _missing(loaded, name, entry, environment)
    if entry.uses_torch and not entry.is_core:
        yield from _off_path(loaded, entry, environment)
    if environment.is_own(loaded.path):
        yield from _against_glibc(loaded, environment, target)


def glibc_needed(loaded: Loaded) -> tuple[int, ...]:
    versions = loaded.binary.versions_needed.values()
    return newest("GLIBC", (version for listed in versions for version in listed)) or ()


def _missing(
    loaded: Loaded, name: str, entry: Entry, environment: AuditedEnvironment
) -> AuditProblem:
    torch = environment.torch
    is_cuda = rules().cuda_library(name) is not None
    code, weight = "library-missing", Weight.MISMATCH
    if rules().is_torch(name) and not torch:
        code, cause = "torch-missing", "which is part of torch, and torch is not installed"
        fix = "Install the torch that it was built against."
    elif torch and not torch.cuda and entry.uses_torch and (is_cuda or "cuda" in name):
        code, cause = "torch-cpu-only", f"but torch {torch.version} is a build without CUDA"
        fix = "Install a CUDA build of torch, or build this package for the CPU."
    elif torch and rules().is_torch(name):
        code, fix = "other-torch", REBUILD
        cause = f"which torch {torch.version} does not have: it was built for another torch"
    elif is_cuda and (other := _other_cuda(name, environment)):
        code, cause = "other-cuda", f"but {other}: it was built for another CUDA"
        fix = f"{REBUILD} A link under the missing name will not do."
    elif is_cuda:
        cause = "which is nowhere that the loader looks"
        fix = "Install the NVIDIA package that has it, for the same CUDA version."
    else:
        cause, weight = "which is not installed", Weight.ABSENCE
        fix = "Install the package that has it: in a recipe, under `apt:` or `conda:`."
    if is_cuda and not entry.uses_torch:
        weight = Weight.ABSENCE
    subject = name if code == "library-missing" else ""
    return AuditProblem(code, loaded.path, f"it needs {name}, {cause}", fix, weight, subject)


def _other_cuda(library: str, environment: AuditedEnvironment) -> str | None:
    """What shows that the environment has another major version of this CUDA library."""
    plain = _WHEELS_HASH.sub("", library)
    stem, _, version = plain.partition(".so.")
    torch = environment.torch
    if not version or (torch and not torch.cuda):
        return None
    if stem == "libcudart" and torch and torch.cuda:
        # Before CUDA 11, each minor version had a library of its own.
        parts = 2 if numbers(version) < (11,) else 1
        same = numbers(version)[:parts] == numbers(torch.cuda)[:parts]
        return None if same else f"torch {torch.version} is for CUDA {torch.cuda}"
    sonames = {binary.soname or "" for binary in environment.tree.binaries.values()}
    others = sorted(name for name in sonames if name.startswith(f"{stem}.so."))
    return f"the environment has {others[-1]}" if others and plain not in others else None


def _too_old(
    loaded: Loaded, name: str, found: Loaded, environment: AuditedEnvironment
) -> Iterator[AuditProblem]:
    defined = found.binary.versions_defined
    needed = loaded.binary.versions_needed.get(name, ())
    if not defined or not (absent := [version for version in needed if version not in defined]):
        return
    version = max(absent, key=lambda one: (one.startswith("GLIBCXX"), _number_of(one)))
    family = version.rpartition("_")[0]
    cause = f"it needs {version}, which {environment.shown(found.path)} lacks"
    if highest := newest(family, defined):
        cause += f": that ends at {family}_{dotted(highest)}"
    if version.startswith("GLIBC_"):
        yield AuditProblem("glibc-too-old", loaded.path, cause, _NEWER_GLIBC)
    elif library_stem(name) in ("libstdc++", "libgcc"):
        fix = "Install a libstdc++ as new as the compiler that built it, or use an older compiler."
        yield AuditProblem("libstdcxx-too-old", loaded.path, cause, fix)
    else:
        fix = f"Install the {name} that it was built against, or a newer one."
        yield AuditProblem("library-too-old", loaded.path, cause, fix, subject=name)


def _number_of(version: str) -> tuple[int, ...]:
    return numbers(re.sub(r"^\D*", "", version))


def _off_path(
    loaded: Loaded, entry: Entry, environment: AuditedEnvironment
) -> Iterator[AuditProblem]:
    for name in loaded.off_path:
        found = loaded.needs[name]
        owner = environment.package(found.path) if found else entry.package
        torch = environment.torch.version if environment.torch else ""
        is_nvidias = rules().cuda_library(name) is not None
        if owner == entry.package or (
            is_nvidias and rules().is_preloaded(name, entry.package, torch)
        ):
            continue
        cause = f"it needs {name}, which {owner} has, but in a folder that is not searched"
        if is_nvidias:  # `import torch` loads only some of NVIDIA's libraries
            fix = f"{REBUILD} envbuild then links it with a run path to that folder."
            yield AuditProblem("library-off-path", loaded.path, cause, fix, subject=name)
        elif owner != "torch":
            fix = "Unless the package loads that library first, put the folder on LD_LIBRARY_PATH."
            yield AuditProblem("library-off-path", loaded.path, cause, fix, Weight.DOUBT, name)


def _against_glibc(
    loaded: Loaded, environment: AuditedEnvironment, target: AuditTarget
) -> Iterator[AuditProblem]:
    stated = numbers(target.glibc)[:2] if target.glibc and not environment.is_container else None
    if stated and (needed := glibc_needed(loaded))[:2] > stated:
        cause = f"it uses symbols of glibc {dotted(needed)}, and the target has {target.glibc}"
        yield AuditProblem("glibc-too-old", loaded.path, cause, _NEWER_GLIBC)
    latest = max(stated or (), environment.glibc or ())
    is_library = loaded.path != environment.python
    is_cleared = environment.clears_stacks and loaded.binary.stack_can_be_cleared
    asks = loaded.binary.executable_stack and not is_cleared
    if is_library and asks and latest >= _REFUSES_EXECUTABLE_STACK:
        cause = f"it asks for an executable stack, which glibc {dotted(latest)} refuses to dlopen"
        fix = "Use a build linked with `-z noexecstack`, or a container with glibc 2.40 or older."
        yield AuditProblem("executable-stack", loaded.path, cause, fix)
