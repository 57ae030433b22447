"""Will each module import? Gather what stands in the way, and decide how much it matters."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from envbuild.core.platform import PLATFORM
from envbuild.core.report import Finding, Severity
from envbuild.knowledge.compat.versions import numbers
from envbuild.verify.audit.environment import AuditedEnvironment
from envbuild.verify.audit.judge.libraries import library_problems
from envbuild.verify.audit.judge.loader import Loaded
from envbuild.verify.audit.judge.problem import REBUILD, AuditProblem, Weight
from envbuild.verify.audit.judge.session import AuditSession, Entry, python_of
from envbuild.verify.audit.judge.symbols import symbol_problems
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.rules import rules

_MODULE_NAME = re.compile(r"\.(cpython-[^/]*|abi3)\.so$")


def loading_findings(session: AuditSession, target: AuditTarget) -> list[Finding]:
    problems = {entry: list(_problems(entry, session, target)) for entry in session.entries}
    working = {
        entry.package
        for entry, found in problems.items()
        if all(problem.weight is Weight.DOUBT for problem in found)
    }
    groups: defaultdict[tuple[str, Severity, str, str], dict[str, AuditProblem]] = defaultdict(dict)
    for entry, found in problems.items():
        for problem in found:
            if severity := _severity(problem, entry, package_works=entry.package in working):
                key = (entry.package, severity, problem.code, problem.subject)
                groups[key].setdefault(problem.path, problem)
    for package, severity, problem in _unusable_files(session):
        groups[package, severity, problem.code, problem.subject][problem.path] = problem
    return [
        _finding(list(alike.values()), package, severity, session.environment)
        for (package, severity, _, _), alike in groups.items()
    ]


def _severity(problem: AuditProblem, entry: Entry, *, package_works: bool) -> Severity | None:
    if entry.is_optional:
        return "note" if problem.weight is Weight.MISMATCH else None
    if problem.weight is Weight.DOUBT:
        return "warning"
    if problem.weight is Weight.ABSENCE and package_works and not entry.is_core:
        return "warning"
    return "error"


def _finding(
    alike: list[AuditProblem], package: str, severity: Severity, environment: AuditedEnvironment
) -> Finding:
    first = alike[0]
    cause = first.cause
    if len(alike) > 1:
        cause += f" (as for {len(alike) - 1} more of {package}'s files)"
    if severity == "note":
        cause += f"; {package} works without this file"
    elif severity == "warning" and first.weight is Weight.ABSENCE:
        cause += f"; other modules of {package} load"
    return Finding(
        code=first.code,
        severity=severity,
        cause=cause,
        fix=first.fix,
        file=environment.shown(first.path),
        package=package,
        subject=first.subject if first.code.startswith("library-") and first.subject else None,
    )


def _problems(entry: Entry, session: AuditSession, target: AuditTarget) -> Iterator[AuditProblem]:
    environment = session.environment
    built_for, version = python_of(entry.path), environment.python_version
    if built_for and version and built_for != version:
        cause = f"it is a module for Python {built_for}, which Python {version} does not import"
        yield AuditProblem("other-python", entry.path, cause, REBUILD)
    for loaded in entry.load.added:
        yield from (problems := list(library_problems(loaded, entry, environment, target)))
        # A library that is too old also lacks symbols, which is no second fault.
        is_explained = any(problem.code.endswith("-too-old") for problem in problems)
        for problem in symbol_problems(loaded, entry, session):
            if not (is_explained and problem.code == "symbol-missing"):
                yield problem
        yield from _numpy_problems(loaded, environment)


def _numpy_problems(loaded: Loaded, environment: AuditedEnvironment) -> Iterator[AuditProblem]:
    numpy = environment.numpy
    is_numpys_own = "-packages/numpy/" in loaded.path
    if loaded.binary.needs_numpy_1 and numpy and numbers(numpy) >= (2,) and not is_numpys_own:
        cause = f"it was built for NumPy 1, so with NumPy {numpy} it fails or crashes on an array"
        fix = 'Install "numpy<2", or a release of this package that was built with NumPy 2.'
        yield AuditProblem("other-numpy", loaded.path, cause, fix)


def _unusable_files(session: AuditSession) -> Iterator[tuple[str, Severity, AuditProblem]]:
    environment = session.environment
    tree = environment.tree
    working = {entry.package for entry in session.entries}
    for path in dict.fromkeys([*session.subject, *session.loaded]):
        binary, package = tree.binary(path), environment.package(path)
        if binary.damage:
            cause = f"the file is damaged: {binary.damage}"
            problem = AuditProblem("damaged-binary", path, cause, "Install it again.", subject=path)
            # Test data and placeholders also end in .so. They lie beside modules that load.
            matters = path in session.loaded or _is_named_as_module(path) or package not in working
            yield (
                package,
                "error" if matters and not rules().is_optional(path) else "warning",
                problem,
            )
        elif binary.foreign and _MODULE_NAME.search(path) and package not in working:
            cause = f"it is built for {binary.foreign}, not for Linux on {PLATFORM.machine}"
            yield package, "error", AuditProblem("other-platform", path, cause, REBUILD)


def _is_named_as_module(path: str) -> bool:
    return bool(_MODULE_NAME.search(path)) or posixpath.basename(path).startswith("_")
