"""The inputs of every step after locking, and the names of what a build writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from envbuild.build.install.emulator import open_emulator
from envbuild.core.errors import InputError
from envbuild.core.platform import this_platform
from envbuild.core.report import Report
from envbuild.core.target import Target
from envbuild.engine.emulation import Emulator
from envbuild.engine.host import HostEngine
from envbuild.engine.protocol import Engine, EngineName
from envbuild.lock.model import Lock
from envbuild.pipeline.identity import Identity
from envbuild.ship.bundle.forms import BundleForm, folder_name
from envbuild.source.packaging.job import Job
from envbuild.store.cache import Cache
from envbuild.store.downloads import Downloader
from envbuild.store.signatures import SigningKey

# The tag and the folder of a build that failed its checks.
FAILED = "failed"


@dataclass(frozen=True)
class Packing:
    """This says what the bundle holds, and how it is cut into files."""

    form: BundleForm = "whole"
    # The size of each volume in bytes, under --split.
    split: int | None = None
    # The earlier bundle that this one is a delta on.
    since: Path | None = None
    with_sources: bool = False

    def __post_init__(self) -> None:
        if self.form != "whole" and self.with_sources:
            cause = "a tarball of wheels has no place for sources"
            raise InputError(cause, "Drop one of the two options.")

    @property
    def installs_alone(self) -> bool:
        """Return whether the bundle is a whole environment, unlike a delta or a set of wheels."""
        return self.form == "whole" and not self.since

    def tar_name(self, name: str) -> str:
        """Return the bundle's file name for an environment of this name."""
        return f"{folder_name(name, self.form, delta=bool(self.since))}.tar"


@dataclass(frozen=True)
class Options:
    """These are the command line's choices of what to write, and how strictly to test it."""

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
    # The key that signs the bundle and pushed wheels, and the store to push them to.
    sign_key: SigningKey | None = None
    push_wheels: str | None = None

    def __post_init__(self) -> None:
        if not self.image and self.dockerfile:
            raise InputError("--dockerfile builds an image, which --no-image forbids", "Drop one.")
        if not self.image and not self.packing:
            raise InputError("--no-image and --no-bundle leave nothing to make", "Drop one.")
        if self.push_wheels is not None and not self.sign_key:
            raise InputError("nobody takes a wheel that is not signed", "Add --sign KEY.")


@dataclass(frozen=True)
class Build:
    """This is all that the steps after locking know. It holds no recipe."""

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

    @property
    def is_across(self) -> bool:
        """Return whether the environment is for another processor than this machine's."""
        return self.lock.platform is not this_platform()

    @cached_property
    def emulator(self) -> Emulator | None:
        """Return what runs the environment's programs in a build across, fetched at first use."""
        return open_emulator(self.lock, self.downloader)

    @property
    def runner(self) -> Engine:
        """Return the engine that runs the environment's programs. Docker cannot emulate them."""
        return HostEngine(self.emulator) if self.is_across else self.engine


def image_name(name: str, state: str = "latest") -> str:
    """Return an image's tag: `latest` passed its checks, `failed` did not, `draft` is not done."""
    return f"envbuild/{name}:{state}"


def report_file(stem: Path, suffix: str = "json") -> Path:
    """Return the report's path for a stem such as dist/NAME."""
    return Path(f"{stem}.report.{suffix}")


def report_path(out: Path, report: Report, suffix: str = "json") -> Path:
    """Return where a report is kept. That of a failed build lies in a folder of its own."""
    folder = out if report.is_usable else out / FAILED
    return report_file(folder / report.name, suffix)
