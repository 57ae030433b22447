"""The inputs of every step after locking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from envbuild.core.errors import InputError
from envbuild.core.report import Report
from envbuild.core.target import Target
from envbuild.engine.protocol import Engine, EngineName
from envbuild.lock.model import Lock
from envbuild.pipeline.identity import Identity
from envbuild.source.packaging.job import Job
from envbuild.store.cache import Cache
from envbuild.store.downloads import Downloader

# The tag and the folder of a build that failed its checks.
FAILED = "failed"


@dataclass(frozen=True)
class Packing:
    """The form of the bundle."""

    split: int | None = None
    since: Path | None = None
    # True for both tarballs of wheels. With `compiled_only`, torch is left to the target.
    wheels_only: bool = False
    with_sources: bool = False
    compiled_only: bool = False

    def __post_init__(self) -> None:
        if self.wheels_only and self.with_sources:
            cause = "a tarball of wheels has no place for sources"
            raise InputError(cause, "Drop one of the two options.")

    def folder_name(self, name: str) -> str:
        """Return the folder that the tar unpacks to. The tar has the same name, with `.tar`."""
        if self.compiled_only:
            name += ".compiled"
        elif self.wheels_only:
            name += ".wheels"
        return f"{name}.delta" if self.since else name


@dataclass(frozen=True)
class Options:
    out: Path
    # None: no bundle.
    packing: Packing | None = field(default_factory=Packing)
    # None: Docker where it answers, else the host.
    engine: EngineName | None = None
    dockerfile: bool = False
    require_gpu: bool = False
    allow_ptx: bool = False
    rebuild_check: bool = False
    # False under --no-image: the bundle is tested instead, and Docker only compiles.
    image: bool = True

    def __post_init__(self) -> None:
        if not self.image and self.dockerfile:
            raise InputError("--dockerfile builds an image, which --no-image forbids", "Drop one.")
        if not self.image and not self.packing:
            raise InputError("--no-image and --no-bundle leave nothing to make", "Drop one.")


@dataclass(frozen=True)
class Build:
    # The lock of what is really installed, after --without and --source.
    lock: Lock
    target: Target
    jobs: Sequence[Job]
    identity: Identity
    options: Options
    downloader: Downloader
    engine: Engine
    # What a lock cannot hold of its assets: addresses with credentials, and paths on this machine.
    asset_locations: Mapping[tuple[str, str], str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def cache(self) -> Cache:
        return self.downloader.cache


def image_name(name: str, state: str = "latest") -> str:
    """`latest` passed its checks, `failed` did not, and `draft` is being built."""
    return f"envbuild/{name}:{state}"


def report_file(stem: Path, suffix: str = "json") -> Path:
    return Path(f"{stem}.report.{suffix}")


def report_path(out: Path, report: Report, suffix: str = "json") -> Path:
    return report_file((out if report.is_usable else out / FAILED) / report.name, suffix)
