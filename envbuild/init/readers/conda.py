"""Read the packages that conda is told to install, in a file or on a command line."""

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

from envbuild.core.document import Text
from envbuild.core.errors import InputError
from envbuild.init.claims import (
    Claim,
    LockedVersion,
    OnceInstalled,
    StatedVersion,
    Wanted,
    WantedFromConda,
    about_package,
    reported,
)
from envbuild.init.observations import not_placed
from envbuild.init.policy import is_supplied
from envbuild.init.readers.versions import CUDA_PACKAGES, cuda_claims, cuda_package_claim
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import CPU
from envbuild.knowledge.names.python import conda_forge_name, is_on_index, pip_name
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency, conda_spec
from envbuild.source.locks.model import CondaPin

# Nobody lists these by hand, or writes more build strings than this.
_ONLY_IN_EXPORTS = ("ca-certificates", "_libgcc_mutex")
_MOST_WRITTEN_BUILDS = 5
# The build string that an export gives a package which pip installed.
_FROM_PIP = "pypi_0"


def conda_claims(lines: Iterable[Text]) -> Iterator[Claim]:
    """Yield the claims of a list of conda packages.

    The output of `conda env export` lists every library on its author's machine, so its packages
    are claimed only as once installed.
    """
    specs = []
    for line in lines:
        if not line or line.startswith("#"):
            continue
        without_channel = Text.at(line.rpartition("::")[2].strip(), line.where)
        try:
            specs.append(conda_spec(without_channel))
        except InputError as error:
            yield reported(not_placed(error.cause, line.where))
    has_many_builds = len([spec for spec in specs if spec.build]) > _MOST_WRITTEN_BUILDS
    is_export = has_many_builds or any(spec.name in _ONLY_IN_EXPORTS for spec in specs)
    for spec in specs:
        yield from _package_claims(spec, is_export=is_export)


def pinned_conda_claims(pins: Iterable[CondaPin], requested: Set[str]) -> Iterator[Claim]:
    """Yield the claims of a lock's conda packages. Most only say which version their author had."""
    # torch's build string is the surest word on CUDA.
    for pin in sorted(pins, key=lambda pin: pip_name(pin.name) != "torch"):
        if not re.fullmatch(r"\d[\w.+!]*", pin.version):
            continue
        spec = CondaSpec(pin.name, pin.where, f"{pin.version}.*", pin.build)
        dependency = Dependency(pip_name(pin.name), pin.where, _pip_specifier(spec))
        yield Claim(dependency.name, LockedVersion(dependency, replace(spec, build="")), pin.where)
        yield from _package_claims(spec, is_export=pin.name not in requested)


def _pip_specifier(spec: CondaSpec) -> str:
    """Translate conda's version into pip's, or return "" if pip has no way to say it."""
    version = re.sub(r"^(\d+\.\d+\.\d+)\.\*$", r"\1", spec.version)
    try:
        return values.specifier(Text.at(version, spec.where))
    except InputError:
        return ""


def _package_claims(spec: CondaSpec, *, is_export: bool) -> Iterator[Claim]:
    """Claim one conda package, as a package of pip's index wherever it is known there."""
    name, where = pip_name(spec.name), spec.where
    dependency = Dependency(name, where, _pip_specifier(spec))
    if name in CUDA_PACKAGES:
        yield cuda_package_claim(name, spec.version, where)
    elif name == "cpuonly":
        yield Claim("cuda", StatedVersion(CPU), where)
    elif name == "python":
        yield Claim("python", StatedVersion(dependency.specifier), where)
    elif name == "torch":
        # The merge needs the name as written: the version of pytorch-nightly says nothing.
        yield about_package(Wanted(replace(dependency, name=spec.name)))
        yield from cuda_claims(f"{spec.build} {spec.name}", where)
    elif is_export and spec.build != _FROM_PIP and not known_package(name):
        yield about_package(OnceInstalled(dependency))
    elif is_on_index(name) or spec.build == _FROM_PIP:
        yield about_package(Wanted(dependency))
    elif not is_supplied(name) and not is_supplied(spec.name):
        renamed = replace(spec, name=conda_forge_name(spec.name), build="")
        yield Claim(renamed.name, WantedFromConda(renamed), where)
