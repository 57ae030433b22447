"""Gather what keeps each module from being imported, and decide how much it matters."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.core.report import Finding, Severity
from envbuild.knowledge.compat.versions import numbers
from envbuild.verify.audit.environment import AuditedEnvironment
from envbuild.verify.audit.judge.libraries import TOO_OLD_CODES, library_problems
from envbuild.verify.audit.judge.loader import LoadedBinary
from envbuild.verify.audit.judge.problem import REBUILD, AuditProblem, ProblemKind
from envbuild.verify.audit.judge.session import AuditSession, EntryBinary, python_of
from envbuild.verify.audit.judge.symbols import symbol_problems
from envbuild.verify.audit.model import AuditTarget
from envbuild.verify.audit.rules import rules

_MODULE_SUFFIX = re.compile(r"\.(cpython-[^/]*|abi3)\.so$")


class _FindingKey(NamedTuple):
    """Problems that agree in all of these are shown as one finding."""

    package: str
    severity: Severity
    code: str
    library: str | None


def loading_findings(session: AuditSession, target: AuditTarget) -> list[Finding]:
    """Report the modules that would not load, and the files that cannot be used at all."""
    problems_of = {entry: list(_problems(entry, session, target)) for entry in session.entries}
    working_packages = set()
    for entry, problems in problems_of.items():
        if all(problem.kind is ProblemKind.DOUBT for problem in problems):
            working_packages.add(entry.package)

    # Each group holds the first problem of each file, by its path.
    groups: defaultdict[_FindingKey, dict[str, AuditProblem]] = defaultdict(dict)
    for entry, problems in problems_of.items():
        for problem in problems:
            severity = _severity(problem, entry, package_works=entry.package in working_packages)
            if severity:
                key = _FindingKey(entry.package, severity, problem.code, problem.library)
                groups[key].setdefault(problem.path, problem)
    for key, problem in _foreign_modules(session):
        groups[key][problem.path] = problem

    findings = []
    for key, group in groups.items():
        findings.append(_finding(key, list(group.values()), session.environment))
    return [*findings, *_damaged_files(session)]


def _severity(problem: AuditProblem, entry: EntryBinary, *, package_works: bool) -> Severity | None:
    """Return how much a problem matters, or None if it is not worth a finding.

    `package_works` says whether any of the package's modules loads.
    """
    if entry.is_optional:
        return "note" if problem.kind is ProblemKind.MISMATCH else None
    if problem.kind is ProblemKind.DOUBT:
        return "warning"
    if problem.kind is ProblemKind.ABSENCE and package_works and not entry.is_core:
        return "warning"
    return "error"


def _finding(
    key: _FindingKey, problems: list[AuditProblem], environment: AuditedEnvironment
) -> Finding:
    """Report the first of a group of problems, and count the others."""
    first = problems[0]
    cause = first.cause
    if len(problems) > 1:
        cause += f" (as for {len(problems) - 1} more of {key.package}'s files)"
    if key.severity == "note":
        cause += f"; {key.package} works without this file"
    elif key.severity == "warning" and first.kind is ProblemKind.ABSENCE:
        cause += f"; other modules of {key.package} load"
    return Finding(
        code=key.code,
        severity=key.severity,
        cause=cause,
        fix=first.fix,
        file=environment.shown(first.path),
        package=key.package,
        subject=key.library,
    )


def _problems(
    entry: EntryBinary, session: AuditSession, target: AuditTarget
) -> Iterator[AuditProblem]:
    """Yield the problems of an entry, and of each library that it brings in."""
    environment = session.environment
    built_for, python = python_of(entry.path), environment.python_version
    if built_for and python and built_for != python:
        cause = f"it is a module for Python {built_for}, which Python {python} does not import"
        yield AuditProblem("other-python", entry.path, cause, REBUILD)
    for loaded in entry.load.added:
        with_libraries = list(library_problems(loaded, entry, environment, target))
        yield from with_libraries
        # A library that is too old also lacks symbols, which is no second fault.
        has_old_library = any(problem.code in TOO_OLD_CODES for problem in with_libraries)
        for problem in symbol_problems(loaded, entry, session):
            if not (has_old_library and problem.code == "symbol-missing"):
                yield problem
        yield from _numpy_problems(loaded, environment)


def _numpy_problems(
    loaded: LoadedBinary, environment: AuditedEnvironment
) -> Iterator[AuditProblem]:
    numpy = environment.numpy
    is_part_of_numpy = "-packages/numpy/" in loaded.path
    if loaded.binary.needs_numpy_1 and numpy and numbers(numpy) >= (2,) and not is_part_of_numpy:
        cause = f"it was built for NumPy 1, so with NumPy {numpy} it fails or crashes on an array"
        fix = 'Install "numpy<2", or a release of this package that was built with NumPy 2.'
        yield AuditProblem("other-numpy", loaded.path, cause, fix)


def _foreign_modules(session: AuditSession) -> Iterator[tuple[_FindingKey, AuditProblem]]:
    """Yield the modules for other platforms, of the packages that have none for this one."""
    environment = session.environment
    packages_with_entries = {entry.package for entry in session.entries}
    for path in dict.fromkeys([*session.subject, *session.loaded]):
        if not (environment.is_foreign(path) and _MODULE_SUFFIX.search(path)):
            continue
        machine, package = environment.tree.binary(path).machine, environment.package(path)
        if package not in packages_with_entries:
            cause = f"it is built for {machine}, not for Linux on {environment.platform.machine}"
            problem = AuditProblem("other-platform", path, cause, REBUILD)
            yield _FindingKey(package, "error", problem.code, None), problem


def _damaged_files(session: AuditSession) -> Iterator[Finding]:
    """Report each damaged file: as an error if it is likely to be loaded, else as a warning."""
    environment = session.environment
    packages_with_entries = {entry.package for entry in session.entries}
    for path in dict.fromkeys([*session.subject, *session.loaded]):
        damage = environment.tree.binary(path).damage
        if not damage or environment.is_foreign(path):
            continue
        package = environment.package(path)
        # Test data and placeholders also end in .so. They lie beside modules that load.
        is_used = (
            path in session.loaded
            or _is_named_as_module(path)
            or package not in packages_with_entries
        )
        yield Finding(
            code="damaged-binary",
            severity="error" if is_used and not rules().is_optional(path) else "warning",
            cause=f"the file is damaged: {damage}",
            fix="Install it again.",
            file=environment.shown(path),
            package=package,
        )


def _is_named_as_module(path: str) -> bool:
    return bool(_MODULE_SUFFIX.search(path)) or posixpath.basename(path).startswith("_")
