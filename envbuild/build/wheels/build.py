"""Stage a package's source, run its build backend in the sandbox, and repack the wheel."""

import json
import shlex
import shutil
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from envbuild.build.install.wheels import install_wheels, site_packages
from envbuild.build.toolchain.run_path import nvidia_folders
from envbuild.build.toolchain.variables import Compilers, build_variables, files_from_outside
from envbuild.build.wheels import repack, settings
from envbuild.build.wheels.editable import EditableCheckout, make_editable
from envbuild.build.wheels.notes import Notes, with_notes
from envbuild.build.wheels.progress import reporting_progress
from envbuild.build.wheels.secrets import masking_log, refuse_secrets
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import note, some_of, warn
from envbuild.core.files import key_of, sha256_of
from envbuild.core.report import Finding
from envbuild.core.resources import code_digest, shipped
from envbuild.core.text import decode
from envbuild.engine.emulation import Emulator
from envbuild.lock.model import Lock
from envbuild.source.checkout import Checkout
from envbuild.source.packaging.job import BrokenSource, Job
from envbuild.source.packaging.metadata import PackageMetadata, read_project, setup_text

# `port`, the doctor and `jit` are imported where they are used: a build that finds all its wheels
# in the cache needs none of them.

KIND = "wheels"
_MOST_NAMED = 5
_INSIDE = Path(__file__).parent / "inside"
# The doctor's codes for faults that say nothing about the package.
_MACHINE_FAULTS = ("compile-out-of-memory", "disk-full")
# What a port may leave in a release of the catalog. The compiler wrapper replaces the flags.
_HARMLESS_IN_CATALOG = ("port-by-hand", "port-flag", "port-architectures")
# The parts of envbuild that shape every wheel, and those that shape only a ported one.
_BUILDING_CODE = (
    *("build/wheels", "build/toolchain", "port/patch.py", "port/diff.py"),
    *("source/packaging", "source/python", "source/draft.py"),
)
_PORTING_CODE = ("port", "source/cpp", "source/checkout.py")
# What lies among those parts, but only reports, checks or serves other commands.
_NEUTRAL_CODE = (
    *("build/wheels/progress.py", "build/wheels/requirements.py", "port/devices"),
    *("source/packaging/wheel_metadata.py", "source/packaging/wheel_tags.py"),
)
# These end up in wheels as they are, so even their comments count.
_COPIED_INTO_WHEELS = ("finder.py", "jit_loader.py")


@dataclass(frozen=True)
class Staged:
    """A patched and ported copy of a source. The user's own files never change."""

    job: Job
    # Holds the copy, as `source`, and all else of its build.
    folder: Path
    # The folder of the copy's setup files.
    top: Path
    project: PackageMetadata
    # What porting changed in the copy, and what it left.
    findings: tuple[Finding, ...] = ()


def wheel_key(
    job: Job, lock: Lock, compilers: str, architectures: tuple[str, ...], first: list[str]
) -> str:
    """Hash everything that shapes a wheel. `first` has the keys of those it is built against."""
    source = job.source
    code = list(_BUILDING_CODE)
    port_edits: list[str] = []
    if source.port:
        from envbuild.port.api_breaks.locked import wanted_edits

        code += _PORTING_CODE
        port_edits = wanted_edits(lock)
    return key_of(
        code_digest(*code, without=_NEUTRAL_CODE),
        [sha256_of(_INSIDE / name) for name in _COPIED_INTO_WHEELS],
        sha256_of(shipped("templates") / "compiler.sh.j2"),
        [job.name, job.digest, source.subdir, job.env, source.port, job.editable, *port_edits],
        [source.commit, source.version],
        [patch.text for patch in source.patches],
        [file.sha256 for file in source.build_with],
        [compilers, architectures, source.arguments, source.headers, source.sm, first],
    )


# Staging


def stage(job: Job, lock: Lock, folder: Path) -> Staged:
    """Copy a source into `folder`, then patch it, port it and read its metadata."""
    top = job.stage(folder / "source")
    apply_patches(job, top, folder)
    if job.origin.is_dir() and job.listing.ignored:
        ignored = some_of(sorted(job.listing.ignored), _MOST_NAMED)
        note(f"{job.name}: left out, as git ignores them: {ignored}")
    findings = _port(job, top, lock) if job.source.port else ()
    return Staged(job, folder, top, read_project(top, job.name, job.where), findings)


def apply_patches(job: Job, top: Path, scratch: Path) -> None:
    """Patch a staged copy. A patch's paths count from the source's root, above any `subdir`."""
    root = top
    for _ in Path(job.source.subdir or "").parts:
        root = root.parent
    for patch in job.source.patches:
        from envbuild.port.patch import apply_patch

        (scratch / "patch").write_bytes(patch.content)
        try:
            apply_patch(root, scratch / "patch")
        except InputError as error:
            where = Location(patch.name, error.where.line if error.where else None)
            raise InputError(error.cause, error.fix, where) from None


