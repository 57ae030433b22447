"""All that a step may ask of the place where images lie and commands run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from envbuild.engine.image import Image
from envbuild.engine.sandbox import Sandbox

EngineName = Literal["docker", "host"]


@dataclass(frozen=True)
class SharedFolders:
    """These are the host's folders that a sandbox gets, each with its place in a container."""

    writable: Mapping[Path, str]
    read_only: Mapping[Path, str]


@dataclass(frozen=True)
class Port:
    """Connections to `address` and `outside` on this machine reach `inside` in a container."""

    address: str
    outside: int
    inside: int


@dataclass(frozen=True)
class Session:
    """A session lists what a container gets for a user's own work, beside the current folder."""

    home: Path
    # These keep their own paths.
    folders: Sequence[Path] = ()
    shared: SharedFolders = field(default_factory=lambda: SharedFolders({}, {}))
    # Their values come from the launcher's own variables, and so show in no list of processes.
    variables: Sequence[str] = ()
    ports: Sequence[Port] = ()
    # A write outside the mounted folders would vanish with the container, so it must fail.
    read_only_root: bool = False
    # These are read-only wherever a mounted folder holds them.
    protected: Sequence[Path] = ()


@dataclass(frozen=True)
class Launcher:
    """A launcher holds the arguments to put before a command, with and without a terminal."""

    plain: Sequence[str]
    terminal: Sequence[str]
    # The folders that the command can see.
    mounts: Sequence[str]


class LoadedImage(Protocol):
    """A loaded image is one that an engine holds, and can run commands in."""

    @property
    def id(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    def sandbox(self, shared: SharedFolders, *, gpus: bool) -> Sandbox:
        """Return a sandbox for envbuild's own commands, such as the smoke test."""

    def launcher(self, session: Session, *, gpus: bool) -> Launcher:
        """Return how to start a user's command, as this user and in the current folder."""


class Engine(Protocol):
    """An engine is Docker or the host. Steps use it without knowing which."""

    @property
    def name(self) -> EngineName: ...

    @property
    def holds_images(self) -> bool: ...

    def may_run_foreign_code(self) -> bool:
        """Return whether its sandboxes confine commands, or the user has asked to go without."""

    def find(self, name: str) -> LoadedImage | None:
        """Return the image of this name, if the engine has it. Nothing is ever pulled."""

    def load(self, image: Image, *, dockerfile: bool = False) -> LoadedImage | None:
        """Store the image under its tag. Return None if this engine holds no images."""

    def rename(self, name: str, new_name: str) -> None:
        """Move an image to a new name, in place of any image that had it."""

    def remove(self, name: str) -> None:
        """Remove an image, if it exists and nothing uses it."""

    def open_layers(self, image: Image, shared: SharedFolders, scratch: Path) -> Sandbox:
        """Return a sandbox of the environment in these layers, with no GPU."""

    def space_needed(
        self, new: Sequence[float], whole: float, cache: Path
    ) -> list[tuple[Path, float]]:
        """Return the free bytes that each folder needs for running an environment.

        `whole` is the environment's size, and `new` the sizes of the layers not yet made.
        """
