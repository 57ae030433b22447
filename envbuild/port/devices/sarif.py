"""A scan as SARIF 2.1.0, which code hosts and editors show beside the source."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import envbuild
from envbuild.port.devices.model import Scan, ScanFinding
from envbuild.port.devices.rules import CODES

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def as_sarif(scan: Scan) -> dict[str, Any]:
    """Return what is still to be done as a SARIF log. Fixed findings are left out."""
    rules = [
        {"id": code, "shortDescription": {"text": text}, "defaultConfiguration": {"level": level}}
        for code, (level, text) in CODES.items()
    ]
    run = {
        "tool": {"driver": {"name": "envbuild", "version": envbuild.__version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding) for finding in scan.findings if not finding.fixed],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: ScanFinding) -> dict[str, Any]:
    """Return one finding as a SARIF result."""
    text = f"{finding.cause}. {finding.fix or '`envbuild scan --fix` rewrites it.'}"
    location = {
        "artifactLocation": {"uri": _uri(Path(finding.file or ""))},
        "region": {"startLine": finding.line, "startColumn": finding.column},
    }
    return {
        "ruleId": finding.code,
        "ruleIndex": list(CODES).index(finding.code),
        "level": finding.severity,
        # In SARIF a single brace opens a placeholder.
        "message": {"text": text.replace("{", "{{").replace("}", "}}")},
        "locations": [{"physicalLocation": location}],
    }


def _uri(path: Path) -> str:
    """Return a path's URI, relative to the current folder if possible, as code hosts expect."""
    path = Path(os.path.abspath(path))
    if not path.is_relative_to(Path.cwd()):
        return path.as_uri()
    return quote(os.fsencode(path.relative_to(Path.cwd()).as_posix()))
