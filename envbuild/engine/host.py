"""Run commands straight on this machine, with as little of it in sight as can be."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from envbuild.engine.watchdog import TIMED_OUT, watched

_KILLED = 137


@cache
def _without_network() -> tuple[str, ...]:
    """Many clusters forbid namespaces; commands then keep the network but get no proxy."""
    for flags in (("--net",), ("--net", "--map-current-user"), ("--net", "--map-root-user")):
        try:
            if not subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode:
                return ("unshare", *flags)
        except OSError:
            break
    return ()


def gpu_variables() -> dict[str, str]:
    """What leads to the driver, but not to a toolkit that could stand in for a missing part."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
    }
    drivers = [
        folder
        for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")
        if os.path.exists(f"{folder}/libcuda.so.1") and not any(Path(folder).glob("libcudart*"))
    ]
    return variables | ({"LD_LIBRARY_PATH": ":".join(drivers)} if drivers else {})


class HostSandbox:
    def __init__(self, prefix: Path, variables: Mapping[str, str] | None = None) -> None:
        self._prefix = prefix
        self._variables = variables or {}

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
            assert process.stderr
            try:
                process.wait(timeout)
            except subprocess.TimeoutExpired:
                return TIMED_OUT
            status = process.stderr.read().strip()
        return int(status) if status.isdigit() else _KILLED
