"""Read a script or a notebook as one Python module."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.text import MAX_BYTES, TextFile, read
from envbuild.source.python.file import PythonFile, parse_python
from envbuild.source.python.notebook import Notebook

# The largest file of each kind that is scanned. A notebook holds its pictures.
SIZE_LIMITS = {".py": MAX_BYTES, ".ipynb": 100_000_000}


@dataclass(frozen=True)
class ScannedFile:
    """This is a script or a notebook, with its parsed code."""

    stored: TextFile
    notebook: Notebook | None
    python: PythonFile

    @cached_property
    def usual_quote(self) -> str:
        """Return the quote that the code uses most, outside docstrings."""
        text = self.python.text
        return "'" if text.count("'") > text.replace('"""', "").count('"') else '"'

    @property
    def path(self) -> Path:
        return self.stored.path

    @property
    def module_name(self) -> str:
        """Return the last part of the name by which the file is imported."""
        if self.path.stem == "__init__":
            return self.path.absolute().parent.name
        return self.path.stem

    def write(self, code: str) -> None:
        """Replace the file's code, keeping its encoding and the rest of a notebook."""
        self.stored.write(self.notebook.with_code(code) if self.notebook else code)


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def read_source(path: Path) -> TextFile:
    return read(path, limit=SIZE_LIMITS[path.suffix.lower()])


def read_scanned(path: Path) -> ScannedFile:
    """Read and parse a script or a notebook. Raise SyntaxError if this Python cannot parse it."""
    stored = read_source(path)
    if stored.is_wide:
        cause = "is in UTF-16 or UTF-32, which neither Python nor Jupyter reads"
        raise InputError(cause, "Save it as UTF-8.", Location(str(path)))
    notebook = Notebook(stored.text) if is_notebook(path) else None
    return ScannedFile(stored, notebook, parse_python(notebook.code if notebook else stored.text))
