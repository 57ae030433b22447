"""Judge whether each needed library is there, and new enough."""

import re
from collections.abc import Iterator

from envbuild.knowledge.compat.versions import numbers
from envbuild.verify.audit.environment import AuditedEnvironment, dotted, newest_symbol_version
from envbuild.verify.audit.judge.loader import LoadedBinary
from envbuild.verify.audit.judge.problem import REBUILD, AuditProblem, ProblemKind
from envbuild.verify.audit.judge.session import EntryBinary
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.rules import library_stem, rules

TOO_OLD_CODES = ("glibc-too-old", "libstdcxx-too-old", "library-too-old")
# The first glibc that refuses to dlopen a library which asks for an executable stack.
_REFUSES_EXECUTABLE_STACK = (2, 41)
# auditwheel adds a hash to the name of each library that it copies into a wheel.
_AUDITWHEEL_HASH = re.compile(r"[-.][0-9a-f]{8}(?=\.so)")
_NEWER_GLIBC = "Use a newer system or a container, or a build made for this glibc."


def library_problems(
    loaded: LoadedBinary, entry: EntryBinary, environment: AuditedEnvironment, target: AuditTarget
) -> Iterator[AuditProblem]:
    """Yield the problems with the libraries of a binary that `entry` brings in."""
    for name, library in loaded.needs.items():
        if library:
            yield from _too_old(loaded, name, library, environment)
        elif not is_unchecked(name, environment):
            yield _missing(loaded, name, entry, environment)
    if entry.uses_torch and not entry.is_core:
        yield from _off_path(loaded, entry, environment)
    if environment.is_own(loaded.path):
        yield from _against_glibc(loaded, environment, target)


def is_unchecked(library: str, environment: AuditedEnvironment) -> bool:
    """Return whether a library that was not found may well be there on the target."""
    if rules().is_driver(library):
        return True
    if rules().is_torch(library):
        return not (environment.torch or environment.has_all_packages)
    if rules().cuda_library(library):
        return not (environment.has_all_packages or _sign_of_other_cuda(library, environment))
    if environment.carried_libraries is not None:
        return rules().is_in_base(library) or library in environment.carried_libraries
    return not (environment.has_system and environment.has_all_packages)


def glibc_needed(loaded: LoadedBinary) -> tuple[int, ...]:
    """Return the newest glibc whose symbols a binary uses, or () if it uses none."""
    versions: list[str] = []
    for of_one_library in loaded.binary.versions_needed.values():
        versions += of_one_library
    return newest_symbol_version("GLIBC", versions) or ()


def _missing(
    loaded: LoadedBinary, name: str, entry: EntryBinary, environment: AuditedEnvironment
) -> AuditProblem:
    """Return the likeliest reason why a library was not found."""
    torch = environment.torch
    is_torch_library = rules().is_torch(name)
    is_cuda_library = rules().cuda_library(name) is not None
    # Apart from torch, a module that needs CUDA is often one back end of several.
    kind = ProblemKind.MISMATCH
    if is_cuda_library and not entry.uses_torch:
        kind = ProblemKind.ABSENCE

    code = "library-missing"
    if is_torch_library and not torch:
        code = "torch-missing"
        reason = "which is part of torch, and torch is not installed"
        fix = "Install the torch that it was built against."
    elif torch and not torch.cuda and entry.uses_torch and (is_cuda_library or "cuda" in name):
        code = "torch-cpu-only"
        reason = f"but torch {torch.version} is a build without CUDA"
        fix = "Install a CUDA build of torch, or build this package for the CPU."
    elif torch and is_torch_library:
        code = "other-torch"
        reason = f"which torch {torch.version} does not have: it was built for another torch"
        fix = REBUILD
    elif is_cuda_library and (sign := _sign_of_other_cuda(name, environment)):
        code = "other-cuda"
        reason = f"but {sign}: it was built for another CUDA"
        fix = f"{REBUILD} A link under the missing name will not do."
    elif is_cuda_library:
        reason = "which is nowhere that the loader looks"
        fix = "Install the NVIDIA package that has it, for the same CUDA version."
    else:
        kind = ProblemKind.ABSENCE
        reason = "which is not installed"
        fix = "Install the package that has it: in a recipe, under `apt:` or `conda:`."
    # A wrong torch or CUDA is one fault, however many libraries show it.
    library = name if code == "library-missing" else None
    return AuditProblem(code, loaded.path, f"it needs {name}, {reason}", fix, kind, library)


