"""The machines that environments are built for, in each tool's spelling."""

import platform
from enum import StrEnum


class Platform(StrEnum):
    """An operating system and a processor. The value is the name that conda and the lock use."""

    X86_64 = "linux-64"
    AARCH64 = "linux-aarch64"

    @property
    def machine(self) -> str:
        """Return the processor's name in `uname -m`, wheels and compilers."""
        return self.name.lower()

    @property
    def architecture(self) -> str:
        """Return the processor's name in Debian and in OCI images."""
        return "arm64" if self is Platform.AARCH64 else "amd64"

    @property
    def label(self) -> str:
        """Return the processor's name in a message."""
        return "ARM" if self is Platform.AARCH64 else "x86-64"

    @property
    def multiarch(self) -> str:
        """Return the name of Debian's folder of libraries."""
        return f"{self.machine}-linux-gnu"

    @property
    def conda_triplet(self) -> str:
        """Return the prefix of the names of conda-forge's compilers."""
        return f"{self.machine}-conda-linux-gnu"


def platform_of(machine: str | None) -> Platform | None:
    """Return the platform whose processor `uname -m` calls this, if it is one of envbuild's."""
    for candidate in Platform:
        if candidate.machine == machine:
            return candidate
    return None


def this_platform() -> Platform:
    """Return this machine's platform. One that cannot build, such as a Mac, counts as x86-64."""
    return platform_of(platform.machine()) or Platform.X86_64