def _port(job: Job, top: Path, lock: Lock) -> tuple[Finding, ...]:
    """Port the copy, and return how it now departs from its authors' code."""
    from envbuild.port import port_in_place
    from envbuild.port.api_breaks.locked import locked_versions

    torch = lock.torch.version
    paths = sorted(top / name for name in Checkout(top).all_names())
    hashes = {path: sha256_of(path) for path in paths if path.is_file()}
    unported = port_in_place(top, torch, locked_versions(lock))
    changed = [str(path.relative_to(top)) for path in hashes if sha256_of(path) != hashes[path]]

    findings = []
    if changed:
        files = some_of(changed, _MOST_NAMED)
        cause = f"{job.name} was ported to torch {torch}, with edits to {files}"
        fix = f"`envbuild port FOLDER --torch {torch}` shows the edits."
        findings.append(Finding(code="ported", severity="note", cause=cause, fix=fix))
    if job.source.version:
        # A release of the catalog is known to build with what is left for a person to port.
        findings += [finding for finding in unported if finding.code not in _HARMLESS_IN_CATALOG]
    else:
        findings += unported
        for finding in unported:  # shown at once, because it may explain a failure
            warn(f"{job.name}: {finding.file}:{finding.line}: {finding.cause}")
    return tuple(_as_departure(finding, job) for finding in findings)


def _as_departure(finding: Finding, job: Job) -> Finding:
    """Make a finding a warning at worst: it is kept only if the build succeeds."""
    severity = "note" if finding.severity == "note" else "warning"
    changes = {"package": job.name, "kind": "departure", "severity": severity}
    return finding.model_copy(update=changes)


def without_kernels(staged: Staged) -> Staged:
    """Remove csrc from one of envbuild's own packages, which is then plain Python."""
    shutil.rmtree(staged.top / "csrc")
    project = replace(staged.project, compiles=False, has_cuda=False, declares_extension=False)
    return replace(staged, project=project)


# Building


def build_wheel(
    staged: Staged, lock: Lock, compilers: Compilers, needs: list[Path], log: Path
) -> Path:
    """Build a staged source, and return its wheel. `needs` are wheels for the build alone."""
    job, folder = staged.job, staged.folder
    compilers = settings.narrow_architectures(compilers, job)
    checkout = None
    if job.editable:  # before the build adds its own files
        project_root = job.listing.checkout if job.origin.is_dir() else ""
        checkout = EditableCheckout.of(folder / "source" / project_root, staged.top)
    install_wheels(needs, folder / "needs", compilers.sandbox.prefix, lock.python)
    variables = _prepare_tools(staged, lock, compilers)

    log.write_bytes(b"")
    with reporting_progress(job.name, log), masking_log(job, log):
        raw_wheel = _run_backend(staged, compilers, variables, log)
        if raw_wheel and not job.editable:
            raw_wheel = _compile_ahead(raw_wheel, staged, lock, compilers, variables, log)
    if raw_wheel is None:
        raise _failure(job, log)
    if outside := files_from_outside(folder):
        cause = f"{job.name} reads {outside[0]}, which is neither its source nor in the lock"
        fix = "Put a link to that file or its folder into the package, and use it from there."
        raise EnvbuildError(cause, fix, job.where)

    wheel = _repack(raw_wheel, staged, compilers, checkout)
    refuse_secrets(job, wheel)
    return wheel


def _prepare_tools(staged: Staged, lock: Lock, compilers: Compilers) -> dict[str, str]:
    """Write the stand-ins for the compilers and for git, and return the build's variables."""
    job, folder = staged.job, staged.folder
    variables = build_variables(lock, compilers, folder, staged.top, is_ported=job.source.port)
    variables["PYTHONPATH"] = f"{compilers.sandbox.seen(folder)}/needs/{site_packages(lock.python)}"
    git = folder / "tools/bin/git"
    git.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(_INSIDE / "git.py", git)
    git.chmod(0o755)
    if compilers.emulator and not compilers.emulator.starts_any_program:
        _write_emulated_python(git.parent, compilers.emulator, compilers.sandbox.prefix)
    variables |= settings.git_variables(job, staged.top)
    return variables | settings.source_variables(job, staged.top, compilers, variables)


def _write_emulated_python(folder: Path, emulator: Emulator, prefix: str) -> None:
    """Write a `python` that starts the environment's under qemu, where the kernel will not."""
    command = shlex.join([*emulator.command, f"{prefix}/bin/python"])
    for name in ("python", "python3"):
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)


