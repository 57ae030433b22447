"""The machines that environments are built for, in each tool's spelling."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Platform:
    """An operating system and a processor."""

    # The name that conda and the lock use.
    name: Literal["linux-64"]
    # The processor's name in `uname -m`, wheels and compilers.
    machine: str
    # The processor's name in Debian and in OCI images.
    architecture: str

    @property
    def multiarch(self) -> str:
        """Return the name of Debian's folder of libraries."""
        return f"{self.machine}-linux-gnu"

    @property
    def conda_triplet(self) -> str:
        """Return the prefix of the names of conda-forge's compilers."""
        return f"{self.machine}-conda-linux-gnu"


PLATFORM = Platform("linux-64", "x86_64", "amd64")
