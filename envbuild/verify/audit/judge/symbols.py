"""Find the symbols that would not resolve, and tell from their names what went wrong."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pycxxfilt import itanium_demangle

from envbuild.verify.audit.judge.loader import LoadedBinary
from envbuild.verify.audit.judge.problem import REBUILD, AuditProblem, ProblemKind
from envbuild.verify.audit.judge.session import AuditSession, EntryBinary
from envbuild.verify.audit.rules import rules

# In torch's namespaces, or of its C interfaces, or pybind11's converters for its types.
_TORCH = re.compile(
    rb"_Z(T[VISHW]|GV)?N?[KRO]*(3c10|4c10d|2at|5torch|6caffe2)\d"
    rb"|(_Z\d+)?THC?P?[A-Z]\w*(_|Class|Type)|aoti_torch_|torch_|_ZN8pybind11.*N(2at|3c10)\d"
)
_PYTHON = re.compile(rb"_?Py[A-Z_]")
_DRIVER = re.compile(rb"cu[A-Z]|cuvid|nvml|NvEnc")
# A C++ function outside any namespace, which no library of the system defines.
_OWN_FUNCTION = re.compile(rb"_Z\d")
# std::string as it is mangled in the ABI from before C++11.
_OLD_STRING = re.compile(rb"(^|\0)_ZNK?Ss|[EKRPO]Ss")
_LONGEST_NAME = 2000
_LONGEST_SHOWN = 300
_LINK_AGAIN = (
    "A source file or a library was left out when it was linked, or a library has changed. "
    "Build it again."
)


def symbol_problems(
    loaded: LoadedBinary, entry: EntryBinary, session: AuditSession
) -> Iterator[AuditProblem]:
    """Yield the problems that a binary's undefined symbols show.

    A symbol proves nothing if the library that would define it is absent or damaged.
    """
    environment, load = session.environment, entry.load
    if entry.is_lazy or any(provider.binary.damage for provider in load.scope):
        return
    of_torch, of_python, others = [], [], set()
    for name in session.undefined(loaded, load.scope):
        if _TORCH.match(name):
            of_torch.append(name)
        elif _PYTHON.match(name):
            of_python.append(name)
        else:
            others.add(name)

    if of_torch and environment.torch and not any(rules().is_torch(name) for name in load.absent):
        yield _torch_problem(loaded, of_torch, session)
    if of_python and environment.python and not any("libpython" in name for name in load.absent):
        cause = f"it was built for another Python than {environment.python_version}"
        cause += f", which lacks {_describe(of_python)}"
        yield AuditProblem("other-python", loaded.path, cause, REBUILD)
    if others and (problem := _other_problem(loaded, others, entry, session)):
        yield problem


def _other_problem(
    loaded: LoadedBinary, names: set[bytes], entry: EntryBinary, session: AuditSession
) -> AuditProblem | None:
    """Return the problem that undefined symbols show which are neither torch's nor Python's."""
    absent = [library for library in entry.load.absent if not rules().is_driver(library)]
    if not all(rules().is_system(library) for library in absent):
        return None  # any of them may be in a library that was not found
    for name in sorted(names):
        if known := rules().known_symbol(_as_text(name)):
            cause = f"it needs {_as_text(name)}: {known.cause}"
            return AuditProblem(known.code, loaded.path, cause, known.fix)
    missing = _certainly_missing(names, entry, session, has_system=not absent)
    if not missing:
        return None
    cause = f"no library that loads with it defines {_describe(missing)}"
    kind = ProblemKind.MISMATCH if entry.uses_torch else ProblemKind.ABSENCE
    return AuditProblem("symbol-missing", loaded.path, cause, _LINK_AGAIN, kind)


def _certainly_missing(
    names: set[bytes], entry: EntryBinary, session: AuditSession, *, has_system: bool
) -> list[bytes]:
    """Leave out what the driver, the system, or a library that the package preloads may define."""
    environment = session.environment
    missing = set(names)
    if not (has_system and environment.python):
        missing = {name for name in missing if _OWN_FUNCTION.match(name)}
    if any(rules().is_driver(library) for library in entry.load.absent):
        missing = {name for name in missing if not _DRIVER.match(name)}
    if missing and not entry.is_core:
        for path in environment.importable:
            binary = environment.tree.binary(path)
            if not binary.is_module and environment.package(path) == entry.package:
                missing -= session.defined_by(binary)
    return sorted(missing)


def _torch_problem(loaded: LoadedBinary, names: list[bytes], session: AuditSession) -> AuditProblem:
    """Tell a build for the other C++ ABI from a build for another release of torch."""
    torch = session.environment.torch
    assert torch
    has_new_abi, torch_has_new_abi = _has_new_abi(loaded, names), session.torch_has_new_abi
    if has_new_abi is None or torch_has_new_abi is None or has_new_abi == torch_has_new_abi:
        code = "other-torch"
        cause = f"it was built for another torch than {torch.version}"
    else:
        code = "other-cxx-abi"
        cause = (
            f"it was built with the {'new' if has_new_abi else 'old'} C++ ABI "
            f"(_GLIBCXX_USE_CXX11_ABI={has_new_abi:d}) and torch {torch.version} with the other"
        )
    return AuditProblem(code, loaded.path, f"{cause}, which lacks {_describe(names)}", REBUILD)


def _has_new_abi(loaded: LoadedBinary, of_torch: list[bytes]) -> bool | None:
    """Return whether a binary has the C++11 ABI, or None if nothing shows it.

    The sign is how std::string is mangled: in what it asks of torch, or else of any library.
    """
    for names in (b"\0".join(of_torch), bytes(loaded.binary.imports)):
        if b"__cxx11" in names or b"B5cxx11" in names:
            return True
        if _OLD_STRING.search(names):
            return False
    return None


def _as_text(name: bytes) -> str:
    return name[:_LONGEST_NAME].decode("ascii", "replace")


def _describe(names: list[bytes]) -> str:
    """Name the shortest of these symbols as C++ spells it, and count the others."""
    name = _as_text(min(names, key=len))
    if name.startswith("_Z"):
        with suppress(ValueError):
            name = itanium_demangle(name) or name
    description = f"`{name[:_LONGEST_SHOWN]}`"
    if len(names) > 1:
        description += f" and {len(names) - 1} more"
    return description
