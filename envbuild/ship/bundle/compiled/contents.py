"""Choose what goes into the tarball of compiled wheels."""

import json
import re
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.build.install.environment import Environment
from envbuild.build.wheels.editable import built_modules
from envbuild.core.events import warn
from envbuild.core.files import key_of
from envbuild.core.templates import render
from envbuild.knowledge.compat.builds import SOURCES
from envbuild.knowledge.compat.versions import leading
from envbuild.lock.io import dump_lock
from envbuild.lock.model import File
from envbuild.ship.bundle.compiled.guard import TorchGuard
from envbuild.ship.bundle.compiled.inside.torch_build import describe as describe_build
from envbuild.ship.bundle.compiled.tying import tie_wheel
from envbuild.ship.bundle.contents import manifest_of
from envbuild.ship.bundle.forms import folder_name
from envbuild.ship.bundle.manifest import RequiredTorch
from envbuild.ship.bundle.members import (
    BundleContents,
    Member,
    describe,
    locked_member,
    text_member,
)
from envbuild.ship.bundle.requirements import required_by
from envbuild.ship.image.sbom import sbom
from envbuild.verify.smoke.probe.envbuild_probe.spec import LIBRARIES, SPEC_FILE

# One of c10's own symbols with a std::string of the C++11 ABI in it.
_NEW_ABI = re.compile(rb"\0_ZN3c10\w*NSt7__cxx11")
_C10 = "torch/lib/libc10.so"


def compiled_contents(environment: Environment, scratch: Path) -> BundleContents:
    """Gather the compiled wheels, the wheels that they require except torch, and the smoke test.

    The rewritten wheels are put in `scratch`, which must last until the tar is written.
    """
    needs = _torch_build(environment)
    guard = TorchGuard(needs, key_of([wheel.sha256 for wheel in environment.built])[:8])
    tied = []  # the compiled wheels, rewritten to require the guard
    for wheel in environment.built:
        tied.append(tie_wheel(wheel, environment.path(wheel), guard, scratch))
    required = required_by(environment, environment.built, without={"torch"})
    reduced = _reduce_to_wheels(environment, tied, required.wheels, scratch)

    wheels = [*required.wheels, *tied]
    names = {canonicalize_name(wheel.name) for wheel in wheels}
    probe = _probe_files(environment, guard, [wheel.name for wheel in tied])
    left_out = _ready_made_packages(environment, names)
    if left_out:
        warn(
            f"the tarball lacks {', '.join(left_out)}, which the lock takes ready-made. "
            "Install such a package as you did torch, or compile it with --source NAME=PATH"
        )
    if required.from_conda:
        lacking = ", ".join(required.from_conda)
        warn(f"the wheels need {lacking}, which come from conda here: the target must have them")

    manifest = manifest_of(replace(reduced, probe=probe), "wheelhouse")
    manifest = manifest.model_copy(update={"torch": needs})
    readme = render(
        "bundle/README.compiled.txt",
        manifest=manifest,
        platform=environment.lock.platform,
        needs=describe_build(needs.model_dump()),
        source=SOURCES[environment.lock.torch.source],
        compiled=tied,
        from_conda=required.from_conda,
        not_held=left_out,
        editable=[wheel.name for wheel in tied if built_modules(reduced.path(wheel))],
        variables=sorted(environment.variables),
    )
    members: list[Member] = [
        guard.sdist(),
        text_member("README.txt", readme),
        text_member("requirements.txt", _requirements_text(guard, tied)),
        text_member("lock.json", dump_lock(environment.locked)),
        text_member("sbom.cdx.json", sbom(reduced)),
    ]
    members += [locked_member("wheels", wheel, reduced.path(wheel)) for wheel in wheels]
    members += [text_member(name, content) for name, content in probe.items()]
    return describe(folder_name(environment.name, "compiled"), manifest, members)


def _torch_build(environment: Environment) -> RequiredTorch:
    """Describe the torch that the environment's wheels were compiled against."""
    lock = environment.lock
    return RequiredTorch(
        python=leading(lock.python, 2),
        torch=leading(lock.torch.version, 3),
        cuda=lock.torch.cuda,
        cxx11_abi=_has_new_abi(environment),
    )


def _has_new_abi(environment: Environment) -> bool | None:
    """Return whether torch has the C++11 ABI, or None if it has no C++ library.

    conda-forge compiles everything with that ABI. For a wheel, the library's symbols tell.
    """
    if environment.lock.torch.source == "conda-forge":
        return True
    torch = next(wheel for wheel in environment.lock.wheels if wheel.name == "torch")
    with zipfile.ZipFile(environment.path(torch)) as archive:
        if _C10 not in archive.namelist():
            return None
        return bool(_NEW_ABI.search(archive.read(_C10)))


def _reduce_to_wheels(
    environment: Environment, tied: Sequence[File], required: Sequence[File], scratch: Path
) -> Environment:
    """Return the environment cut down to the tarball's wheels, for its manifest and its SBOM."""
    wheels = tuple(wheel for wheel in environment.lock.wheels if wheel in required)
    lock = environment.lock.model_copy(
        update={"wheels": wheels, "conda": (), "base": (), "apt": (), "assets": ()}
    )
    paths = dict(environment.paths)
    for wheel in tied:
        paths[wheel.sha256] = scratch / wheel.file
    return replace(environment, lock=lock, built=tuple(tied), paths=paths, compilers=(), slim=None)


def _ready_made_packages(environment: Environment, included: Collection[str]) -> list[str]:
    """Return the recipe's packages that the tarball lacks, such as conda-forge's PyTorch3D."""
    built = {source.name for source in environment.lock.sources}
    return sorted(environment.lock.imports.keys() - {*included, *built, "torch", "numpy"})


def _probe_files(
    environment: Environment, guard: TorchGuard, installed: Sequence[str]
) -> dict[str, bytes]:
    """Return the smoke test, expecting only what the tarball installs.

    The recipe's own commands are left out, because they may use any package of the recipe.
    """
    spec = json.loads(environment.probe[SPEC_FILE])
    imports = {name: modules for name, modules in spec["imports"].items() if name in installed}
    spec |= {"imports": imports, "commands": [], "slim_for": []}
    return {
        **environment.probe,
        SPEC_FILE: json.dumps(spec, indent=2, sort_keys=True).encode() + b"\n",
        f"{LIBRARIES}/torch.py": guard.smoke_check().encode(),
    }


def _requirements_text(guard: TorchGuard, tied: Sequence[File]) -> str:
    """Pin only the compiled wheels, so that pip keeps the target's own copies of the others."""
    lines = ["# python -m pip install -r requirements.txt", "--no-index", "--find-links wheels"]
    lines.append(guard.requirement)
    lines += [f"{wheel.name}=={wheel.version}" for wheel in tied]
    return "\n".join(lines) + "\n"
