"""Read typed facts out of the smoke test's checks, so that no caller matches a reason's wording."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from envbuild.core.report import Check
from envbuild.verify.smoke.probe.envbuild_probe.model import (
    COMMAND_PREFIX,
    IMPORT_PREFIX,
    PROJECT_PREFIX,
)

# Errors that come from a package's own code. Any other may be the machine's fault.
_ERRORS_OF_CODE = {
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "SyntaxError",
    "TypeError",
}
_INSTALLED_FRAME = re.compile(r'File "[^"\n]*/site-packages/(\w+)')


class ImportFailure(NamedTuple):
    """Importing a package that the recipe declares raised an exception."""

    package: str
    # The exception's class.
    error_type: str
    # The module that was not found, if that is the error.
    missing_module: str | None

    @property
    def is_broken(self) -> bool:
        """Return whether the package itself is at fault, so that it would fail on any machine."""
        return self.error_type in _ERRORS_OF_CODE


class MissingUse(NamedTuple):
    """A line of the project uses a name that its package lacks, or arguments that it refuses."""

    file: str
    line: int
    name: str
    error: str
    # Whether a main script reaches the file.
    is_main: bool

    @property
    def top_module(self) -> str:
        return self.name.partition(".")[0]


def is_command_check(check: Check) -> bool:
    """Return whether the check runs one of the recipe's own smoke commands."""
    return check.name.startswith(COMMAND_PREFIX)


def is_script_check(check: Check) -> bool:
    """Return whether the check tries the imports of one of the project's main scripts."""
    return check.name.startswith(PROJECT_PREFIX)


def import_failure(check: Check) -> ImportFailure | None:
    """Return what a failed `import NAME` check raised. A crash or a timeout raises nothing."""
    if not check.name.startswith(IMPORT_PREFIX) or "error_type" not in check.data:
        return None
    package = check.name.removeprefix(IMPORT_PREFIX)
    return ImportFailure(package, check.data["error_type"], check.data["missing_module"] or None)


def missing_modules(check: Check) -> list[str]:
    """Return the modules outside the project whose absence fails a main script's check."""
    missing = []
    for problem in check.data.get("problems", ()):
        if problem["status"] == "failed" and problem["missing"] and not problem["is_own"]:
            missing.append(problem["missing"])
    return missing


def missing_uses(checks: Iterable[Check]) -> list[MissingUse]:
    """Return the uses that the probe looked up in vain."""
    uses = []
    for check in checks:
        uses += [MissingUse(**fields) for fields in check.data.get("names", ())]
    return uses


def modules_in_tracebacks(checks: Iterable[Check]) -> list[str]:
    """Return the installed top modules that failed imports ran through, the innermost first.

    An import that only misses a whole package is left out, since no version is at fault there.
    """
    failures = []
    for check in checks:
        if failure := import_failure(check):
            failures.append((failure.missing_module, check.data.get("output", "")))
        for problem in check.data.get("problems", ()):
            if problem["status"] == "failed":
                failures.append((problem["missing"], problem["output"]))
    modules: list[str] = []
    for missing, traceback in failures:
        if not missing or "." in missing:
            modules += reversed(_INSTALLED_FRAME.findall(traceback))
    return list(dict.fromkeys(modules))


def failed_imports(checks: Iterable[Check]) -> set[tuple[str, int]]:
    """Return the failed checks by name, and the failed imports of the project by file and line."""
    failed = set()
    for check in checks:
        if check.status == "failed":
            failed.add((check.name, 0))
        for problem in (*check.data.get("problems", ()), *check.data.get("optional", ())):
            if problem["status"] == "failed":
                failed.add((problem["file"], problem["line"]))
    return failed