def _run_backend(
    staged: Staged, compilers: Compilers, variables: dict[str, str], log: Path
) -> Path | None:
    """Run the package's build backend in the sandbox. Return its wheel, or None if it failed."""
    folder, project = staged.folder, staged.project
    shutil.copyfile(_INSIDE / "build_wheel.py", folder / "build_wheel.py")
    (folder / "raw").mkdir()
    inside = compilers.sandbox.seen(folder)
    config_settings = settings.backend_settings(staged.job.source.arguments, compilers)
    command = ["python", f"{inside}/build_wheel.py", f"{inside}/raw", json.dumps(config_settings)]
    command += [project.backend, *project.backend_path]
    status = compilers.sandbox.run(command, cwd=staged.top, log=log, env=variables)
    wheels = list((folder / "raw").glob("*.whl"))
    return wheels[0] if wheels and status == 0 else None


def _compile_ahead(
    wheel: Path,
    staged: Staged,
    lock: Lock,
    compilers: Compilers,
    variables: dict[str, str],
    log: Path,
) -> Path:
    from envbuild.build.wheels.jit import compile_ahead

    # What it compiles is imported at once, before its run path is filled in.
    site = f"{compilers.sandbox.prefix}/{site_packages(lock.python)}"
    if libraries := [f"{site}/{name}" for name in nvidia_folders(lock)]:
        variables = {"LD_LIBRARY_PATH": ":".join(libraries), **variables}
    return compile_ahead(wheel, compilers.sandbox, staged.folder, variables, log)


def _failure(job: Job, log: Path) -> EnvbuildError:
    """Return the error for a failed build, with the log's first error and the doctor's advice."""
    from envbuild.verify.doctor.logs import explain, first_error

    text = decode(log.read_bytes())
    excerpt = "\n  ".join(first_error(text).splitlines())
    findings = explain(text)
    advice = []
    if findings:
        advice.append(f"{findings[0].cause.rstrip('.')}. {findings[0].fix}")
    if job.editable and "No such file" in excerpt:
        advice.append("An editable build gets only code and the files that setup.py names.")
        advice.append("With `editable: false` it gets the whole folder.")
    advice.append(f"The whole log is {log}")
    cause = f"{job.name} did not build:\n  {excerpt}"
    if any(finding.code in _MACHINE_FAULTS for finding in findings):
        return EnvbuildError(cause, " ".join(advice), job.where)
    return BrokenSource(cause, " ".join(advice), job)


# Repacking


def _repack(
    raw_wheel: Path, staged: Staged, compilers: Compilers, checkout: EditableCheckout | None
) -> Path:
    """Write the final wheel from the backend's. `checkout` is given for an editable package."""
    job = staged.job
    members = repack.read_wheel(raw_wheel)
    _require_compiled_module(staged, members)
    name, _, version_and_tags = raw_wheel.name.partition("-")
    if name.lower() == "unknown":
        members = repack.with_name(members, job.name)
        name = job.name.replace("-", "_")
    if checkout:
        members = make_editable(members, job.name, checkout)
    members = with_notes(repack.with_run_paths(members), _collect_notes(staged))

    private_paths = [compilers.sandbox.seen(staged.folder)]
    if compilers.toolchain:
        private_paths.append(compilers.sandbox.seen(compilers.toolchain))
    wheel = staged.folder / f"{name}-{version_and_tags}"
    repack.write_wheel(members, wheel, private_paths)
    return wheel


def _require_compiled_module(staged: Staged, members: repack.Members) -> None:
    """Refuse the wheel of a package that was to compile something, and built nothing."""
    job = staged.job
    installed = [name for name in members if ".dist-info/" not in name]
    if not staged.project.declares_extension or any(".so" in name for name in installed):
        return
    # Plain Python may be what a setup.py builds without CUDA. numpy.distutils has no such habit.
    if installed and b"add_extension" not in setup_text(staged.top):
        return
    cause = f"{job.name} has sources to compile, but its build made no compiled module"
    fix = "Check that its setup.py gives the extensions to `setup` as `ext_modules`."
    raise BrokenSource(cause, fix, job)


def _collect_notes(staged: Staged) -> Notes:
    """Collect the findings, and the paths that `inside/build_wheel.py` saw the build ask for."""
    job = staged.job
    record = staged.folder / "asked.json"
    asked = json.loads(record.read_bytes()) if record.exists() else {}
    # Reading a file matters only if the build got a stub in its place.
    stubs = job.listing.stubs if job.editable and job.origin.is_dir() else ()
    asked["read"] = [name for name in asked.get("read", ()) if name in stubs]
    native = (staged.folder / "tools/native").exists()  # left by templates/compiler.sh.j2
    return Notes(findings=staged.findings, native=native, **asked)


def should_hold_device_code(wheel: Path, project: PackageMetadata) -> bool:
    """Return whether the wheel ought to have CUDA kernels.

    A pure package that ships its .cu files has none, since it compiles them at run time.
    """
    with zipfile.ZipFile(wheel) as archive:
        suffixes = {Path(name).suffix for name in archive.namelist()}
    return project.has_cuda and (".so" in suffixes or ".cu" not in suffixes)
