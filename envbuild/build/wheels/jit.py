"""Compile ahead of time what a wheel would compile at import, through `cpp_extension.load`.

The wheel is unpacked, and its modules are edited to call a loader of envbuild's. They are then
imported in the sandbox, where the loader keeps whatever they compile. All that is packed again.
"""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from envbuild.build.toolchain.run_path import installed_name
from envbuild.build.wheels.jit_edits import drop_gpu_demands, redirect_to_loader
from envbuild.build.wheels.repack import WheelMember, is_executable, write_wheel
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.events import warn
from envbuild.core.files import remove_tree
from envbuild.core.text import decode, read
from envbuild.engine.sandbox import Sandbox
from envbuild.source.checkout import Checkout
from envbuild.source.draft import Draft, Edit
from envbuild.source.packaging.run_time_compiling import files_compiling_at_import, uses_loader
from envbuild.source.python.file import PythonFile
from envbuild.verify.doctor.logs import first_error

_INSIDE = Path(__file__).parent / "inside"
_NAMES_LOADER = re.compile(rb"\bload(?:_inline)?\b")
_NOT_IMPORTED = re.compile(r"(?:^|/)(?:tests?|examples?|benchmarks?|setup\.py|__main__\.py)(?:/|$)")


@dataclass(frozen=True)
class _ImportOutcome:
    """What `inside/jit_build.py` reports. The defaults stand for a crash."""

    # The wheel's tag for the environment's Python.
    tag: str = ""
    # False if an import failed because an extension did not compile.
    compiled: bool = False
    problems: list[str] = field(default_factory=list)
    # Whether the package asked for a GPU, and was told that there is one.
    pretended: bool = False
    # The file and line of each test for a GPU that came before a compile.
    gpu_tests: list[tuple[str, int]] = field(default_factory=list)


def compile_ahead(
    wheel: Path, sandbox: Sandbox, work: Path, env: Mapping[str, str], log: Path
) -> Path:
    """Return a wheel that needs no compiler: `wheel` itself, if it compiles nothing at import."""
    folder = work / "ahead"
    site = folder / "site"
    with zipfile.ZipFile(wheel) as archive:
        if not _may_compile(archive):
            return wheel
        remove_tree(folder)
        executable_by_name = _unpack(archive, site)
    files = _importable_files(site)
    compiling_files = [name for name, file in files.items() if uses_loader(file)]
    if not compiling_files:
        return wheel
    package = wheel.name.partition("-")[0]
    modules = [_module_name(name) for name in files_compiling_at_import(files)]
    if not modules:
        first = compiling_files[0]
        warn(f"{package} compiles code when {first} is used, which needs a compiler then")
        return wheel

    loader = "_prebuilt_" + re.sub(r"\W", "_", package.lower())
    for name in compiling_files:
        _edit(site / name, redirect_to_loader(files[name], loader))
    (site / loader).mkdir(exist_ok=True)
    shutil.copyfile(_INSIDE / "jit_loader.py", site / loader / "__init__.py")
    shutil.copyfile(_INSIDE / "jit_build.py", folder / "jit_build.py")

    def import_modules(device: Literal["gpu", "cpu"]) -> _ImportOutcome:
        result = folder / f"{device}.json"
        inside = sandbox.seen(folder)
        command = [f"{sandbox.prefix}/bin/python", f"{inside}/jit_build.py"]
        command += [loader, f"{inside}/{result.name}", device, *modules]
        sandbox.run(command, cwd=site, log=log, env=env)
        if not result.exists():
            return _ImportOutcome()
        return _ImportOutcome(**json.loads(result.read_text()))

    log_start = log.stat().st_size if log.exists() else 0
    outcome = import_modules("gpu")
    if not outcome.compiled:
        error = first_error(decode(log.read_bytes()[log_start:]))
        cause = f"{package} compiles an extension at import, and that failed:\n{error}"
        fix = "If its code is for an older torch, give the package `port: true`."
        raise EnvbuildError(cause, fix, Location(str(log)))
    for problem in outcome.problems:
        warn(f"{package}: {problem}, so it may still need a compiler; see {log}")
    for name in {name for name, _ in outcome.gpu_tests} & files.keys():
        lines = {line for file, line in outcome.gpu_tests if file == name}
        _edit(site / name, drop_gpu_demands(PythonFile(read(site / name).text), lines))
    if outcome.pretended:
        import_modules("cpu")  # a package may load another extension where there is no GPU

    libraries = [path.relative_to(site).as_posix() for path in site.glob(f"{loader}/*/*.so")]
    if not libraries:
        return wheel
    added = [f"{loader}/__init__.py", *libraries, *_keep_made_folders(site, executable_by_name)]
    return _pack(wheel, site, executable_by_name | dict.fromkeys(added, False), outcome.tag)


