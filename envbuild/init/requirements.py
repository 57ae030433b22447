"""Read what pip and conda are told to install, in a file or on a command line."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from envbuild.core.document import Text, shown
from envbuild.core.errors import EnvbuildError, InputError, Location
from envbuild.core.secrets import redact
from envbuild.init.clues import Clues, cuda_in
from envbuild.init.extras import requirements_of_extra
from envbuild.init.names import (
    is_on_index,
    is_public_host,
    is_supplied,
    name_at,
    names,
    pip_name,
    project_name,
)
from envbuild.init.repository import Repository
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import CPU
from envbuild.solve.plan.choice import USUAL_PYTHON
from envbuild.solve.plan.contents import applies
from envbuild.solve.recipe import origins, values
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency, conda_spec, requirement
from envbuild.solve.recipe.origins import Origin
from envbuild.solve.recipe.repository import HASH

INDEX_OPTIONS = {
    "-i": "index-url",
    "--index-url": "index-url",
    "--extra-index-url": "extra-index-url",
    "-f": "find-links",
    "--find-links": "find-links",
}
FILE_OPTIONS = ("-r", "--requirement", "-c", "--constraint")
_CUDA_PACKAGES = ("cudatoolkit", "pytorch-cuda", "cuda", "cuda-version", "cuda-toolkit")
_MAX_INCLUDES = 16
# The names of requirements files and extras that are for development.
SIDE_LISTS = r".*(?<![a-z])(dev|develop|docs?|tests?|lint|optional)(?![a-z]).*"
# Stands for the project at the top until its setup.py is read.
ITSELF = "this-repository"
# The folders in which conda's packages were built.
_CONDA_BUILD = re.compile(r"/work(/dist/\S*)?/?$|conda|croot|feedstock|/ci\w*/|/tmp/build/|:/b/")


def is_path(word: str) -> bool:
    return bool(re.fullmatch(r"\.[^:]*|[^:@;<>= ]*(/[^:@;<>= ]*|\.whl|\.tar\.gz|\.zip)", word))


@dataclass
class Requirements:
    repository: Repository
    clues: Clues
    seen: set[str] = field(default_factory=set)
    # What the repository calls itself.
    own_names: set[str] = field(default_factory=set)
    # Versions that hold only for a package that something else asks for.
    constraints: list[Dependency] = field(default_factory=list)

    def try_reading(self, read: Callable[["Requirements", str], None], name: str) -> None:
        try:
            if name not in self.seen:
                read(self, name)
        except InputError as error:
            where = Location(name, error.where.line if error.where else None)
            self.clues.not_placed(f"the file was skipped: {error.cause}", where, error.fix)
        self.seen.add(name)

    def file(
        self, name: str, *, constraints: bool = False, depth: int = 0, for_conda: bool = False
    ) -> None:
        if name in self.seen:
            return
        self.seen.add(name)
        lines = list(self.repository.lines(name))
        # `conda list --export`, saved under pip's name.
        if for_conda or any("conda create --name" in line for line in lines[:3]):
            self.conda_list([line for line in lines if line and not line.startswith("#")])
            return
        for line in lines:
            self.line(line, constraints=constraints, depth=depth)

    def line(self, written: Text, *, constraints: bool = False, depth: int = 0) -> None:
        line = re.sub(r"(^|\s)#.*", "", written).strip().rstrip(";,")
        line = re.sub(r"^(-e|--editable)[ =]*", "", line)
        if option := re.fullmatch(r"(--[\w-]+|-\w)[ =]*(.*)", line):
            self.option(option[1], Text.at(option[2].strip("'\""), written.where), depth)
        elif line:
            requested, *options = re.split(r"\s(?=--?[a-z])", line)
            digests = re.findall(r"\s--hash[ =]+(\S+)", line)
            wanted = Text.at(requested.strip(), written.where)
            self.package(wanted, constraints=constraints, digests=digests)
            for one in options:
                self.line(Text.at(one, written.where), depth=depth)

    def option(self, option: str, value: Text, depth: int = 0) -> None:
        where = value.where
        if option in FILE_OPTIONS:
            places = (self.repository.beside(file, value) for file in (where.file, ""))
            name = next((one for one in places if one in self.repository.files), None)
            if not name and (meant := get_close_matches(value, sorted(self.seen), 1, cutoff=0.95)):
                self.clues.changed(f"took {meant[0]} for {value}, which is not there", where)
            elif name and depth < _MAX_INCLUDES:
                self.file(name, constraints=option in FILE_OPTIONS[2:], depth=depth + 1)
            else:
                why = (
                    f"is included more than {_MAX_INCLUDES} deep"
                    if name
                    else "is not in the folder"
                )
                fix = "Add the packages that it lists under `pip`."
                name = project_name(
                    re.sub(r"[\W_]+", "-", redact(value), flags=re.ASCII).strip("-") or "list"
                )
                self.clues.gap(name, f"{shown(redact(value))} {why}", where, fix)
        elif option in INDEX_OPTIONS:
            self.clues.add_cuda(cuda_in(value), where)
            self.index(INDEX_OPTIONS[option], value)

    def index(self, kind: str, address: Text) -> None:
        """Note a place where pip is told to look. A folder counts from the repository's root."""
        place = str(address)
        if place and "://" not in place:
            beside = self.repository.beside(address.where.file, place)
            place = beside if os.path.exists(self.repository.root / beside) else place
        if place:
            self.clues.add_index(kind, place, address.where)

    def _hashes(self, pin: str, digests: Sequence[str], where: Location) -> None:
        for digest in digests:
            if not re.fullmatch(HASH, digest.lower()):
                cause = f"{shown(redact(digest))} is not a hash, so the package cannot be checked"
                raise EnvbuildError(cause, "Write it like --hash=sha256:8abb...", where)
            self.clues.hashes.setdefault(pin, set()).add(digest.lower())
            self.clues.files_with_hashes.add(where.file)

    def package(
        self,
        line: Text,
        *,
        constraints: bool = False,
        any_version: bool = False,
        digests: Sequence[str] = (),
    ) -> str | None:
        """Gives the name of the package that was added."""
        if frozen := re.match(r"([\w.-]+) *(?:@ *(file://.*)|== *0\.0\.0$)", line):
            self._frozen(Dependency(pip_name(frozen[1]), line.where), frozen[2] or "")
            return None
        if is_path(line):
            if name := self.local(line):
                self._hashes(name, digests, line.where)
            return name
        try:
            dependency = requirement(values.word(line))
            pinned = re.search(
                r"==(3\.\d+)", self.clues.dependencies.get("python", dependency).specifier
            )
            if not applies(dependency, pinned[1] if pinned else USUAL_PYTHON):
                return None
        except InputError as error:
            # A message cuts a long line short, after which its credentials are not recognised.
            masked = f"{shown(redact(line))} is not a requirement"
            self.clues.not_placed(error.cause if redact(line) == line else masked, line.where)
            return None
        dependency, origin = replace(dependency, marker=""), dependency.origin
        self._hashes(f"{pip_name(dependency.name)}{dependency.specifier}", digests, line.where)
        is_usual = not origin or (origin.kind == "url" and is_public_host(origin.address))
        if any_version and is_usual:
            dependency, origin = replace(dependency, specifier="", origin=None), None
        if origin and origin.kind == "git" and origins.is_address(line) and "egg=" not in line:
            dependency = replace(dependency, name=name_at(origin.address, origin.subdir))
        if dependency.name == "python":
            self.clues.add_python(dependency.specifier, dependency.where)
        elif dependency.name in _CUDA_PACKAGES:
            self._cuda(dependency.name, dependency.specifier, dependency.where)
        # Only a package of the recipe can be held to its hashes.
        elif constraints and dependency.name != "torch" and not digests:
            self.constraints.append(dependency)
            self._if_imported(dependency)
        elif origin and origin.kind == "path":
            return self.local(Text.at(origin.address, line.where))
        else:
            return self.clues.add(dependency)
        return None

    def _cuda(self, name: str, version: str, where: Location) -> None:
        if exact := re.match(r"=*(\d+\.\d)", version):
            self.clues.add_cuda(exact[1], where)
        else:
            self.clues.left_out(f"{name}: CUDA comes with torch", where)

    def _frozen(self, dependency: Dependency, folder: str) -> None:
        """`pip freeze` names a folder for what conda built, and for what the author did."""
        known = known_package(dependency.name)
        is_public = not known.from_source if known else is_on_index(dependency.name)
        if _CONDA_BUILD.search(folder) or is_public:
            self._if_imported(dependency)
        elif not is_supplied(dependency.name):
            self.clues.local_builds.setdefault(dependency.name, dependency.where)

    def _if_imported(self, dependency: Dependency) -> None:
        self.clues.if_imported.setdefault(dependency.name, dependency)

    def local(self, line: Text) -> str | None:
        """A project or a wheel in the repository. Extensions are also found by their setup.py."""
        repository, path = self.repository, line.partition("[")[0]
        places = [repository.beside(file, path) for file in ("", line.where.file)]
        if found := next(filter(repository.is_installable, places), None):
            self._extras(found, line)
            origin = Origin("path", Text.at(found, line.where))
            name = project_name(origins.name_in(found)) if found != "." else ITSELF
            # Its setup.py may give it another name, and two folders may share theirs.
            earlier = self.clues.dependencies.get(name)
            if earlier and earlier.origin and earlier.origin.address != found:
                name = project_name(found)
            return self.clues.add(Dependency(name, line.where, origin=origin))
        if places[0] != ".":  # the repository itself runs from where it is
            cause = f"{shown(line)} is no project in the folder"
            fix = "If it is a submodule, run `git submodule update --init`, then init --force."
            self.clues.gap(project_name(origins.name_in(places[0])), cause, line.where, fix)
        return None

    def _extras(self, folder: str, line: Text) -> None:
        """Add what the extras in `./folder[a,b]` require."""
        for extra in re.findall(r"[\w.-]+", line.partition("[")[2]):
            needs = requirements_of_extra(self.repository, folder, extra)
            if re.fullmatch(SIDE_LISTS, extra):
                self.clues.left_out(f"the extra [{extra}]: it is for development", line.where)
            elif needs is None:
                cause, fix = f"the extra [{extra}] cannot be read", "Add its packages under `pip`."
                self.clues.gap(project_name(f"extra-{extra}"), cause, line.where, fix)
            else:
                # One that names a folder could be this very project again.
                for need in (need for need in needs if not is_path(need) and "@ ." not in need):
                    self.package(Text.at(need, line.where))

    def apply_constraints(self) -> None:
        """Narrow the recipe's packages. A recipe cannot hold the others, which is a departure."""
        unheld: dict[str, list[Dependency]] = {}
        for constraint in self.constraints:
            listed = self.clues.dependencies.get(pip_name(constraint.name))
            if listed and not listed.origin:
                self.clues.add(constraint)
            elif not listed and constraint.specifier:
                unheld.setdefault(constraint.where.file, []).append(constraint)
        for constraints in unheld.values():
            lines = ", ".join(constraint.requirement for constraint in constraints)
            cause = f"the constraints on packages that no list names are not applied: {lines}"
            self.clues.not_placed(cause, constraints[0].where, "Add those that matter under `pip`.")

    def conda_list(self, lines: Iterable[Text]) -> None:
        """An export lists every library of its author's system, and only what is used counts."""
        specs = []
        for line in lines:
            try:
                specs.append(conda_spec(Text.at(line.rpartition("::")[2].strip(), line.where)))
            except InputError as error:
                self.clues.not_placed(error.cause, line.where)
        exported = sum(bool(spec.build) for spec in specs) > 5 or any(
            spec.name in ("ca-certificates", "_libgcc_mutex") for spec in specs
        )
        for spec in specs:
            self._conda(spec, exported=exported)

    def _conda(self, spec: CondaSpec, *, exported: bool) -> None:
        clues, where, name = self.clues, spec.where, pip_name(spec.name)
        written = re.sub(r"^(\d+\.\d+\.\d+)\.\*$", r"\1", spec.version)
        try:
            dependency = Dependency(name, where, values.specifier(Text.at(written, where)))
        except InputError:
            dependency = Dependency(name, where)
        if name in _CUDA_PACKAGES:
            self._cuda(name, spec.version, where)
        elif name == "cpuonly":
            clues.add_cuda(CPU, where)
        elif name == "python":
            clues.add_python(dependency.specifier, where)
        elif name == "torch":
            clues.add(replace(dependency, name=spec.name))
            clues.add_cuda(cuda_in(f"{spec.build} {spec.name}"), where)
        elif exported and spec.build != "pypi_0" and not known_package(name):
            self._if_imported(dependency)
        elif is_on_index(name) or spec.build == "pypi_0":
            clues.add(dependency)
        elif not is_supplied(name) and not is_supplied(spec.name):
            renamed = names().on_conda_forge.get(spec.name, spec.name)
            clues.conda.setdefault(renamed, replace(spec, name=renamed, build=""))
