"""The narrow interface between a step and the place where its commands run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

# Where an image holds the environment, and envbuild's own files: probe, lock and SBOM.
PREFIX = "/opt/env"
METADATA = "/opt/envbuild"
# A mount here would hide the image's own files.
SYSTEM_FOLDERS = ("/", "/opt", PREFIX, METADATA, "/usr", "/etc", "/bin", "/lib", "/var")


class Sandbox(Protocol):
    """A sandbox runs an environment's commands without the user's network, variables and files."""

    @property
    def sees_host(self) -> bool:
        """Return whether commands can read this machine's /usr, beside the shared folders."""

    @property
    def prefix(self) -> str:
        """Return the environment's folder, as commands see it. Its `bin` leads their PATH."""

    def seen(self, folder: Path) -> str:
        """Return the path by which commands reach a shared folder of the host."""

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        log: Path,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> int:
        """Run in the shared folder `cwd`, append the output to `log`, and return the exit code."""

    def stop(self) -> None:
        """End the commands that other threads run here, and refuse new ones."""
