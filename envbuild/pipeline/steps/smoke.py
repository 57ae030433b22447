"""Run the probe in an image, a bundle or a prefix, activated as its users would have it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envbuild.core.events import note
from envbuild.core.report import Check
from envbuild.engine.confinement import NO_SANDBOX, NO_SANDBOX_FIX, may_run_foreign_code
from envbuild.engine.host import HostSandbox
from envbuild.engine.nvidia import local_gpus
from envbuild.engine.protocol import LoadedImage, Shared
from envbuild.engine.sandbox import METADATA, Sandbox
from envbuild.ship.bundle.activate import RECORDS
from envbuild.ship.bundle.alias import plain_name
from envbuild.ship.bundle.install import install_bundle
from envbuild.verify.smoke.files import ENTRY
from envbuild.verify.smoke.project import excusing
from envbuild.verify.smoke.runner import run_smoke

_ACTIVATED = 'prefix=$0 && . "$prefix/bin/activate" && exec "$prefix/bin/python" "$@"'
_NO_PROBE = "it has no probe of its own, so what it holds is checked, and nothing is expected of it"
_SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
_ANY_PYTHON = 'exec "$(command -v python || echo python3)" "$@"'


@dataclass(frozen=True)
class Prefix:
    path: Path


@dataclass(frozen=True)
class BundleUnderTest:
    path: Path


Built = Prefix | BundleUnderTest | LoadedImage


class _Start(NamedTuple):
    sandbox: Sandbox
    # The folder of the environment's smoke.py; empty if it has none.
    own_probe: str
    # The command that starts its Python, if not the one in the sandbox's prefix.
    python: Sequence[str]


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
    # Gives a probe to run in place of the environment's own, which may be older or missing.
    other_probe: Callable[[], Mapping[str, bytes]] | None = None
    # Why the build machine's own GPU is not to be tried.
    unusable_gpu: str = ""

    def run(self, built: Built) -> tuple[Check, ...]:
        (work := self.scratch / "work").mkdir()
        options = self._gpu_options()
        if isinstance(built, BundleUnderTest | Prefix) and not may_run_foreign_code():
            reason = f"{NO_SANDBOX}\nfix: {NO_SANDBOX_FIX}"
            # Not even the packages are imported: an editable one would run the checkout's code.
            if self.project:
                return (
                    Check(name="project", device="cpu", status="skipped", reason=reason, gap=True),
                )
            options.append(f"--skip-commands={reason}")
        if isinstance(built, BundleUnderTest):
            built = self._install(built)
        start = self._in_prefix(built.path) if isinstance(built, Prefix) else self._in_image(built)
        sandbox, probe = start.sandbox, start.own_probe
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        if self.project:
            options += ["--project", sandbox.seen(self.project), "--trust-project"]
            env["ENVBUILD_PROJECT"] = sandbox.seen(self.project)
        if self.unusable_gpu:
            env["CUDA_VISIBLE_DEVICES"] = ""
        if self.other_probe:
            if start.own_probe:
                options += ["--spec", start.own_probe]
            else:
                note(_NO_PROBE)
            probe = self._write_probe(sandbox, self.other_probe())
        checks = run_smoke(
            sandbox,
            probe,
            work,
            self.log,
            require_gpu=self.require_gpu,
            options=options,
            python=start.python,
            env=env,
        )
        return tuple(excusing(check, self.without) for check in checks)

    def _install(self, bundle: BundleUnderTest) -> Prefix:
        """Install in the sandbox too, since that starts Python with the packages' .pth files."""
        (prefix := self.scratch / "env").mkdir()
        (start := self.scratch / "install").mkdir()
        output = self.scratch / "install.log"

        def run_script(argv: Sequence[str], folder: Path) -> tuple[int, str]:
            # The name that it is installed under may be a link to the prefix.
            sandbox = HostSandbox(prefix, writable=[prefix, plain_name(prefix)], read_only=[folder])
            code = sandbox.run(argv, cwd=start, log=output, env={"PATH": _SYSTEM_PATH})
            return code, output.read_text(errors="replace")

        install_bundle(bundle.path, prefix, self.scratch / "bundle", self.log, run_script)
        return Prefix(prefix)

    def _gpu_options(self) -> list[str]:
        """Tell the probe of the machine's GPU, which a container may not even see."""
        if self.unusable_gpu:
            return [f"--skip-gpu={self.unusable_gpu}"]
        if gpus := local_gpus():
            return [f"--machine-gpu={gpus[0].name}"]
        return []

    def _in_prefix(self, prefix: Path) -> _Start:
        read_only = [self.project] if self.project else []
        if prefix == self.scratch / "env":  # it was installed under this name
            read_only.append(plain_name(prefix))
        sandbox = HostSandbox(prefix, read_only=read_only, gpus=self.gpus)
        if self.other_probe and not (prefix / RECORDS / ENTRY).is_file():
            return _Start(sandbox, "", ())
        return _Start(sandbox, str(prefix / RECORDS), ("/bin/sh", "-c", _ACTIVATED, str(prefix)))

    def _in_image(self, image: LoadedImage) -> _Start:
        work = self.scratch / "work"
        project = {self.project: "/envbuild/project"} if self.project else {}
        sandbox = image.sandbox(Shared({work: "/envbuild/work"}, project), gpus=self.gpus)
        look_for_probe = ["test", "-e", f"{METADATA}/{ENTRY}"]
        if self.other_probe and sandbox.run(look_for_probe, cwd=work, log=self.log):
            return _Start(sandbox, "", ("/bin/sh", "-c", _ANY_PYTHON, "sh"))
        return _Start(sandbox, METADATA, ())

    def _write_probe(self, sandbox: Sandbox, files: Mapping[str, bytes]) -> str:
        folder = self.scratch / "work/probe"
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return sandbox.seen(folder)
