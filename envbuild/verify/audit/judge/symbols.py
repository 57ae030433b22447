"""Does each symbol resolve? If not, what does that say of the build?"""

import re
from collections.abc import Iterator

from pycxxfilt import itanium_demangle

from envbuild.verify.audit.judge.loader import Loaded
from envbuild.verify.audit.judge.problem import REBUILD, AuditProblem, Weight
from envbuild.verify.audit.judge.session import AuditSession, Entry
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
_OLD_STRING = re.compile(rb"(^|\0)_ZNK?Ss|[EKRPO]Ss")
_LONGEST_NAME = 2000


def symbol_problems(loaded: Loaded, entry: Entry, session: AuditSession) -> Iterator[AuditProblem]:
    environment, absent = session.environment, entry.load.absent
    undefined = session.undefined(loaded, entry.load.scope)
    if not undefined or entry.is_lazy or any(one.binary.damage for one in entry.load.scope):
        return
    of_torch = [name for name in undefined if _TORCH.match(name)]
    of_python = [name for name in undefined if _PYTHON.match(name)]
    others = sorted(set(undefined).difference(of_torch, of_python))
    if of_torch and environment.torch and not any(map(rules().is_torch, absent)):
        yield _torch_problem(loaded, of_torch, session)
    if of_python and environment.python and not any("libpython" in name for name in absent):
        cause = f"it was built for another Python than {environment.python_version}"
        yield AuditProblem("other-python", loaded.path, f"{cause}, {_lacking(of_python)}", REBUILD)
    known = next(filter(None, (rules().known_symbol(_text(name)) for name in others)), None)
    unseen = [name for name in absent if not rules().is_driver(name)]
    if not all(map(rules().is_system, unseen)):
        return  # any of the rest may be in a library that was not found
    if known:
        example = next(name for name in others if rules().known_symbol(_text(name)) is known)
        cause = f"it needs {_text(example)}: {known.cause}"
        yield AuditProblem(known.code, loaded.path, cause, known.fix)
    elif certain := _nowhere(others, entry, session, has_system=not unseen):
        cause = f"no library that loads with it defines {_listed(certain)}"
        fix = (
            "A source file or a library was left out when it was linked, or a library has changed."
        )
        weight = Weight.MISMATCH if entry.uses_torch else Weight.ABSENCE
        yield AuditProblem("symbol-missing", loaded.path, cause, f"{fix} Build it again.", weight)


def _nowhere(
    names: list[bytes], entry: Entry, session: AuditSession, has_system: bool
) -> list[bytes]:
    """Leave out what the driver, the system, or a library that the package preloads may define."""
    environment = session.environment
    is_whole = has_system and environment.python is not None
    left = {name for name in names if is_whole or _OWN_FUNCTION.match(name)}
    if any(map(rules().is_driver, entry.load.absent)):
        left = {name for name in left if not _DRIVER.match(name)}
    for path in environment.importable if left and not entry.is_core else ():
        binary = environment.tree.binary(path)
        if not binary.is_module and environment.package(path) == entry.package:
            left -= session.defined_by(binary)
    return sorted(left)


def _torch_problem(loaded: Loaded, names: list[bytes], session: AuditSession) -> AuditProblem:
    torch = session.environment.torch
    assert torch
    own, torchs = _has_new_abi(loaded, names), session.torch_has_new_abi
    if own is not None and torchs is not None and own != torchs:
        cause = (
            f"it was built with the {'new' if own else 'old'} C++ ABI "
            f"(_GLIBCXX_USE_CXX11_ABI={own:d}) and torch {torch.version} with the other"
        )
        return AuditProblem("other-cxx-abi", loaded.path, f"{cause}, {_lacking(names)}", REBUILD)
    cause = f"it was built for another torch than {torch.version}"
    return AuditProblem("other-torch", loaded.path, f"{cause}, {_lacking(names)}", REBUILD)


def _has_new_abi(loaded: Loaded, undefined: list[bytes]) -> bool | None:
    """By how std::string is spelled in the names that it asks of torch, else of anyone."""
    for names in (b"\0".join(undefined), bytes(loaded.binary.imports)):
        if b"__cxx11" in names or b"B5cxx11" in names:
            return True
        if _OLD_STRING.search(names):
            return False
    return None


def _text(name: bytes) -> str:
    return name[:_LONGEST_NAME].decode("ascii", "replace")


def _lacking(names: list[bytes]) -> str:
    return f"which lacks {_listed(names)}"


def _listed(names: list[bytes]) -> str:
    name = _text(min(names, key=len))
    try:
        readable = itanium_demangle(name) if name.startswith("_Z") else None
    except ValueError:
        readable = None
    more = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return f"`{(readable or name)[:300]}`{more}"
