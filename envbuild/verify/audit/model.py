"""What an audit is asked, and what it answers."""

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
    findings: tuple[Finding, ...] = ()
    coverage: tuple[Coverage, ...] = ()
    binaries: int = 0
    # The GPUs that the code was checked for.
    gpus: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows: packages against GPUs."""
        gpus = list(dict.fromkeys(cell.gpu for cell in self.coverage))
        rows: dict[str, list[str]] = {}
        for cell in self.coverage:
            rows.setdefault(cell.package, [cell.package]).append(cell.verdict)
        return ["package", *gpus], list(rows.values())
