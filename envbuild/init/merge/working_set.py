"""The packages that the claims of one level of trust ask for, while they are being merged."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from envbuild.core.document import Text
from envbuild.core.errors import Location
from envbuild.core.platform import Platform
from envbuild.core.secrets import is_secret, public_index
from envbuild.init.claims import (
    BuiltLocally,
    Claim,
    ImageVariable,
    LockedVersion,
    Mentioned,
    NamedElsewhere,
    OnceInstalled,
    PipIndex,
    StatedVersion,
    VersionConstraint,
    Wanted,
    WantedFromApt,
    WantedFromConda,
)
from envbuild.init.merge.addresses import choose_source
from envbuild.init.merge.build_options import with_build_settings
from envbuild.init.naming import cuda_in, project_name
from envbuild.init.observations import Observation, changed, left_out, not_placed
from envbuild.init.policy import (
    is_only_for_building,
    is_public_host,
    is_supplied,
    is_system_tool,
    policy,
)
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import CPU
from envbuild.knowledge.compat.versions import admits, overlap
from envbuild.knowledge.names.native import conda_headers_for_debian, runtime_debian_package
from envbuild.knowledge.names.python import pip_name
from envbuild.solve.plan.choice import USUAL_PYTHON
from envbuild.solve.plan.requirements import applies, joined
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency

# Leaving these out is not worth a note.
_IN_EVERY_ENVIRONMENT = ("pip", "wheel")


@dataclass
class WorkingSet:
    """The first claim on a subject stands. Later ones narrow it, or are reported.

    Only `init.merge` sees this. `Needs` explains the fields that it also has.
    """

    platform: Platform
    dependencies: dict[str, Dependency] = field(default_factory=dict)
    cuda: Text | None = None
    conda: dict[str, CondaSpec] = field(default_factory=dict)
    apt: dict[str, Location] = field(default_factory=dict)
    variables: dict[str, Text] = field(default_factory=dict)
    indexes: dict[tuple[str, str], Location] = field(default_factory=dict)
    hashes: dict[str, set[str]] = field(default_factory=dict)
    files_with_hashes: set[str] = field(default_factory=set)
    observations: list[Observation] = field(default_factory=list)
    # These wait until the imports and the repository's own projects are known.
    once_installed: dict[str, Dependency] = field(default_factory=dict)
    built_locally: dict[str, Dependency] = field(default_factory=dict)
    named_elsewhere: dict[str, Dependency] = field(default_factory=dict)
    locked: list[LockedVersion] = field(default_factory=list)
    constraints: list[Dependency] = field(default_factory=list)
    # conda's names for the libraries whose headers the instructions install with apt.
    headers: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, claims: Iterable[Claim], platform: Platform) -> Self:
        """Merge what the claims say of packages and versions."""
        merged = cls(platform)
        for claim in claims:
            merged.add_claim(claim)
        return merged

    def report(self, *observations: Observation) -> None:
        """Add to what the user is told."""
        self.observations += observations

    def add_claim(self, claim: Claim) -> None:
        """Merge one claim. Those about the code are left to the later steps of the merge."""
        match claim.value:
            case StatedVersion() as stated:
                self._add_version(claim.subject, stated, claim.location)
            case Wanted() as wanted if self._marker_holds(wanted.dependency):
                self._add_wanted(wanted, claim.location)
            case VersionConstraint(dependency) if self._marker_holds(dependency):
                self.constraints.append(replace(dependency, marker=""))
                self.once_installed.setdefault(dependency.name, self.constraints[-1])
            case Mentioned(dependency) if dependency.name not in self.dependencies:
                self.add(dependency)
            case Mentioned(dependency) | OnceInstalled(dependency):
                self.once_installed.setdefault(dependency.name, dependency)
            case LockedVersion() as locked:
                self.locked.append(locked)
                self.once_installed.setdefault(locked.dependency.name, locked.dependency)
            case NamedElsewhere(dependency):
                self.named_elsewhere.setdefault(pip_name(dependency.name), dependency)
            case BuiltLocally(specifier):
                built = Dependency(claim.subject, claim.location, specifier)
                self.built_locally.setdefault(claim.subject, built)
            case ImageVariable(value):
                self._add_variable(claim.subject, Text.at(value, claim.location))
            case WantedFromConda(spec):
                self.conda.setdefault(spec.name, spec)
            case WantedFromApt(packages):
                self._add_debian_packages(packages, claim.location)
            case PipIndex(kind) if not is_public_host(claim.subject):
                # It may hold the authors' own packages. Its credentials stay out of the recipe.
                self.indexes.setdefault((kind, public_index(claim.subject)), claim.location)
            case Observation() as observation:
                self.report(observation)

    def fill_in_versions(self, less_trusted: "WorkingSet") -> None:
        """Take another set's Python, torch and CUDA, where this one says nothing of them."""
        if self.cuda is None and less_trusted.cuda != CPU:
            self.cuda = less_trusted.cuda
        for name in ("python", "torch"):
            if name in less_trusted.dependencies and not self._specifier(name):
                self.dependencies[name] = less_trusted.dependencies[name]

    def add(self, dependency: Dependency) -> str | None:
        """Add a package. Return the name that it now has, or None if the recipe needs no entry."""
        written, where = dependency.name, dependency.where
        name = pip_name(written)
        if is_supplied(name):
            if name not in _IN_EVERY_ENVIRONMENT:
                cause = f"{written}: it comes with Python, torch or the toolchain"
                self.report(left_out(cause, where))
            return None
        specifier = dependency.specifier.replace("===", "==")
        if written in policy().misnamed:
            specifier = ""
            self.report(changed(f"took {name} for {written}", where))

        source = choose_source(replace(dependency, name=name, specifier=specifier))
        if source.python:
            self._add_python(f"=={source.python}", where)
        self.report(*source.observations)

        dependency = source.dependency
        known = known_package(dependency.name)
        version, _, local_version = dependency.specifier.partition("+")
        if dependency.name == "torch" or (known and known.kind == "torch"):
            version = re.sub(r"\.post\d+$", "", version)  # only conda's builds have this suffix
        if local_version and not known:
            cause = f"took the index's {dependency.name}{version} for the build +{local_version}"
            self.report(changed(cause, where))
        agrees = self._join(replace(dependency, specifier=version))
        if agrees and known:
            self._add_cuda(cuda_in(local_version), where)
        return dependency.name

    def _specifier(self, name: str) -> str:
        return self.dependencies[name].specifier if name in self.dependencies else ""

    def _marker_holds(self, dependency: Dependency) -> bool:
        """Judge a marker for the Python that has been pinned so far, or else for the usual one."""
        pinned = re.search(r"==(3\.\d+)", self._specifier("python"))
        return applies(dependency, pinned[1] if pinned else USUAL_PYTHON, self.platform)

    def _join(self, dependency: Dependency) -> bool:
        """Join a package to the earlier entry of its name. Return False if the two contradict."""
        name = dependency.name
        earlier = self.dependencies.get(name)
        if earlier is None or (dependency.origin and not earlier.origin):
            self.dependencies[name] = dependency
            return True
        if earlier.origin or not (dependency.specifier or dependency.extras):
            return True
        if not overlap(earlier.specifier, dependency.specifier):
            winner = f"{earlier.requirement} of {earlier.where}"
            self.report(
                changed(f"{dependency.requirement} gives way to {winner}", dependency.where)
            )
            return False

        both = joined(earlier, dependency)
        specifier = _without_needless_bounds(both.specifier)
        later_line_decides = specifier == dependency.specifier and specifier != earlier.specifier
        where = dependency.where if later_line_decides else both.where
        self.dependencies[name] = replace(both, specifier=specifier, where=where)
        return True

    def _add_wanted(self, wanted: Wanted, where: Location) -> None:
        """Add a package that the authors install, with its hashes and its build settings."""
        dependency = replace(wanted.dependency, marker="")
        origin = dependency.origin
        if origin and origin.kind == "path":
            # It is named after its folder, and two folders may have the same name.
            namesake = self.dependencies.get(dependency.name)
            if namesake and namesake.origin and namesake.origin.address != origin.address:
                dependency = replace(dependency, name=project_name(origin.address))

        if wanted.digests:
            pin = f"{pip_name(dependency.name)}{dependency.specifier}"
            self.hashes.setdefault(pin, set()).update(wanted.digests)
            self.files_with_hashes.add(where.file)
        name = self.add(dependency)
        if name and wanted.build:
            self.dependencies[name], observations = with_build_settings(
                self.dependencies[name], wanted.build, where
            )
            self.report(*observations)

    def _add_version(self, subject: str, stated: StatedVersion, where: Location) -> None:
        if subject == "python":
            self._add_python(stated.version, where)
        elif subject == "cuda":
            self._add_cuda(stated.version, where)
        # Sentences mention many versions of torch, so one that contradicts is not reported.
        elif "torch" not in self.dependencies or overlap(self._specifier("torch"), stated.version):
            self.add(Dependency("torch", where, stated.version))
            self._add_cuda(stated.cuda, where)

    def _add_python(self, specifier: str, where: Location) -> None:
        """Add only the minor version: 3.8.5 is whatever its author happened to have."""
        specifier = re.sub(r"(?:==|~=)(3\.\d+)\.[\d*]+|==(3\.\d+)$", r"==\1\2.*", specifier)
        specifier = re.sub(r"(>=3\.\d+)\.\d+", r"\1", specifier)
        self.add(Dependency("python", where, specifier))

    def _add_cuda(self, cuda: str | None, where: Location) -> None:
        """Keep the first CUDA. It also replaces "cpu", which READMEs often list before others."""
        if cuda and (self.cuda is None or (self.cuda == CPU and cuda != CPU)):
            self.cuda = Text.at(cuda, where)

    def _add_variable(self, name: str, value: Text) -> None:
        """Keep a Dockerfile's variable that is known to matter. Another may hold a secret."""
        if name in policy().run_variables and not is_secret(name, value):
            self.variables.setdefault(name, value)
        elif not is_only_for_building(name):
            cause = f"the variable {name}: if the code needs it, set it under `env`"
            self.report(left_out(cause, value.where))

    def _add_debian_packages(self, packages: Sequence[str], where: Location) -> None:
        """Keep the libraries that programs need as they run, and report the other packages."""
        tools, unknown = [], []
        for package in packages:
            runtime, headers = runtime_debian_package(package), conda_headers_for_debian(package)
            if runtime:
                self.apt[runtime] = where
            elif headers:
                self.headers.add(headers)
            elif is_system_tool(package):
                tools.append(package)
            elif package:
                unknown.append(package)
        if tools:
            cause = f"the system packages {', '.join(tools)}: no program needs them to run"
            self.report(left_out(cause, where))
        if unknown:
            cause = f"the system packages {', '.join(unknown)} were left out"
            fix = "Compilers come with envbuild. Add under `apt` what is needed at run time."
            self.report(not_placed(cause, where, fix))


def _without_needless_bounds(specifier: str) -> str:
    """Reduce a specifier to its pin, if the pin meets the other clauses: ==1.2,>=1 is ==1.2."""
    clauses = specifier.split(",")
    pins = [clause for clause in clauses if clause.startswith("==")]
    if not pins:
        return specifier
    exact_pins = [pin for pin in pins if "*" not in pin]
    pin = (exact_pins or pins)[0]
    version = pin.removeprefix("==").removesuffix(".*")
    return pin if all(admits(clause, version) for clause in clauses) else specifier
