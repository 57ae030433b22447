"""Read a script or a notebook as a module."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envbuild.core.text import MAX_BYTES, TextFile, read
from envbuild.port.devices.sharing import Sharing
from envbuild.source.python.notebook import Notebook
from envbuild.source.python.tree import Tree

LIMITS = {".py": MAX_BYTES, ".ipynb": 100_000_000}  # a notebook holds its pictures


@dataclass(frozen=True)
class ScannedFile:
    file: TextFile
    notebook: Notebook | None
    tree: Tree

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing(self.tree)

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def name(self) -> str:
        """The last part of the name by which it is imported."""
        return self.path.absolute().parent.name if self.path.stem == "__init__" else self.path.stem


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def read_source(path: Path) -> TextFile:
    return read(path, limit=LIMITS[path.suffix.lower()])


def read_module(path: Path) -> ScannedFile:
    """Raises SyntaxError for what this Python cannot parse."""
    file = read_source(path)
    notebook = Notebook(file.text) if is_notebook(path) else None
    return ScannedFile(file, notebook, Tree(notebook.code if notebook else file.text))
