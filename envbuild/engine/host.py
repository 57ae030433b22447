"""Run commands straight on this machine, with as little of it in sight as can be."""

import os
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from envbuild.core.parallel import cores, run_all
from envbuild.core.processes import run_program
from envbuild.core.tars import extract_tar
from envbuild.engine.gpus import chosen_gpus
from envbuild.engine.image import Image, Layer
from envbuild.engine.protocol import EngineName, Shared
from envbuild.engine.sandbox import PREFIX
from envbuild.engine.watchdog import TIMED_OUT, Running, watched

_KILLED = 137


@cache
def _without_network() -> tuple[str, ...]:
    """Many clusters forbid namespaces; commands then keep the network but get no proxy."""
    for flags in (("--net",), ("--net", "--map-current-user"), ("--net", "--map-root-user")):
        try:
            if not run_program(["unshare", *flags, "true"]).returncode:
                return ("unshare", *flags)
        except OSError:
            break
    return ()


def gpu_variables() -> dict[str, str]:
    """What leads to the driver, but not to a toolkit that could stand in for a missing part."""
    drivers = [
        folder
        for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")
        if os.path.exists(f"{folder}/libcuda.so.1") and not any(Path(folder).glob("libcudart*"))
    ]
    return chosen_gpus() | ({"LD_LIBRARY_PATH": ":".join(drivers)} if drivers else {})


class HostSandbox:
    sees_host = True

    def __init__(self, prefix: Path, variables: Mapping[str, str] | None = None) -> None:
        self._prefix = prefix
        self._variables = variables or {}
        self._running = Running()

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
        variables = {
            "PATH": f"{self._prefix}/bin:/usr/bin:/bin",
            "HOME": str(cwd),
            "LANG": "C.UTF-8",
            "PYTHONNOUSERSITE": "1",
            "USERNAME": "user",
            **gpu_variables(),
            **self._variables,
            **(env or {}),
        }
        with (
            log.open("ab") as output,
            subprocess.Popen(
                [*_without_network(), *watched(argv)],
                cwd=cwd,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.PIPE,
                start_new_session=True,
                umask=0o022,
            ) as process,
        ):
            assert process.stdin and process.stderr
            try:
                with self._running.command(process.stdin.close):
                    process.wait(timeout)
            except subprocess.TimeoutExpired:
                return TIMED_OUT
            status = process.stderr.read().strip()
        return int(status) if status.isdigit() else _KILLED

    def stop(self) -> None:
        self._running.stop()


class HostEngine:
    """It holds no images, so what it proves and runs is the bundle."""

    name: EngineName = "host"
    holds_images = False

    def find(self, name: str) -> None:
        return None

    def load(self, image: Image, *, dockerfile: bool = False) -> None:
        return None

    def rename(self, name: str, new_name: str) -> None:
        return None

    def remove(self, name: str) -> None:
        return None

    def open_layers(self, image: Image, shared: Shared, scratch: Path) -> HostSandbox:
        def unpack(layer: Layer) -> None:
            with tarfile.open(layer.path) as tar:
                extract_tar(tar, scratch, any_links=True)

        run_all(unpack, image.layers[1:], cores())  # this machine stands in for the base
        return HostSandbox(scratch / PREFIX[1:])

    def space_needed(
        self, new: Sequence[float], whole: float, cache: Path
    ) -> list[tuple[Path, float]]:
        return [(cache, whole)]
