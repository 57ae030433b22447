"""Tell a recipe that only envbuild has written from one that a person has had a hand in."""

import hashlib
from pathlib import Path


def sealed(body: str) -> str:
    """With a first line that any later edit makes untrue."""
    checksum = hashlib.sha256(body.encode()).hexdigest()[:8]
    return (
        f"# Written by `envbuild init` ({checksum}). Once you edit it, it is yours alone.\n{body}"
    )


def unedited_body(file: Path) -> str | None:
    """The text below that line, if it is still as envbuild left it."""
    text = file.read_text("utf-8", "replace")
    body = text.partition("\n")[2]
    return body if sealed(body) == text else None
