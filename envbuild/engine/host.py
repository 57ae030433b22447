"""Run commands on this machine, confined to the folders that they are given."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from envbuild.engine.access import Command, Launch, gpu_devices, python_paths, system_paths
from envbuild.engine.confinement import find_confinement, may_run_foreign_code, mounts_read_only
from envbuild.engine.emulation import Emulator
from envbuild.engine.gpus import chosen_gpus
from envbuild.engine.image import Image
from envbuild.engine.protocol import EngineName, SharedFolders
from envbuild.engine.sandbox import PREFIX
from envbuild.engine.unpacking import unpack_layers
from envbuild.engine.watchdog import TIMED_OUT, RunningCommands, watched

# The exit code that a shell gives a command which got SIGKILL.
_KILLED = 137


def _driver_folders() -> list[str]:
    """Return the folders of the user's LD_LIBRARY_PATH that hold the GPU driver.

    Skip those that also hold a CUDA toolkit, which could hide a library missing from the build.
    """
    folders = []
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        if os.path.exists(f"{folder}/libcuda.so.1") and not any(Path(folder).glob("libcudart*")):
            folders.append(folder)
    return folders


def _unconfined(command: Command) -> AbstractContextManager[Launch]:
    """Stand in for a confinement on a machine that has none."""
    argv = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(command.cwd), *command.argv]
    return nullcontext(Launch(argv, {"HOME": str(command.cwd), **command.variables}))


class HostSandbox:
    """This `Sandbox` runs commands directly on this machine.

    Commands can read the system's programs, the prefix and `read_only`. They can write only
    to the folder in which they start, to `writable`, and to a temporary folder of their own.

    On a machine that can confine nothing they run all the same, so ask `may_run_foreign_code`.
    """

    sees_host = True

    def __init__(
        self,
        prefix: Path,
        variables: Mapping[str, str] | None = None,
        *,
        writable: Sequence[Path] = (),
        read_only: Sequence[Path] = (),
        gpus: bool = False,
        emulator: Emulator | None = None,
        system: Mapping[Path, str] | None = None,
    ) -> None:
        """Set up a sandbox. With `gpus`, it also gets the devices and the driver's libraries.

        `emulator` is for an environment of another platform. With it, the folders of `system`
        may take the place of this machine's own, and `prefix` then lies in one of those.
        """
        self._emulator = emulator
        self._system = system
        self._prefix = prefix
        self._writable = writable
        self._read_only = [] if system else [*system_paths(), *python_paths(prefix)]
        self._variables: dict[str, str] = {}
        self._devices: list[Path] = []
        if gpus:
            self._devices = gpu_devices()
            self._variables.update(chosen_gpus())
            driver_folders = _driver_folders()
            if driver_folders:
                self._variables["LD_LIBRARY_PATH"] = ":".join(driver_folders)
                self._read_only += [Path(folder) for folder in driver_folders]
        if emulator and not system:
            self._read_only.append(emulator.folder)
        self._read_only += read_only
        self._variables.update(variables or {})
        self._running = RunningCommands()

    @property
    def prefix(self) -> str:
        return str(self._prefix)

    def seen(self, folder: Path) -> str:
        return str(folder)

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        log: Path,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> int:
        """Run a command confined, append its output to `log`, and return its exit code."""
        variables = {
            "PATH": f"{self._prefix}/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "PYTHONNOUSERSITE": "1",
            "USERNAME": "user",
            **self._variables,
            **(env or {}),
        }
        # `cwd` is not shared again if it lies in a writable folder: an earlier command may have
        # replaced it with a link to somewhere else.
        is_covered = any(cwd.is_relative_to(folder) for folder in self._writable)
        writable = self._writable if is_covered else [*self._writable, cwd]
        command = Command(watched(argv), cwd, variables, self._read_only, writable, self._devices)
        confine = find_confinement() or _unconfined
        if self._emulator and self._emulator.starts_any_program:
            confine = partial(self._emulator.launch, system=self._system)
        with (
            confine(command) as launch,
            log.open("ab") as output,
            subprocess.Popen(
                launch.argv,
                cwd="/",
                env=launch.variables,
                pass_fds=launch.files,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.PIPE,
                start_new_session=True,
                umask=0o022,
            ) as process,
        ):
            assert process.stdin and process.stderr
            try:
                with self._running.track(process.stdin.close):
                    process.wait(timeout)
            except subprocess.TimeoutExpired:
                return TIMED_OUT
            process.stdin.close()  # ends whatever the command left running
            status = process.stderr.read()
            if status.strip().isdigit():  # `watched` writes the exit code there
                return int(status)
            output.write(status)  # why the sandbox could not start it
        return _KILLED

    def stop(self) -> None:
        self._running.stop()


class HostEngine:
    """This `Engine` needs no Docker. It holds no images, so it tests and runs the bundle."""

    name: EngineName = "host"
    holds_images = False

    def __init__(self, emulator: Emulator | None = None) -> None:
        self._emulator = emulator

    def may_run_foreign_code(self) -> bool:
        return may_run_foreign_code()

    def find(self, name: str) -> None:
        return None

    def load(self, image: Image, *, dockerfile: bool = False) -> None:
        return None

    def rename(self, name: str, new_name: str) -> None:
        return None

    def remove(self, name: str) -> None:
        return None

    def open_layers(self, image: Image, shared: SharedFolders, scratch: Path) -> HostSandbox:
        """Unpack the layers into `scratch`, and return a sandbox of the environment there."""
        # This machine stands in for the base.
        unpack_layers(image.layers[1:], scratch, may_link=mounts_read_only())
        return HostSandbox(
            scratch / PREFIX[1:],
            writable=[*shared.writable],
            read_only=[*shared.read_only],
            emulator=self._emulator,
        )

    def space_needed(
        self, new: Sequence[float], whole: float, cache: Path
    ) -> list[tuple[Path, float]]:
        """Return the room for one unpacked copy of the environment, in the cache."""
        return [(cache, whole)]
