"""Turn bytes into text, and read and write a user's files with nothing changed but the text."""

import codecs
import io
import os
import re
import shutil
import tempfile
import tokenize
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from envbuild.core.errors import InputError, Location
from envbuild.core.files import human_size

MAX_BYTES = 5_000_000

_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_SAMPLE_BYTES = 32_768
# The codecs that write a marked file back. UTF-32's little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_LINE_END = re.compile(r"\r\n|\r|\n")


def detect_encoding(data: bytes) -> str:
    """Return the form of Unicode that fits the bytes best, or UTF-8 if none does."""
    best = from_bytes(
        data,
        cp_isolation=_UNICODE if b"\0" in data else ["utf_8"],
        steps=1,
        chunk_size=min(len(data), _SAMPLE_BYTES),
        threshold=0.1,  # below this, valid UTF-8 wins at once
        language_threshold=2,  # never met: code looks English, whatever its comments are in
        preemptive_behaviour=False,  # `open(name, encoding="gbk")` says nothing of this file
    ).best()
    return codecs.lookup(best.encoding).name if best else "utf-8"


def decode(data: bytes) -> str:
    """Return a recipe's or a log's text. Stray bytes become U+FFFD."""
    return data.decode(detect_encoding(data), "replace")


@dataclass(frozen=True)
class TextFile:
    """A decoded file. `text` has the file's own line ends and no byte-order mark."""

    path: Path
    text: str
    encoding: str
    mark: bytes = b""

    @property
    def newline(self) -> str:
        """Return the line end for new lines, which is that of the file's first line."""
        line_end = _LINE_END.search(self.text)
        return line_end[0] if line_end else "\n"

    def encode(self, text: str) -> bytes:
        """Encode new text as the file was encoded, with its byte-order mark."""
        try:
            return self.mark + text.encode(self.encoding)
        except UnicodeEncodeError as error:
            cause = f"its encoding, {self.encoding}, cannot hold {error.object[error.start]!r}"
            raise InputError(cause, "Save it as UTF-8.", Location(str(self.path))) from None

    @property
    def is_wide(self) -> bool:
        """Return whether the file is in UTF-16 or UTF-32, which neither Python nor gcc reads."""
        return self.encoding.startswith(("utf-16", "utf-32"))

    def write(self, text: str) -> None:
        """Replace the file, whole or not at all, in its encoding and with its mode."""
        replace_file(self.path, self.encode(text))


def read(path: Path, *, limit: int = MAX_BYTES) -> TextFile:
    """Decode a file so that `encode(text)` gives back exactly its bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
        raise InputError(cause, "Check the path and its mode.", Location(str(path))) from None
    if len(data) > limit:
        cause = f"is larger than the limit of {human_size(limit)}"
        raise InputError(cause, "Split it, or move it out of the folder.", Location(str(path)))
    mark = _byte_order_mark(data)
    body = data.removeprefix(mark)
    encoding = _MARKS.get(mark) or _declared_encoding(body) or detect_encoding(body)
    with suppress(UnicodeError, LookupError):
        text = body.decode(encoding)
        if text.encode(encoding) == body:
            return TextFile(path, text, encoding, mark)
    # Latin-1 gives back any bytes, so the file can still be edited safely.
    return TextFile(path, body.decode("latin-1"), "latin-1", mark)


def _byte_order_mark(data: bytes) -> bytes:
    for mark in _MARKS:
        if data.startswith(mark):
            return mark
    return b""


def _declared_encoding(data: bytes) -> str | None:
    """Return the encoding in a `# coding:` line, which Python itself obeys."""
    with suppress(SyntaxError):
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        if encoding != "utf-8":
            return codecs.lookup(encoding).name
    return None


def replace_file(path: Path, data: bytes) -> None:
    """Write a user's file atomically. Its mode and owner stay, and a link stays a link."""
    path = path.resolve()
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".envbuild-", suffix=".partial")
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
        if hasattr(os, "chown") and os.geteuid() == 0:  # root in a container, on a user's mount
            old = path.stat()
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
