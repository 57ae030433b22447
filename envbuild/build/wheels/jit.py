"""Compile ahead of time what a wheel would compile at import, through `cpp_extension.load`."""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from envbuild.build.wheels.jit_source import (
    can_compile,
    compiling_at_import,
    redirected,
    without_gpu_demands,
)
from envbuild.build.wheels.repack import WheelMember, write_wheel
from envbuild.core.errors import EnvbuildError, Location
from envbuild.core.events import warn
from envbuild.core.files import remove_tree
from envbuild.core.text import decode, read, walk
from envbuild.engine.sandbox import Sandbox
from envbuild.source.draft import Draft, Edit
from envbuild.source.python.text import Script
from envbuild.verify.doctor.logs import first_error

_INSIDE = Path(__file__).parent / "inside"
_MAY_COMPILE = re.compile(rb"\bload(?:_inline)?\b")
_NOT_IMPORTED = re.compile(r"(?:^|/)(?:tests?|examples?|benchmarks?|setup\.py|__main__\.py)(?:/|$)")
_LIBRARY_DATA = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")


def compile_ahead(
    wheel: Path, sandbox: Sandbox, work: Path, env: Mapping[str, str], log: Path
) -> Path:
    """Give `wheel` itself if it compiles nothing at import, else a wheel that needs no compiler."""
    with zipfile.ZipFile(wheel) as archive:
        sources = (archive.read(name) for name in archive.namelist() if name.endswith(".py"))
        if not any(b"cpp_extension" in text and _MAY_COMPILE.search(text) for text in sources):
            return wheel
        folder = work / "ahead"
        remove_tree(folder)
        site = folder / "site"
        members = _unpack(archive, site)
    scripts = _scripts(site)
    compilers = [name for name, script in scripts.items() if can_compile(script)]
    if not compilers:
        return wheel
    package = wheel.name.partition("-")[0]
    loader = "_prebuilt_" + re.sub(r"\W", "_", package.lower())
    for name in compilers:
        _edit(site / name, redirected(scripts[name], loader))
    (site / loader).mkdir(exist_ok=True)
    shutil.copyfile(_INSIDE / "jit_loader.py", site / loader / "__init__.py")
    shutil.copyfile(_INSIDE / "jit_build.py", folder / "jit_build.py")
    modules = [_module(name) for name in compiling_at_import(scripts)]
    if not modules:
        warn(f"{package} compiles code when {compilers[0]} is used, which needs a compiler then")
        return wheel

    def run(device: str) -> dict[str, Any]:
        result, seen = folder / f"{device}.json", sandbox.seen(folder)
        script = [f"{sandbox.prefix}/bin/python", f"{seen}/jit_build.py"]
        start = log.stat().st_size if log.exists() else 0
        argv = [*script, loader, f"{seen}/{result.name}", device, *modules]
        sandbox.run(argv, cwd=site, log=log, env=env)
        outcome: dict[str, Any] = json.loads(result.read_text()) if result.exists() else {}
        if device == "gpu" and not outcome.get("compiled"):
            error = first_error(decode(log.read_bytes()[start:]))
            cause = f"{package} compiles an extension at import, and that failed:\n{error}"
            fix = "If its code is for an older torch, give the package `port: true`."
            raise EnvbuildError(cause, fix, Location(str(log)))
        return outcome

    outcome = run("gpu")
    for problem in outcome["problems"]:
        warn(f"{package}: {problem}, so it may still need a compiler; see {log}")
    for name in {name for name, _ in outcome["questions"]} & scripts.keys():
        lines = {line for file, line in outcome["questions"] if file == name}
        _edit(site / name, without_gpu_demands(Script(read(site / name).text), lines))
    if outcome["pretended"]:
        run("cpu")  # a package may load another extension where there is no GPU
    libraries = [path.relative_to(site).as_posix() for path in site.glob(f"{loader}/*/*.so")]
    if not libraries:
        return wheel
    added = [f"{loader}/__init__.py", *libraries, *_keep_made_folders(site, members)]
    return _pack(wheel, site, members | dict.fromkeys(added, 0o644), outcome["tag"])


def _unpack(archive: zipfile.ZipFile, site: Path) -> dict[str, int]:
    """Lay the wheel out as it will be installed. Gives each file's name and mode."""
    modes = {}
    for member in archive.infolist():
        if not member.is_dir():
            member.filename = _LIBRARY_DATA.sub("", member.filename)
            name = Path(archive.extract(member, site)).relative_to(site).as_posix()
            modes[name] = 0o755 if member.external_attr >> 16 & 0o100 else 0o644
    return modes


def _scripts(site: Path) -> dict[str, Script]:
    scripts = {}
    for path in walk(site, {".py"}):
        name = path.relative_to(site).as_posix()
        if not _NOT_IMPORTED.search(name) and _module(name).replace(".", "_").isidentifier():
            with suppress(SyntaxError):
                scripts[name] = Script(read(path).text)
    return scripts


def _module(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _edit(path: Path, edits: Iterable[Edit]) -> None:
    file = read(path)
    draft = Draft(file.text, file.newline)
    draft.edit(edits)
    file.write(draft.text)


def _keep_made_folders(site: Path, members: Iterable[str]) -> list[str]:
    """A package may make its own build folder at import, which fails on a read-only root."""
    known = {parent for name in members for parent in (site / name).parents}
    marks = []
    for parent, folders, _ in os.walk(site):
        path = Path(parent)
        if not folders and path not in known and site / path.relative_to(site).parts[0] in known:
            (path / "prebuilt").write_bytes(b"")
            marks.append((path / "prebuilt").relative_to(site).as_posix())
    return marks


def _pack(wheel: Path, site: Path, members: Mapping[str, int], tag: str) -> Path:
    """The wheel now holds compiled code, so it is for one Python and platform."""
    about = next(site.glob("*.dist-info")) / "WHEEL"
    lines = about.read_text("utf-8").strip().splitlines()
    lines = [line for line in lines if not line.startswith(("Tag:", "Root-Is-Purelib:"))]
    about.write_text("\n".join([*lines, "Root-Is-Purelib: false", f"Tag: {tag}\n"]), "utf-8")
    files = {
        n: WheelMember((site / n).read_bytes(), bool(mode & 0o100)) for n, mode in members.items()
    }
    target = site.parent / f"{wheel.stem.rsplit('-', 3)[0]}-{tag}.whl"
    write_wheel(files, target, private_paths=())
    return target
