"""The recipe's settings that are not in the lock. Every step after locking gets both."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    """The machines that an environment is built for, and how it is named and tested."""

    # The name of the image, the bundle and the reports.
    name: str
    gpus: tuple[str, ...]
    # Spelled as in TORCH_CUDA_ARCH_LIST.
    architectures: tuple[str, ...]
    driver: str | None
    variables: Mapping[str, str]
    smoke: tuple[str, ...]
    # The checkout that the environment is for.
    project: Path | None = None
    # The packages that --without leaves out.
    without: tuple[str, ...] = ()
    # The compute capabilities whose device code is kept. Empty: all of it is.
    slim_for: tuple[int, ...] = ()
    # The variables and options that only look like secrets.
    not_secret: tuple[str, ...] = ()
    # What the environment lacks of its repository: each gap's name, and what it is.
    gaps: tuple[tuple[str, str], ...] = ()
    # The commands to rehearse in the project. None stands for those of its README.
    rehearse: tuple[str, ...] | None = None
    # The folders that a rehearsal may read beside the project.
    data: tuple[Path, ...] = ()
    # The time limit for each rehearsed command. None: the usual one.
    rehearsal_seconds: int | None = None
    # The project's main scripts. Empty: the import graph chooses them.
    scripts: tuple[str, ...] = ()
    # The compute capability that the fake GPU shows, as in 9.0.
    capability: str = "8.0"
