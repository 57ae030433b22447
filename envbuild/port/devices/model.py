"""What a scan finds, and the edits that fix it."""

from dataclasses import dataclass
from typing import Literal

from envbuild.core.report import Finding, Record
from envbuild.source.python import syntax
from envbuild.source.python.notebook import Place

# The function that the fix adds to a file, in place of the copy that `.cuda()` makes.
COPY_FUNCTION = "_copy_if_tensor"

# The ways to rewrite a node. TEST asks whether there is a GPU.
Form = Literal[
    "either",  # NODE if TEST else CPU
    "or_receiver",  # x.cuda(...) if TEST else x
    "or_copy",  # x.cuda(...) if TEST else _copy_if_tensor(x)
    "to",  # x.to(DEVICE if TEST else "cpu", ...)
    "map_location",  # torch.load(..., map_location=None if TEST else "cpu")
    "statement",  # if TEST: NODE
    "test",  # TEST
]


@dataclass(frozen=True)
class DeviceChange:
    """This says how a node should be rewritten, before it is known whether that is safe."""

    form: Form
    node: syntax.expr
    # The code to run without a GPU. In it, `torch` stands for whatever the file calls torch.
    cpu: str = ""


@dataclass(frozen=True)
class CudaSite:
    """This is code that needs CUDA. With no `change`, `advice` says what a person should do."""

    node: syntax.expr | syntax.stmt
    code: str
    cause: str
    change: DeviceChange | None = None
    advice: str = ""
    # It names a device without using one, so CUDA may not have started yet.
    leaves_cuda_idle: bool = False


@dataclass(frozen=True)
class DeviceEdit:
    """This is a change that is safe at its place, spelled with the file's own names and quotes."""

    form: Form
    node: syntax.expr
    test: str
    cpu: str
    quote: str
    needs_parentheses: bool
    needs_import: bool
    # The test asks only whether torch was built for CUDA, so as not to start CUDA too early.
    has_weak_test: bool


class ScanFinding(Finding):
    """This is a finding whose `line` and `column` count from 1 in the file before any fix."""

    column: int = 1
    notebook: Place | None = None
    fixable: bool = False
    fixed: bool = False


class Scan(Record):
    """This is the result of `envbuild scan`."""

    format: Literal[1] = 1
    files: int
    findings: tuple[ScanFinding, ...]

    @property
    def failed(self) -> bool:
        """Return whether an error is left unfixed."""
        return any(finding.severity == "error" and not finding.fixed for finding in self.findings)
