"""Source in, wheel out."""

import json
import shutil
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from envbuild.build.install.wheels import install_wheels, site_packages
from envbuild.build.toolchain.run_path import nvidia_folders
from envbuild.build.toolchain.variables import Compilers, build_variables, files_from_outside
from envbuild.build.wheels.editable import EditableCheckout, in_place
from envbuild.build.wheels.notes import Notes, with_notes
from envbuild.build.wheels.progress import reporting_progress
from envbuild.build.wheels.repack import Members, read_wheel, renamed, with_run_paths, write_wheel
from envbuild.build.wheels.secrets import masking_log, refuse_secrets
from envbuild.build.wheels.settings import backend_settings, for_source, own_variables
from envbuild.build.wheels.version_control import git_variables, install_git
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import note, some_of, warn
from envbuild.core.files import key_of, sha256_of
from envbuild.core.report import Finding
from envbuild.core.resources import code_digest, shipped
from envbuild.core.text import decode
from envbuild.lock.model import Lock
from envbuild.source.packaging.job import BrokenSource, Job
from envbuild.source.packaging.metadata import PackageMetadata, read_project, setup_text

KIND = "wheels"
_SHOWN = 5
_DRIVER = Path(__file__).parent / "inside/build_wheel.py"
# The doctor's codes for faults that say nothing about the package.
_OF_THE_MACHINE = ("compile-out-of-memory", "disk-full")


@dataclass(frozen=True)
class Staged:
    """A patched and ported copy of a source. The user's own files never change."""

    job: Job
    # Holds the copy, as `source`, and all else of its build.
    folder: Path
    top: Path
    project: PackageMetadata
    # What porting changed in the copy, and what it left.
    findings: tuple[Finding, ...] = ()


def wheel_key(
    job: Job, lock: Lock, compilers: str, architectures: tuple[str, ...], first: list[str]
) -> str:
    """Everything that shapes the wheel. `first` are the keys of those that it is built against."""
    source = job.source
    ported: list[str] = []
    if source.port:
        from envbuild.port.api_breaks.locked import wanted_edits

        ported = wanted_edits(lock)
    return key_of(
        code_digest(
            "build/wheels", "build/toolchain", "source", *(["port"] if source.port else [])
        ),
        sha256_of(shipped("templates") / "compiler.sh.j2"),
        [job.name, job.digest, source.subdir, job.env, source.port, job.editable, *ported],
        [source.commit, source.version],
        [patch.text for patch in source.patches],
        [file.sha256 for file in source.build_with],
        [compilers, architectures, source.arguments, source.headers, source.sm, first],
    )


def apply_patches(job: Job, top: Path, scratch: Path) -> None:
    """A patch counts from the source's own top, which is above `subdir`."""
    root = [top, *top.parents][len(Path(job.source.subdir or "").parts)]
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
    before = {path: sha256_of(path) for path in sorted(top.rglob("*")) if path.is_file()}
    left = port_in_place(top, torch, locked_versions(lock))
    changed = [str(path.relative_to(top)) for path in before if sha256_of(path) != before[path]]
    findings = []
    if changed:
        cause = f"{job.name} was ported to torch {torch}, with edits to {some_of(changed, _SHOWN)}"
        fix = f"`envbuild port FOLDER --torch {torch}` shows the edits."
        findings.append(Finding(code="ported", severity="note", cause=cause, fix=fix))
    for finding in left:
        # A release of the catalog is known to build with what is left for a person to port.
        if not (job.source.version and finding.code == "port-by-hand"):
            findings.append(finding)
        if not job.source.version:  # said at once, because it may explain a failure
            warn(f"{job.name}: {finding.file}:{finding.line}: {finding.cause}")
    # The build decides whether a finding is fatal, and these are kept only if it succeeds.
    return tuple(
        finding.model_copy(
            update={
                "package": job.name,
                "kind": "departure",
                "severity": "note" if finding.severity == "note" else "warning",
            }
        )
        for finding in findings
    )


def stage(job: Job, lock: Lock, folder: Path) -> Staged:
    top = job.stage(folder / "source")
    apply_patches(job, top, folder)
    if job.origin.is_dir() and job.listing.ignored:
        ignored = some_of(sorted(job.listing.ignored), _SHOWN)
        note(f"{job.name}: left out, as git ignores them: {ignored}")
    findings = _port(job, top, lock) if job.source.port else ()
    return Staged(job, folder, top, read_project(top, job.name, job.where), findings)


def without_kernels(staged: Staged) -> Staged:
    """One of envbuild's own packages, which is plain Python when it has no csrc."""
    shutil.rmtree(staged.top / "csrc")
    project = replace(staged.project, compiles=False, has_cuda=False, declares_extension=False)
    return replace(staged, project=project)


