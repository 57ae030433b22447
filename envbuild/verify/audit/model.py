"""Define what an audit is asked, and what it answers."""

from dataclasses import dataclass

from envbuild.core.report import Coverage, Finding


@dataclass(frozen=True)
class AuditTarget:
    """The machine that the files are meant for. What is left out is not judged."""

    gpus: tuple[str, ...] = ()
    driver: str | None = None
    glibc: str | None = None
    allow_ptx: bool = False
    # The packages that must hold device code, by their normalised names.
    device_code: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Audit:
    """The result of an audit."""

    findings: tuple[Finding, ...] = ()
    coverage: tuple[Coverage, ...] = ()
    # How many binaries were judged.
    binaries: int = 0
    # The GPUs that the code was checked for.
    gpus: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Return the headers and rows of the coverage table, with a row for each package."""
        gpus = list(dict.fromkeys(cell.gpu for cell in self.coverage))
        rows: dict[str, list[str]] = {}
        for cell in self.coverage:
            rows.setdefault(cell.package, [cell.package]).append(cell.verdict)
        return ["package", *gpus], list(rows.values())
