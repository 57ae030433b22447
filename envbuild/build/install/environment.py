"""A lock whose files are all at hand: the one input of the image and of the bundle."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from envbuild.build.install.tree import Node
from envbuild.lock.model import File, Lock


@dataclass(frozen=True)
class Piece:
    """Files of the toolchain that stay in the environment: one layer, and one file of a bundle."""

    name: str
    # A hash of the nodes.
    key: str
    # By path in the environment.
    nodes: Mapping[str, Node]
    # Those that the files come from.
    packages: tuple[File, ...]


@dataclass(frozen=True)
class Slim:
    """How an environment's files differ from the locked ones."""

    # The lock with the files as their makers published them.
    original: Lock
    # The compute capabilities whose device code is kept.
    capabilities: tuple[int, ...]

    @property
    def architectures(self) -> str:
        return " ".join(f"sm_{sm}" for sm in self.capabilities)


@dataclass(frozen=True)
class Environment:
    name: str
    lock: Lock
    # Wheels built from source, or given with --source.
    built: tuple[File, ...]
    # By sha256: every file of the lock that is installed, its two tools, and `built`.
    paths: Mapping[str, Path]
    # The executable from `lock.micromamba`.
    micromamba: Path
    # Those of the compilers, and the recipe's `env`.
    variables: Mapping[str, str]
    gpus: tuple[str, ...]
    # The lowest NVIDIA driver that runs it; None without CUDA.
    driver: str | None
    # The smoke probe by relative path, with `smoke.py` at its top.
    probe: Mapping[str, bytes]
    compilers: tuple[Piece, ...] = ()
    slim: Slim | None = None

    @property
    def locked(self) -> Lock:
        """The lock that it can be built from again."""
        return self.slim.original if self.slim else self.lock

    def path(self, file: File) -> Path:
        """The file on disk, under its own name. Never edit it: it belongs to the cache."""
        return self.paths[file.sha256]
