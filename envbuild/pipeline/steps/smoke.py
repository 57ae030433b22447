"""Run the probe in an image, a bundle or a prefix, activated as its users would have it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from envbuild.build.install.bytecode import precompile_installed
from envbuild.core.events import note, warn
from envbuild.core.report import Check
from envbuild.engine.confinement import NO_SANDBOX, NO_SANDBOX_FIX, may_run_foreign_code
from envbuild.engine.emulated_image import EmulatedImage
from envbuild.engine.emulation import NO_EMULATION, SLOWDOWN, Emulator
from envbuild.engine.host import HostSandbox
from envbuild.engine.nvidia import local_gpus
from envbuild.engine.protocol import LoadedImage, SharedFolders
from envbuild.engine.sandbox import METADATA, Sandbox
from envbuild.lock.model import MASK
from envbuild.pipeline.steps.rehearsal import Rehearsal, has_working_gpu
from envbuild.ship.bundle.activate import RECORDS
from envbuild.ship.bundle.alias import installable_path
from envbuild.ship.bundle.install import install_bundle
from envbuild.verify.rehearsal.runner import RehearsalRoom
from envbuild.verify.rehearsal.verdict import not_rehearsed
from envbuild.verify.smoke.files import ENTRY
from envbuild.verify.smoke.project import excusing
from envbuild.verify.smoke.results import is_script_check
from envbuild.verify.smoke.runner import EMULATED_TIMEOUT, run_smoke

# Shell scripts that start Python: an activated environment's, and whichever an image has.
_ACTIVATED_PYTHON = 'prefix=$0 && . "$prefix/bin/activate" && exec "$prefix/bin/python" "$@"'
_ANY_PYTHON = 'exec "$(command -v python || echo python3)" "$@"'
_NO_PROBE = "it has no probe of its own, so what it holds is checked, and nothing is expected of it"
_ON_THE_TARGET = (
    "On an ARM machine, install the bundle with `sh install.sh PREFIX`, "
    f"and run `PREFIX/bin/python PREFIX/{RECORDS}/{ENTRY}`."
)
_SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"


@dataclass(frozen=True)
class Prefix:
    """An installed environment: a folder with bin/python."""

    path: Path


@dataclass(frozen=True)
class BundleUnderTest:
    """A bundle that is not installed: its tar, one of its volumes, or its folder."""

    path: Path


Built = Prefix | BundleUnderTest | LoadedImage
Testable = Built | EmulatedImage


class _OpenedEnvironment(NamedTuple):
    """An environment in a sandbox, ready for the probe."""

    sandbox: Sandbox
    # The folder of the environment's smoke.py; empty if it has none.
    own_probe: str
    # The command that starts its Python, if not the one in the sandbox's prefix.
    python: Sequence[str] = ()
    # The folders of this machine that it reads, such as the name that it is installed under.
    folders: Sequence[Path] = ()


@dataclass(frozen=True)
class SmokeTest:
    """These are the settings of one smoke test. Each `run` needs an empty `scratch` folder."""

    scratch: Path
    log: Path
    require_gpu: bool = False
    # Whether the sandbox gets the machine's GPUs.
    gpus: bool = True
    # The checkout, whose own modules the test imports.
    project: Path | None = None
    # The packages that --without left out.
    without: tuple[str, ...] = ()
    # Gives a probe to run in place of the environment's own, which may be older or missing.
    other_probe: Callable[[], Mapping[str, bytes]] | None = None
    # Why the build machine's own GPU is not to be tried.
    unusable_gpu: str = ""
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    # For an environment of another platform than this machine's.
    emulator: Emulator | None = None

    def run(self, built: Testable) -> tuple[Check, ...]:
        """Run the probe in an environment, and return its checks, failed ones included."""
        if self.emulator is None:
            return self._run(built)
        if not self.emulator.starts_any_program:
            reason = f"{NO_EMULATION}\nfix: {_ON_THE_TARGET}"
            return (Check(name="probe", device="cpu", status="skipped", reason=reason, gap=True),)
        test = replace(self, gpus=False, unusable_gpu="an emulated ARM program cannot use a GPU")
        checks = []
        for check in test._run(built):
            has_run = check.status != "skipped" or "rehearsal" in check.data
            checks.append(check.model_copy(update={"emulated": has_run}))
        return tuple(checks)

    def _run(self, built: Testable) -> tuple[Check, ...]:
        self._work.mkdir()
        options = self._gpu_options()
        if self.emulator:
            options.append(EMULATED_TIMEOUT)
        if isinstance(built, BundleUnderTest | Prefix) and not may_run_foreign_code():
            reason = f"{NO_SANDBOX}\nfix: {NO_SANDBOX_FIX}"
            if self.project:
                # Not even the packages are imported: an editable one would run the checkout's code.
                gap = Check(name="project", device="cpu", status="skipped", reason=reason, gap=True)
                return (gap,)
            options.append(f"--skip-commands={reason}")

        opened = self._open(built)
        sandbox, probe = opened.sandbox, opened.own_probe
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        if self.project:
            options += ["--project", sandbox.seen(self.project), "--trust-project"]
            env["ENVBUILD_PROJECT"] = sandbox.seen(self.project)
        if self.unusable_gpu:
            env["CUDA_VISIBLE_DEVICES"] = ""
        if self.other_probe:
            if opened.own_probe:  # it still says what to expect of the environment
                options += ["--spec", opened.own_probe]
            else:
                note(_NO_PROBE)
            probe = self._write_probe(sandbox, self.other_probe())

        checks = run_smoke(
            sandbox,
            probe,
            self._work,
            self.log,
            require_gpu=self.require_gpu,
            options=options,
            python=opened.python,
            env=env,
        )
        checks = tuple(excusing(check, self.without) for check in checks)
        return (*checks, *self._rehearse(built, opened, checks))

    def _rehearse(
        self, built: Testable, opened: _OpenedEnvironment, checks: Sequence[Check]
    ) -> list[Check]:
        """Rehearse the commands, unless the probe has found the environment itself broken."""
        commands, data = self.rehearsal.commands, self.rehearsal.data
        if not commands or not self.project:
            return []
        failed = [check for check in checks if check.status == "failed"]
        if failed:  # only the user's own commands are still worth their time
            commands = [command for command in commands if not command.source]
        if not commands or not all(is_script_check(check) for check in failed):
            return [
                not_rehearsed(command, "not run, as another check failed") for command in commands
            ]

        work = self.scratch / "rehearsal"
        work.mkdir()
        gpus = has_working_gpu(checks)
        given = [self.project, *data]
        readable = [*given, *(folder.resolve() for folder in given)]
        sandbox: Sandbox
        if isinstance(built, BundleUnderTest | Prefix):
            prefix = Path(opened.sandbox.prefix)
            sandbox = HostSandbox(
                prefix, read_only=[*readable, *opened.folders], gpus=gpus, emulator=self.emulator
            )
        else:
            mounts = {folder: str(folder) for folder in readable}
            sandbox = built.sandbox(SharedFolders({work: "/envbuild/work"}, mounts), gpus=gpus)
        python = opened.python or [f"{sandbox.prefix}/bin/python"]
        fake_gpu = None if gpus else self.rehearsal.capability
        slowdown = SLOWDOWN if self.emulator else 1
        room = RehearsalRoom(
            sandbox, python, work, self.project, data, fake_gpu, self.without, slowdown
        )
        note(f"rehearsing {'; '.join(command.text for command in commands)}")
        if any(MASK in command.text for command in commands):
            warn(
                f"a rehearsal gets {MASK} in place of what looks like a secret. "
                "If it is no secret, list its name under `not_secret`."
            )
        return room.rehearse(commands, self.log, self.rehearsal.seconds)

    @property
    def _work(self) -> Path:
        """Return the one folder in which the probe may write."""
        return self.scratch / "work"

    def _gpu_options(self) -> list[str]:
        """Tell the probe of the machine's GPU, which a container may not even see."""
        if self.unusable_gpu:
            return [f"--skip-gpu={self.unusable_gpu}"]
        gpus = local_gpus()
        return [f"--machine-gpu={gpus[0].name}"] if gpus else []

    def _open(self, built: Testable) -> _OpenedEnvironment:
        if isinstance(built, BundleUnderTest):
            prefix = self._install(built)
            return self._open_prefix(prefix, installed_as=installable_path(prefix))
        if isinstance(built, Prefix):
            return self._open_prefix(built.path)
        return self._open_image(built)

    def _install(self, bundle: BundleUnderTest) -> Path:
        """Install a bundle. That is confined too, as it starts Python with packages' .pth files."""
        prefix = self.scratch / "env"
        current_folder = self.scratch / "install"
        output = self.scratch / "install.log"
        prefix.mkdir()
        current_folder.mkdir()

        def run_script(argv: Sequence[str], folder: Path) -> tuple[int, str]:
            # The name that it is installed under may be a link to the prefix.
            sandbox = HostSandbox(
                prefix,
                writable=[prefix, installable_path(prefix)],
                read_only=[folder],
                emulator=self.emulator,
            )
            if self.emulator:  # it takes ten times as long to write bytecode
                argv = [*argv, "--no-compile"]
            code = sandbox.run(argv, cwd=current_folder, log=output, env={"PATH": _SYSTEM_PATH})
            return code, output.read_text(errors="replace")

        install_bundle(bundle.path, prefix, self.scratch / "bundle", self.log, run_script)
        if self.emulator:
            precompile_installed(prefix, self.emulator.python, self.log)
        return prefix

    def _open_prefix(self, prefix: Path, installed_as: Path | None = None) -> _OpenedEnvironment:
        read_only = [folder for folder in (self.project, installed_as) if folder]
        sandbox = HostSandbox(prefix, read_only=read_only, gpus=self.gpus, emulator=self.emulator)
        if self.other_probe and not (prefix / RECORDS / ENTRY).is_file():
            return _OpenedEnvironment(sandbox, own_probe="")
        python = ("/bin/sh", "-c", _ACTIVATED_PYTHON, str(prefix))
        return _OpenedEnvironment(sandbox, str(prefix / RECORDS), python, read_only)

    def _open_image(self, image: LoadedImage | EmulatedImage) -> _OpenedEnvironment:
        read_only = {self.project: "/envbuild/project"} if self.project else {}
        sandbox = image.sandbox(
            SharedFolders({self._work: "/envbuild/work"}, read_only), gpus=self.gpus
        )
        look_for_probe = ["test", "-e", f"{METADATA}/{ENTRY}"]
        if self.other_probe and sandbox.run(look_for_probe, cwd=self._work, log=self.log) != 0:
            python = ("/bin/sh", "-c", _ANY_PYTHON, "sh")
            return _OpenedEnvironment(sandbox, own_probe="", python=python)
        return _OpenedEnvironment(sandbox, METADATA)

    def _write_probe(self, sandbox: Sandbox, files: Mapping[str, bytes]) -> str:
        """Write a probe's files, and return their folder as the sandbox sees it."""
        folder = self._work / "probe"
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return sandbox.seen(folder)