def _sign_of_other_cuda(library: str, environment: AuditedEnvironment) -> str | None:
    """Say what shows that the environment has another major version of this CUDA library."""
    soname = _AUDITWHEEL_HASH.sub("", library)
    stem, _, version = soname.partition(".so.")
    torch = environment.torch
    if not version or (torch and not torch.cuda):
        return None
    if stem == "libcudart" and torch and torch.cuda:
        # Before CUDA 11, each minor version had a library of its own.
        parts = 2 if numbers(version) < (11,) else 1
        if numbers(version)[:parts] == numbers(torch.cuda)[:parts]:
            return None
        return f"torch {torch.version} is for CUDA {torch.cuda}"
    sonames = {binary.soname or "" for binary in environment.tree.binaries.values()}
    installed = [name for name in sonames if name.startswith(f"{stem}.so.")]
    if installed and soname not in installed:
        return f"the environment has {max(installed)}"
    return None


def _too_old(
    loaded: LoadedBinary, name: str, library: LoadedBinary, environment: AuditedEnvironment
) -> Iterator[AuditProblem]:
    """Yield a problem if the library that was found lacks a symbol version that is needed."""
    defined = library.binary.versions_defined
    needed = loaded.binary.versions_needed.get(name, ())
    absent = [version for version in needed if version not in defined]
    if not (defined and absent):
        return
    version = max(absent, key=_symbol_version_rank)
    family = version.rpartition("_")[0]
    cause = f"it needs {version}, which {environment.shown(library.path)} lacks"
    if highest := newest_symbol_version(family, defined):
        cause += f": that ends at {family}_{dotted(highest)}"
    if version.startswith("GLIBC_"):
        yield AuditProblem("glibc-too-old", loaded.path, cause, _NEWER_GLIBC)
    elif library_stem(name) in ("libstdc++", "libgcc"):
        fix = "Install a libstdc++ as new as the compiler that built it, or use an older compiler."
        yield AuditProblem("libstdcxx-too-old", loaded.path, cause, fix)
    else:
        fix = f"Install the {name} that it was built against, or a newer one."
        yield AuditProblem("library-too-old", loaded.path, cause, fix, library=name)


def _symbol_version_rank(version: str) -> tuple[bool, tuple[int, ...]]:
    """Rank by number, but put GLIBCXX above CXXABI: people know libstdc++ by that one."""
    return version.startswith("GLIBCXX"), numbers(re.sub(r"^\D*", "", version))


def _off_path(
    loaded: LoadedBinary, entry: EntryBinary, environment: AuditedEnvironment
) -> Iterator[AuditProblem]:
    """Yield a problem for each library that another package has, where the loader does not look."""
    torch_version = environment.torch.version if environment.torch else ""
    for name in loaded.off_path:
        library = loaded.needs[name]
        owner = environment.package(library.path) if library else entry.package
        if owner == entry.package:
            continue
        if rules().cuda_library(name):  # `import torch` loads only some of NVIDIA's libraries
            if rules().is_preloaded(name, entry.package, torch_version):
                continue
            kind = ProblemKind.MISMATCH
            fix = f"{REBUILD} envbuild then links it with a run path to that folder."
        elif owner == "torch":
            continue
        else:
            kind = ProblemKind.DOUBT
            fix = "Unless the package loads that library first, put the folder on LD_LIBRARY_PATH."
        cause = f"it needs {name}, which {owner} has, but in a folder that is not searched"
        yield AuditProblem("library-off-path", loaded.path, cause, fix, kind, library=name)


def _against_glibc(
    loaded: LoadedBinary, environment: AuditedEnvironment, target: AuditTarget
) -> Iterator[AuditProblem]:
    """Yield a problem if the target's glibc is too old for a binary, or too new."""
    target_glibc: tuple[int, ...] = ()
    if target.glibc and not environment.is_container:
        target_glibc = numbers(target.glibc)[:2]
        needed = glibc_needed(loaded)
        if target_glibc and needed[:2] > target_glibc:
            cause = f"it uses symbols of glibc {dotted(needed)}, and the target has {target.glibc}"
            yield AuditProblem("glibc-too-old", loaded.path, cause, _NEWER_GLIBC)

    glibc = max(target_glibc, environment.glibc or ())
    is_library = loaded.path != environment.python
    will_be_cleared = environment.clears_stacks and loaded.binary.stack_can_be_cleared
    asks_for_stack = loaded.binary.executable_stack and not will_be_cleared
    if is_library and asks_for_stack and glibc >= _REFUSES_EXECUTABLE_STACK:
        cause = f"it asks for an executable stack, which glibc {dotted(glibc)} refuses to dlopen"
        fix = "Use a build linked with `-z noexecstack`, or a container with glibc 2.40 or older."
        yield AuditProblem("executable-stack", loaded.path, cause, fix)