def _failure(job: Job, log: Path) -> EnvbuildError:
    from envbuild.verify.doctor.logs import explain, first_error

    text = decode(log.read_bytes())
    shown = "\n  ".join(first_error(text).splitlines())
    findings = explain(text)
    known = [f"{finding.cause.rstrip('.')}. {finding.fix}" for finding in findings[:1]]
    if job.editable and "No such file" in shown:
        known.append("An editable build gets only code and the files that setup.py names.")
        known.append("With `editable: false` it gets the whole folder.")
    advice = " ".join([*known, f"The whole log is {log}"])
    cause = f"{job.name} did not build:\n  {shown}"
    if any(finding.code in _OF_THE_MACHINE for finding in findings):
        return EnvbuildError(cause, advice, job.where)
    return BrokenSource(cause, advice, job)


def _require_module(staged: Staged, members: Members) -> None:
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


def _notes(staged: Staged) -> Notes:
    """Collect the findings, and what the build asked for that a user's folder might hold."""
    job, record = staged.job, staged.folder / "asked.json"
    asked = json.loads(record.read_bytes()) if record.exists() else {}
    stubs = job.listing.stubs if job.editable and job.origin.is_dir() else ()
    asked["read"] = [name for name in asked.get("read", ()) if name in stubs]
    return Notes(findings=staged.findings, **asked)


def build_wheel(
    staged: Staged, lock: Lock, compilers: Compilers, needs: list[Path], log: Path
) -> Path:
    """`needs` are wheels for the build alone."""
    from envbuild.build.wheels.jit import compile_ahead

    job, folder, sandbox = staged.job, staged.folder, compilers.sandbox
    here, compilers = sandbox.seen(folder), for_source(compilers, job)
    root = folder / "source" / (job.listing.checkout if job.origin.is_dir() else "")
    checkout = EditableCheckout.of(root, staged.top) if job.editable else None
    install_wheels(needs, folder / "needs", sandbox.prefix, lock.python)
    variables = build_variables(lock, compilers, folder, staged.top)
    variables["PYTHONPATH"] = f"{here}/needs/{site_packages(lock.python)}"
    toolchain = sandbox.seen(compilers.toolchain) if compilers.toolchain else ""
    install_git(folder / "tools/bin")
    variables |= git_variables(job, staged.top)
    variables |= own_variables(job, staged.top, compilers, variables)
    shutil.copyfile(_DRIVER, folder / _DRIVER.name)
    (folder / "raw").mkdir()
    log.write_bytes(b"")
    backend = [staged.project.backend, *staged.project.backend_path]
    settings = json.dumps(backend_settings(job.source.arguments, compilers))
    command = ["python", f"{here}/{_DRIVER.name}", f"{here}/raw", settings, *backend]
    with reporting_progress(job.name, log):
        with masking_log(job, log):
            status = sandbox.run(command, cwd=staged.top, log=log, env=variables)
        raw = next((folder / "raw").glob("*.whl"), None)
        if status or raw is None:
            raise _failure(job, log)
        if not checkout:
            # What it compiles is imported at once, before its run path is filled in.
            site = f"{sandbox.prefix}/{site_packages(lock.python)}"
            if libraries := [f"{site}/{name}" for name in nvidia_folders(lock)]:
                variables.setdefault("LD_LIBRARY_PATH", ":".join(libraries))
            with masking_log(job, log):
                raw = compile_ahead(raw, sandbox, folder, variables, log)
    if outside := files_from_outside(folder):
        cause = f"{job.name} reads {outside[0]}, which is neither its source nor in the lock"
        fix = "Put a link to that file or its folder into the package, and use it from there."
        raise EnvbuildError(cause, fix, job.where)
    members, (name, _, rest) = read_wheel(raw), raw.name.partition("-")
    _require_module(staged, members)
    if name.lower() == "unknown":
        members, name = renamed(members, job.name), job.name.replace("-", "_")
    if checkout:
        members = in_place(members, job.name, checkout)
    members = with_notes(with_run_paths(members), _notes(staged))
    write_wheel(members, wheel := folder / f"{name}-{rest}", [here, *filter(None, [toolchain])])
    refuse_secrets(job, wheel)
    return wheel


def should_hold_device_code(wheel: Path, project: PackageMetadata) -> bool:
    """A pure package that ships its .cu files compiles them itself, at run time."""
    with zipfile.ZipFile(wheel) as archive:
        suffixes = {Path(name).suffix for name in archive.namelist()}
    return project.has_cuda and (".so" in suffixes or ".cu" not in suffixes)
