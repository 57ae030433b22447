"""A lock whose files are all at hand: the one input of the image and of the bundle."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from envbuild.build.install.tree import Node
from envbuild.lock.model import File, Lock


@dataclass(frozen=True)
class Piece:
    """A part of the toolchain that stays in the environment: one layer or bundle file."""

    name: str
    # A hash of the nodes.
    key: str
    # By path in the environment.
    nodes: Mapping[str, Node]
    # The packages that the files come from.
    packages: tuple[File, ...]


@dataclass(frozen=True)
class Slim:
    """This says how a slimmed environment's files differ from the locked ones."""

    # The lock with the files as their makers published them.
    original: Lock
    # The compute capabilities whose device code is kept.
    capabilities: tuple[int, ...]

    @property
    def architectures(self) -> str:
        """Name the kept capabilities for a person, as in `sm_80 sm_86`."""
        return " ".join(f"sm_{sm}" for sm in self.capabilities)


@dataclass(frozen=True)
class Environment:
    """A lock with all its files on disk, ready to be made into an image or a bundle."""

    name: str
    lock: Lock
    # Wheels built from source, or given with --source.
    built: tuple[File, ...]
    # By sha256: every file of the lock that is installed, its two tools, and `built`.
    paths: Mapping[str, Path]
    # The micromamba that runs on this machine. In a build across, it is not the environment's.
    micromamba: Path
    # The variables of the compilers, and the recipe's `env`.
    variables: Mapping[str, str]
    gpus: tuple[str, ...]
    # The lowest NVIDIA driver that runs it; None without CUDA.
    driver: str | None
    # The smoke probe by relative path, with `smoke.py` at its top.
    probe: Mapping[str, bytes]
    # The parts of the toolchain that the recipe's `dev` keeps.
    compilers: tuple[Piece, ...] = ()
    slim: Slim | None = None

    @property
    def locked(self) -> Lock:
        """Return the lock from which the environment can be built again."""
        return self.slim.original if self.slim else self.lock

    def path(self, file: File) -> Path:
        """Return the file on disk, under its own name. Never edit it: it belongs to the cache."""
        return self.paths[file.sha256]
