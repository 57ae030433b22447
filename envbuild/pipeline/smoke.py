"""Run the probe in an image, a bundle or a prefix, activated as its users would have it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from envbuild.bundle.activate import RECORDS
from envbuild.bundle.install import install_bundle
from envbuild.core.events import note
from envbuild.core.report import Check
from envbuild.doctor.host import local_gpus
from envbuild.engine.host import HostSandbox
from envbuild.engine.protocol import LoadedImage, Shared
from envbuild.engine.sandbox import METADATA, Sandbox
from envbuild.smoke.files import ENTRY
from envbuild.smoke.probe.envbuild_probe.spec import CARRIED
from envbuild.smoke.project import excusing
from envbuild.smoke.runner import run_smoke

_ACTIVATED = 'prefix=$0 && . "$prefix/bin/activate" && exec "$prefix/bin/python" "$@"'
_NO_PROBE = "it has no probe of its own, so what it holds is checked, and nothing is expected of it"
_ANY_PYTHON = 'exec "$(command -v python || echo python3)" "$@"'


@dataclass(frozen=True)
class Prefix:
    path: Path


@dataclass(frozen=True)
class Bundle:
    path: Path


Built = Prefix | Bundle | LoadedImage


@dataclass(frozen=True)
class SmokeTest:
    scratch: Path
    log: Path
    require_gpu: bool = False
    gpus: bool = True
    # The checkout, whose own modules the test imports.
    project: Path | None = None
    # The packages that --without left out.
    without: tuple[str, ...] = ()
    # Gives the probe's files for an environment that has none of its own.
    other_probe: Callable[[], Mapping[str, bytes]] | None = None

    def run(self, built: Built) -> tuple[Check, ...]:
        (work := self.scratch / "work").mkdir()
        if isinstance(built, Bundle):
            install_bundle(built.path, self.scratch / "env", self.scratch / "bundle", self.log)
            built = Prefix(self.scratch / "env")
        start = self._in_prefix(built.path) if isinstance(built, Prefix) else self._in_image(built)
        sandbox, probe, python = start
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        env |= {"ENVBUILD_PROJECT": sandbox.seen(self.project)} if self.project else {}
        run = partial(run_smoke, sandbox, work=work, log=self.log, python=python, env=env)
        options = ["--project", sandbox.seen(self.project)] if self.project else []
        if options and self.other_probe and not self._has(sandbox, f"{probe}/{CARRIED}"):
            # A probe of an earlier release knows no project, so today's follows it.
            newer = self._write_probe(sandbox, self.other_probe())
            added = run(probe=newer, options=[*options, "--only", "project"])
            checks = run(probe=probe, require_gpu=self.require_gpu)
            checks += tuple(check for check in added if check.name != "import torch")
        else:
            checks = run(probe=probe, require_gpu=self.require_gpu, options=options)
        return tuple(excusing(_unless_gpu_is_lost(check), self.without) for check in checks)

    def _has(self, sandbox: Sandbox, path: str) -> bool:
        return not sandbox.run(["test", "-e", path], cwd=self.scratch / "work", log=self.log)

    def _in_prefix(self, prefix: Path) -> tuple[Sandbox, str, Sequence[str]]:
        sandbox = HostSandbox(prefix)
        if self.other_probe and not (prefix / RECORDS / ENTRY).is_file():
            note(_NO_PROBE)
            return sandbox, self._write_probe(sandbox, self.other_probe()), ()
        return sandbox, str(prefix / RECORDS), ("/bin/sh", "-c", _ACTIVATED, str(prefix))

    def _in_image(self, image: LoadedImage) -> tuple[Sandbox, str, Sequence[str]]:
        work = self.scratch / "work"
        project = {self.project: "/envbuild/project"} if self.project else {}
        sandbox = image.sandbox(Shared({work: "/envbuild/work"}, project), gpus=self.gpus)
        if self.other_probe and not self._has(sandbox, f"{METADATA}/{ENTRY}"):
            note(_NO_PROBE)
            python = ("/bin/sh", "-c", _ANY_PYTHON, "sh")
            return sandbox, self._write_probe(sandbox, self.other_probe()), python
        return sandbox, METADATA, ()

    def _write_probe(self, sandbox: Sandbox, files: Mapping[str, bytes]) -> str:
        folder = self.scratch / "work/probe"
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return sandbox.seen(folder)


def _unless_gpu_is_lost(check: Check) -> Check:
    """A GPU that this machine has and the environment cannot see is a failure, not a skip."""
    is_unseen = (check.name, check.status) == ("gpu", "skipped") and "sees no GPU" in check.reason
    is_hidden = not re.match(r"\d|GPU-|MIG-", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
    # A machine with an old driver can still build for others.
    if not is_unseen or is_hidden or "too old" in check.reason or not (gpus := local_gpus()):
        return check
    reason = (
        f"this machine has {gpus[0].name}, but {check.reason}\n"
        "fix: `envbuild doctor` says why. To go on without the GPU, set CUDA_VISIBLE_DEVICES to ''."
    )
    return check.model_copy(update={"status": "failed", "reason": reason})