def _may_compile(archive: zipfile.ZipFile) -> bool:
    """Rule out most wheels by a quick search, without unpacking or parsing them."""
    for name in archive.namelist():
        if name.endswith(".py"):
            content = archive.read(name)
            if b"cpp_extension" in content and _NAMES_LOADER.search(content):
                return True
    return False


def _unpack(archive: zipfile.ZipFile, site: Path) -> dict[str, bool]:
    """Lay the wheel out as it will be installed. Return whether each file is executable."""
    executable_by_name = {}
    for member in archive.infolist():
        if not member.is_dir():
            member.filename = installed_name(member.filename)
            name = Path(archive.extract(member, site)).relative_to(site).as_posix()
            executable_by_name[name] = is_executable(member)
    return executable_by_name


def _importable_files(site: Path) -> dict[str, PythonFile]:
    """Parse the package's modules, less its tests and scripts."""
    files = {}
    for name in sorted(Checkout(site).all_names()):
        is_module = name.endswith(".py") and _module_name(name).replace(".", "_").isidentifier()
        if is_module and not _NOT_IMPORTED.search(name):
            with suppress(SyntaxError, InputError):
                files[name] = PythonFile(read(site / name).text)
    return files


def _module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _edit(path: Path, edits: Iterable[Edit]) -> None:
    file = read(path)
    draft = Draft(file.text, file.newline)
    draft.edit(edits)
    file.write(draft.text)


def _keep_made_folders(site: Path, members: Iterable[str]) -> list[str]:
    """Put a file into each folder that the package made at import, and return the files' names.

    A wheel holds no empty folder, and making one at import would fail on a read-only root.
    """
    unpacked_folders: set[Path] = set()
    for name in members:
        unpacked_folders.update((site / name).parents)
    markers = []
    for parent, subfolders, _ in os.walk(site):
        folder = Path(parent)
        if subfolders or folder in unpacked_folders:
            continue
        top_package = site / folder.relative_to(site).parts[0]
        if top_package in unpacked_folders:
            (folder / "prebuilt").write_bytes(b"")
            markers.append((folder / "prebuilt").relative_to(site).as_posix())
    return markers


def _pack(wheel: Path, site: Path, executable_by_name: Mapping[str, bool], tag: str) -> Path:
    """Write the new wheel. It holds compiled code, so its tag names one Python and platform."""
    wheel_file = next(site.glob("*.dist-info")) / "WHEEL"
    lines = wheel_file.read_text("utf-8").strip().splitlines()
    lines = [line for line in lines if not line.startswith(("Tag:", "Root-Is-Purelib:"))]
    wheel_file.write_text("\n".join([*lines, "Root-Is-Purelib: false", f"Tag: {tag}\n"]), "utf-8")
    members = {
        name: WheelMember((site / name).read_bytes(), executable)
        for name, executable in executable_by_name.items()
    }
    name_and_version = wheel.stem.rsplit("-", 3)[0]
    target = site.parent / f"{name_and_version}-{tag}.whl"
    write_wheel(members, target, private_paths=())
    return target
