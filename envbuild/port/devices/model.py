"""What a scan finds, and the edits that mend it."""

import ast
from dataclasses import dataclass
from typing import Literal

from envbuild.core.report import Finding, Record
from envbuild.source.python.notebook import Place
from envbuild.source.python.tree import SourceRange

# The function that the fix adds to a file, in place of the copy that `.cuda()` makes.
COPY = "_copy_if_tensor"


@dataclass(frozen=True)
class DeviceChange:
    """How to rewrite a node. In `cpu`, `torch` stands for whatever the file calls it.

    either        NODE if TEST else `cpu`
    or_receiver   x.cuda(...) if TEST else x
    or_copy       x.cuda(...) if TEST else _copy_if_tensor(x)
    to            x.to(DEVICE if TEST else "cpu", ...)
    map_location  torch.load(..., map_location=None if TEST else "cpu")
    statement     if TEST: NODE
    test          TEST
    """

    form: Literal["either", "or_receiver", "or_copy", "to", "map_location", "statement", "test"]
    node: ast.expr
    cpu: str = ""


@dataclass(frozen=True)
class CudaSite:
    """Code that needs CUDA. With no `change`, `advice` says what a person should do."""

    node: ast.expr | ast.stmt
    code: str
    cause: str
    change: DeviceChange | None = None
    advice: str = ""
    # It names a device without using one, so CUDA may not have started yet.
    idle: bool = False


@dataclass(frozen=True)
class DeviceEdit:
    """A change, placed and with its names resolved."""

    form: str
    span: SourceRange
    test: str
    cpu: str
    quote: str
    needs_parentheses: bool
    needs_import: bool


class ScanFinding(Finding):
    """`line` and `column` count from 1 in the file as it was before any fix."""

    column: int = 1
    notebook: Place | None = None
    fixable: bool = False
    fixed: bool = False


class Scan(Record):
    format: Literal[1] = 1
    files: int
    findings: tuple[ScanFinding, ...]

    @property
    def failed(self) -> bool:
        return any(each.severity == "error" and not each.fixed for each in self.findings)
