"""After a failed build, change a recipe that is still `init`'s own so that the next one can pass.

Each function gives the request for the changed recipe, or None if it changed nothing.
"""

import re
from dataclasses import replace

from envbuild.core.events import warn
from envbuild.core.report import Report
from envbuild.init.recipe_file import unedited_body
from envbuild.init.writing import add_apt, add_variable, is_optional, leave_out
from envbuild.pipeline.request import Request
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.recipe.loader import load_cells
from envbuild.source.packaging.job import BrokenSource
from envbuild.verify.doctor.lookups import debian_package_with

# A crash or a timeout may be the machine's fault.
_BROKEN_IMPORT = re.compile(r"(ModuleNotFound|Import|Attribute|Name|Syntax|Type)Error\b")


def _changeable_body(request: Request) -> str | None:
    return None if request.locked or request.offline else unedited_body(request.plan.file)


def read_again(request: Request) -> Request:
    (cell,) = load_cells(request.argument)
    return replace(request, planned=plan_with_lock(cell))


def _leave_out(request: Request, line: int, name: str, why: str, shown: str) -> None:
    if body := unedited_body(request.plan.file):
        leave_out(request.plan.file, body, line, name, f"{name} was left out: {why}")
        warn(f"{shown}\nNo main script is sure to import it, so it is left out of the recipe.")


def without_broken(request: Request, error: BrokenSource) -> Request | None:
    body, line = _changeable_body(request), error.where.line if error.where else None
    if error.name in request.sources or not (body and line and is_optional(body, line)):
        return None
    _leave_out(request, line, error.name, "it does not build", str(error))
    return read_again(request)


def without_unimportable(request: Request, report: Report) -> Request | None:
    """Only if nothing else failed: otherwise the cause may well lie elsewhere."""
    recipe, body = request.plan.cell.recipe, _changeable_body(request)
    lines = {name: one.where.line for name, (one, *_) in recipe.dependencies.items()}
    lines |= {name: one.where.line for name, one in recipe.conda.items()}
    broken = {}
    for check in (one for one in report.checks if one.status == "failed"):
        line = lines.get(check.name.removeprefix("import "))
        is_its_fault = check.name.startswith("import ") and _BROKEN_IMPORT.match(check.reason)
        if not (is_its_fault and body and line and is_optional(body, line)):
            return None
        broken[line] = check
    for line, check in broken.items():
        name, shown = check.name.removeprefix("import "), f"{check.name} failed: {check.reason}"
        _leave_out(request, line, name, "it cannot be imported", shown)
    return read_again(request) if broken else None


def with_python_path(request: Request, report: Report) -> Request | None:
    """Set PYTHONPATH for the scripts that import from a folder which Python does not search."""
    folders = sorted({folder for c in report.checks for folder in c.data.get("python_path", ())})
    if not folders or "PYTHONPATH" in request.plan.env or not (body := _changeable_body(request)):
        return None
    value = ":".join(folders)
    add_variable(request.plan.file, body, "PYTHONPATH", value, "a main script imports from there")
    warn(f"{request.plan.file}: set PYTHONPATH={value} under `env`, which a main script needs")
    return read_again(request)


def with_missing_libraries(request: Request, report: Report) -> Request | None:
    """Old wheels expect libraries that every desktop has, and say so nowhere."""
    reasons: dict[str, str] = {}
    for finding in report.findings:
        needed = re.match(r"it needs (lib\S+?\.so[.\d]*)", finding.cause)
        if needed and (finding.code, finding.severity) == ("library-missing", "error"):
            package = debian_package_with(needed[1])
            if package and package not in request.plan.apt:
                reasons.setdefault(package, f"{finding.package or finding.file} needs {needed[1]}")
    if not (reasons and (body := _changeable_body(request))):
        return None
    add_apt(request.plan.file, body, reasons)
    for package, reason in reasons.items():
        warn(f"{request.plan.file}: added {package} to `apt`: {reason}")
    return read_again(request)


def mend(request: Request, report: Report) -> Request | None:
    """Make the first change that answers what the audit or the smoke test found."""
    if _changeable_body(request) is None:
        return None
    request = read_again(request)  # locking may have changed it
    for change in (with_missing_libraries, with_python_path, without_unimportable):
        if mended := change(request, report):
            return mended
    return None
