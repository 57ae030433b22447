"""Diagnose a build that did not pass, from the typed fields of its report."""

from collections.abc import Iterator

from envbuild.core.report import Report
from envbuild.init.repair.diagnoses import (
    Diagnosis,
    FailedImport,
    FailedImports,
    MissingLibraries,
    MissingLibrary,
    MissingSearchPath,
)
from envbuild.knowledge.names.native import debian_package_with
from envbuild.solve.plan.model import Plan
from envbuild.verify.smoke.results import import_failure


def diagnose_report(report: Report, plan: Plan) -> tuple[Diagnosis, ...]:
    """Return what the audit and the smoke test show to be wrong, the likeliest cause first.

    A missing library or search path also makes imports fail, so those two come before the imports.
    """
    diagnoses: list[Diagnosis] = []
    if libraries := tuple(_missing_libraries(report, plan)):
        diagnoses.append(MissingLibraries(libraries))

    folders: set[str] = set()
    for check in report.checks:
        folders.update(check.data.get("python_path", ()))
    if folders and "PYTHONPATH" not in plan.env:
        diagnoses.append(MissingSearchPath(tuple(sorted(folders))))

    if imports := _broken_imports(report):
        diagnoses.append(FailedImports(imports))
    return tuple(diagnoses)


def _missing_libraries(report: Report, plan: Plan) -> Iterator[MissingLibrary]:
    """Yield the missing libraries for which Debian has a package that the plan lacks."""
    for finding in report.findings:
        if finding.code == "library-missing" and finding.severity == "error" and finding.subject:
            package = debian_package_with(finding.subject)
            if package and package not in plan.apt:
                yield MissingLibrary(finding.subject, str(finding.package or finding.file), package)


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
