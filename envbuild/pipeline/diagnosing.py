"""Turn what a build, an audit, a smoke test or a rehearsal showed into diagnoses."""

import re
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.core.report import Check, Finding, Report
from envbuild.init.repair.diagnoses import (
    BuildFailure,
    Diagnosis,
    FailedImport,
    FailedImports,
    MissingDownload,
    MissingHeaders,
    MissingLibraries,
    MissingLibrary,
    MissingModule,
    MissingModules,
    MissingProgram,
    MissingSearchPath,
    UnmetRequirement,
    UnmetRequirements,
)
from envbuild.knowledge.names.native import NameKind, debian_package_with, find_library
from envbuild.source.packaging.job import BrokenSource
from envbuild.verify.rehearsal.results import missed_by
from envbuild.verify.smoke.results import import_failure

# How gcc, nvcc, the linker and CMake say that they lack a library. Builds run in English.
_NOT_FOUND: dict[NameKind, re.Pattern[str]] = {
    "header": re.compile(r'(?:fatal error: |cannot open source file ")([\w./+-]+)'),
    "link": re.compile(r"cannot find -l([\w.+-]*\w)"),
    "cmake": re.compile(r'(?:Could NOT find |configuration file provided by\s+")(\w+)'),
}


def diagnose_build(error: BrokenSource) -> tuple[Diagnosis, ...]:
    """Return why a package did not build, from the first error of its build's log."""
    diagnoses: list[Diagnosis] = []
    for kind, pattern in _NOT_FOUND.items():
        for name in pattern.findall(error.cause):
            if library := find_library(kind, name):
                only_headers = library.conda_headers if kind == "header" else ""
                lacking = f"-l{name}" if kind == "link" else name
                diagnoses.append(MissingHeaders(error.name, lacking, only_headers or library.conda))
    return (*diagnoses, BuildFailure(error.name, str(error)))


def diagnose_requirements(findings: Sequence[Finding]) -> list[Diagnosis]:
    """Return the packages that built wheels require, and that the environment lacks."""
    unmet = []
    for finding in findings:
        if finding.code == "unmet-requirement" and finding.subject:
            name = canonicalize_name(Requirement(finding.subject).name)
            unmet.append(UnmetRequirement(name, finding.subject, str(finding.package)))
    return [UnmetRequirements(tuple(unmet))] if unmet else []


def diagnose_search_path(checks: Sequence[Check]) -> list[Diagnosis]:
    """Return the folders that the main scripts import from, and that Python does not search."""
    folders: set[str] = set()
    for check in checks:
        folders.update(check.data.get("python_path", ()))
    return [MissingSearchPath(tuple(sorted(folders)))] if folders else []


def diagnose_report(report: Report) -> tuple[Diagnosis, ...]:
    """Return what a finished build shows to be wrong, the likeliest cause first.

    Whatever is missing also makes imports fail, so a broken import comes last.
    """
    diagnoses: list[Diagnosis] = []
    if libraries := tuple(_missing_libraries(report)):
        diagnoses.append(MissingLibraries(libraries))
    diagnoses += diagnose_search_path(report.checks)
    left_out = {canonicalize_name(name) for name in report.without}
    modules = modules_missed_by(report.checks)
    if wanted := [module for module in modules if canonicalize_name(module.name) not in left_out]:
        diagnoses.append(MissingModules(tuple(wanted)))
    for check in report.checks:
        for missed in missed_by(check):
            if missed.kind == "program":
                diagnoses.append(MissingProgram(missed.name, missed.needed_by))
            elif missed.kind == "download":
                diagnoses.append(MissingDownload(missed.name, missed.destination, missed.needed_by))
    if imports := _broken_imports(report):
        diagnoses.append(FailedImports(imports))
    return tuple(diagnoses)


def modules_missed_by(checks: Sequence[Check]) -> list[MissingModule]:
    """Return each module that a check missed, once. A required use of it comes before others."""
    missed = []
    for check in checks:
        for key in ("problems", "optional"):
            for problem in check.data.get(key, ()):
                if problem["status"] == "failed" and problem["missing"]:
                    place = f"{problem['file']}:{problem['line']}"
                    is_required, is_own = key == "problems", problem["is_own"]
                    missed.append(MissingModule(problem["missing"], place, is_required, is_own))
        for one in missed_by(check):
            if one.kind == "module":
                missed.append(MissingModule(one.name, one.needed_by))
    for check in checks:
        failure = import_failure(check)
        if failure and failure.missing_module:
            missed.append(MissingModule(failure.missing_module, failure.package, False))
    by_name: dict[str, MissingModule] = {}
    for module in sorted(missed, key=lambda module: not module.is_required):
        by_name.setdefault(module.name, module)
    return list(by_name.values())


def _missing_libraries(report: Report) -> Iterator[MissingLibrary]:
    """Yield the missing shared libraries for which Debian has a package."""
    needed_by = {}
    for finding in report.findings:
        if finding.code == "library-missing" and finding.severity == "error" and finding.subject:
            needed_by[finding.subject] = str(finding.package or finding.file)
    for check in report.checks:
        for missed in missed_by(check):
            if missed.kind == "library":
                needed_by[missed.name] = missed.needed_by
    for soname, user in needed_by.items():
        if package := debian_package_with(soname):
            yield MissingLibrary(soname, user, package)


def _broken_imports(report: Report) -> tuple[FailedImport, ...]:
    """Return the imports that failed, or none if anything else failed: that may be the cause."""
    imports = []
    for check in report.checks:
        if check.status != "failed":
            continue
        failure = import_failure(check)
        if failure is None or not failure.is_broken:
            return ()
        imports.append(FailedImport(failure.package, f"{check.name} failed: {check.reason}"))
    return tuple(imports)
