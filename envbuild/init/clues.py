"""What a repository says of its environment, gathered from the surest source to the vaguest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from envbuild.core.document import Text
from envbuild.core.errors import InputError, Location
from envbuild.core.report import Finding, FindingKind, Severity
from envbuild.core.secrets import mask_credentials, public_index, redact, without_login
from envbuild.init.names import is_public_host, is_supplied, is_system_tool, names, pip_name
from envbuild.knowledge.catalog.entries import KnownPackage
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.builds import CPU
from envbuild.knowledge.compat.versions import admits, overlap
from envbuild.solve.plan.contents import joined
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import CondaSpec, Dependency
from envbuild.solve.recipe.origins import Origin
from envbuild.solve.recipe.repository import Remark

_WHEEL = re.compile(r"/[\w.]+-(\d[\w.]*)(?:\+(\w+))?-(?:cp3(\d+))?[^/]*\.whl")
_ALWAYS_THERE = ("pip", "wheel")
_BUILD = re.compile(r"(?<![a-z])(?:cu|cuda)[_ ]?(\d{1,2}\.?\d)(?!\d)|(?<![a-z])(cpu)(?![a-z])")
# One entry of `assets`, as it is written.
AssetEntry = dict[str, str | tuple[str, ...]]


def cuda_in(text: str) -> str | None:
    """The CUDA that a local version, a build string or an index's address names."""
    found = _BUILD.search(text.lower())
    if not found or found[2]:
        return found and CPU
    digits = found[1].replace(".", "")
    return f"{digits[:-1]}.{digits[-1]}"


def is_wheel(origin: Origin) -> bool:
    return origin.public_address.endswith(".whl")


def _lies_in(address: str, repositories: Iterable[str]) -> bool:
    """Return whether the address is one of these repositories, or a file of one."""

    def plain(url: str) -> str:
        return re.sub(r"^([\w+]+://)?(git@|www\.)?", "", url.lower()).replace(":", "/")

    homes = (plain(repository).removesuffix(".git") for repository in repositories if repository)
    return any(f"{plain(address)}/".startswith(f"{home}/") for home in homes)


def _narrowest(specifier: str) -> str:
    """A pin says all that the bounds beside it do."""
    clauses = specifier.split(",")
    pins = [clause for clause in clauses if clause.startswith("==")]
    pin = min(pins, key=lambda one: "*" in one, default=None)
    inside = pin and all(admits(clause, pin[2:].removesuffix(".*")) for clause in clauses)
    return pin if pin and inside else specifier


@dataclass
class Clues:
    """The first word on a subject stands; later ones narrow it, or are reported."""

    # Specifiers, with `python` and `torch` among them. Each `where` says who asked first.
    dependencies: dict[str, Dependency] = field(default_factory=dict)
    cuda: Text | None = None
    conda: dict[str, CondaSpec] = field(default_factory=dict)
    apt: dict[str, Location] = field(default_factory=dict)
    # From a list of all that was once installed: taken only if the code imports them.
    if_imported: dict[str, Dependency] = field(default_factory=dict)
    # What a freeze says that its author built from a folder.
    local_builds: dict[str, Location] = field(default_factory=dict)
    # conda's names of the libraries whose headers the notes install.
    headers: set[str] = field(default_factory=set)
    # The packages that a main script is sure to import.
    required: set[str] = field(default_factory=set)
    # The repository's own extensions that no script imports.
    unused: set[str] = field(default_factory=set)
    compiles_at_run_time: Location | None = None
    assets: list[tuple[AssetEntry, Location]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # What the authors list or the code uses, and the recipe lacks, by its name.
    gaps: dict[str, Remark] = field(default_factory=dict)
    # By pip's option and its address.
    indexes: dict[tuple[str, str], Location] = field(default_factory=dict)
    # By the requirement that they stand behind, such as six==1.16.0.
    hashes: dict[str, set[str]] = field(default_factory=dict)
    files_with_hashes: set[str] = field(default_factory=set)
    # The checksums of the files that list packages.
    read_from: dict[str, str] = field(default_factory=dict)

    def _report(
        self,
        code: str,
        severity: Severity,
        cause: str,
        fix: str,
        at: Location,
        kind: FindingKind | None = None,
    ) -> None:
        cause = redact(cause)  # first: half an address no longer looks like one
        cause = cause if len(cause) < 400 else f"{cause[:400]}..."
        if not any(
            (one.code, one.cause, one.file) == (code, cause, at.file) for one in self.findings
        ):
            self.findings.append(
                Finding(
                    code=code,
                    severity=severity,
                    cause=cause,
                    fix=fix,
                    file=at.file,
                    line=at.line,
                    kind=kind,
                )
            )

    def specifier(self, name: str) -> str:
        return self.dependencies[name].specifier if name in self.dependencies else ""

    def changed(self, cause: str, where: Location) -> None:
        self._report("changed", "note", cause, "", where, "departure")

    def narrowed(self, cause: str, where: Location) -> None:
        """Report a choice that lies within what the repository allows."""
        self._report("changed", "note", cause, "", where)

    def left_out(self, cause: str, where: Location, kind: FindingKind | None = None) -> None:
        """Report something that the project does not need."""
        self._report("left-out", "note", f"left out {cause}", "", where, kind)

    def not_placed(self, cause: str, where: Location, fix: str = "") -> None:
        """Report an instruction of the authors that the recipe does not follow."""
        self._report("not-placed", "warning", cause, fix, where, "departure")

    def gap(self, name: str, cause: str, where: Location, fix: str, *, module: str = "") -> None:
        """Report a package that the recipe lacks. Give `module` if another may yet bring it."""
        self._report("not-placed", "warning", cause, fix, where, "gap")
        self.gaps.setdefault(name, Remark(cause, where, name, module))

    def add_index(self, kind: str, address: str, where: Location) -> None:
        """Keep an index that may hold the authors' own packages, without its credentials."""
        if not is_public_host(address):
            self.indexes.setdefault((kind, public_index(address)), where)

    def may_download(self, call: str, where: Location) -> None:
        fix = "Where there is no network, list its files under `assets`, or bring them along."
        self._report("download", "note", f"`{call}` may download something", fix, where)

    def add_cuda(self, cuda: str | None, where: Location) -> None:
        # Notes often list the CPU line first, among others.
        if cuda and (self.cuda is None or (self.cuda == CPU != cuda)):
            self.cuda = Text.at(cuda, where)

    def add_system(self, packages: list[str], where: Location) -> None:
        table = names()
        self.apt |= {table.apt[one]: where for one in packages if one in table.apt}
        self.headers |= {table.headers[one] for one in packages if one in table.headers}
        rest = [one for one in packages if one not in table.apt | table.headers]
        if tools := ", ".join(filter(is_system_tool, rest)):
            self.left_out(f"the system packages {tools}: no program needs them to run", where)
        if others := ", ".join(one for one in rest if not is_system_tool(one)):
            fix = "Compilers come with envbuild. Add under `apt` what is needed at run time."
            self.not_placed(f"the system packages {others} were left out", where, fix)

    def fill_in(self, vaguer: "Clues") -> None:
        """Take its Python, torch and CUDA where nothing has been said of them."""
        self.cuda = self.cuda or (vaguer.cuda if vaguer.cuda != CPU else None)
        for name in vaguer.dependencies.keys() & {"python", "torch"}:
            if name not in self.dependencies or not self.dependencies[name].specifier:
                self.dependencies[name] = vaguer.dependencies[name]

    def add_python(self, specifier: str, where: Location) -> None:
        """Only the minor version counts: 3.8.5 was whatever its author happened to have."""
        minors = re.sub(r"(?:==|~=)(3\.\d+)\.[\d*]+|==(3\.\d+)$", r"==\1\2.*", specifier)
        self.add(Dependency("python", where, re.sub(r"(>=3\.\d+)\.\d+", r"\1", minors)))

    def add(self, dependency: Dependency) -> str | None:
        """Gives the name that it now has."""
        written, where = dependency.name, dependency.where
        specifier = "" if written in names().misnamed else dependency.specifier.replace("===", "==")
        dependency = replace(dependency, name=pip_name(written), specifier=specifier)
        if is_supplied(dependency.name):
            if dependency.name not in _ALWAYS_THERE:
                self.left_out(f"{written}: it comes with Python, torch or the toolchain", where)
            return None
        if written in names().misnamed:
            self.changed(f"took {dependency.name} for {written}", where)
        dependency = self._published(dependency)
        known = known_package(dependency.name)
        if dependency.origin and ((known and known.kind != "index") or dependency.name == "torch"):
            dependency = self._from_tables(
                dependency, dependency.origin, known or KnownPackage(name=dependency.name)
            )
        if dependency.origin:
            dependency = self._public(dependency, dependency.origin)
        version, _, local = dependency.specifier.partition("+")
        if dependency.name == "torch" or (known and known.kind == "torch"):
            version = re.sub(r"\.post\d+$", "", version)  # conda's builds
        if self._merge(replace(dependency, specifier=version)) and known:
            self.add_cuda(cuda_in(local), where)
        return dependency.name

    def _published(self, dependency: Dependency) -> Dependency:
        """The head of some repositories is also on pip's index, where it has a date."""
        origin = dependency.origin
        home = "/".join(origin.public_address.lower().split("/")[-2:]) if origin else ""
        name = names().published.get(home)
        if not (origin and name) or (origin.rev and name not in names().never_from_git):
            return dependency
        self.changed(f"{name} comes from pip's index, in place of {home}", dependency.where)
        return Dependency(name, dependency.where)

    def _merge(self, dependency: Dependency) -> bool:
        earlier = self.dependencies.setdefault(dependency.name, dependency)
        if earlier is dependency or earlier.origin:
            return True
        if dependency.origin:
            self.dependencies[dependency.name] = dependency
        elif not dependency.specifier and not dependency.extras:
            return True
        elif overlap(earlier.specifier, dependency.specifier):
            both = joined(earlier, dependency)
            specifier = _narrowest(both.specifier)
            where = (
                dependency.where
                if earlier.specifier != specifier == dependency.specifier
                else both.where
            )
            self.dependencies[dependency.name] = replace(both, specifier=specifier, where=where)
        else:
            cause = (
                f"{dependency.requirement} gives way to {earlier.requirement} of {earlier.where}"
            )
            self.changed(cause, dependency.where)
            return False
        return True

    def _from_tables(
        self, dependency: Dependency, origin: Origin, known: KnownPackage
    ) -> Dependency:
        """Name a known package by its version, unless the address may be the authors' copy."""
        address = unquote(origin.public_address).lower()
        plain = replace(dependency, origin=None)
        if known.kind == "shipped" and _lies_in(address, names().originals):
            why = "its link is dead" if known.is_gone(address) else "it builds for any GPU"
            self.changed(
                f"{dependency.name} is envbuild's own copy, because {why}", dependency.where
            )
            return plain
        if wheel := _WHEEL.search(address):
            if wheel[3]:
                self.add_python(f"==3.{wheel[3]}", dependency.where)
            is_torch = known.kind == "torch" or dependency.name == "torch"
            is_makers = is_public_host(address) or _lies_in(address, [known.address])
            if not (is_makers or is_torch):
                return dependency
            if not is_makers:  # a recipe can take torch only from its usual sources
                file = address.rpartition("/")[2]
                self.changed(f"took the usual {dependency.name} for {file}", dependency.where)
            return replace(plain, specifier=f"=={wheel[1]}+{wheel[2] or ''}")
        if known.address and known.address.lower().removesuffix(".git").endswith(
            address.partition("://")[2] or "\0"
        ):
            rev = (origin.rev or "").lower()
            if rev in ("", "stable", "main", "master"):
                self.changed(
                    f"{dependency.name} is pinned to a release that fits torch", dependency.where
                )
                return plain
            tags = (one for one in known.releases if rev in (one.commit, (one.rev or "").lower()))
            if release := next(tags, None):
                return replace(plain, specifier=f"=={release.version}")
        return dependency

    def _public(self, dependency: Dependency, origin: Origin) -> Dependency:
        address = re.sub(r"^git://(?=github\.com)", "https://", origin.address)
        # Over ssh a lone name before the host is the account, and no secret.
        if mask_credentials(address) != address and not re.match(r"ssh://[\w.-]+@", address):
            address = without_login(address).partition("?")[0]
            cause = f"the credentials in the address of {dependency.name} were left out"
            self.not_placed(cause, dependency.where, "Give them to git or to ~/.netrc.")
        origin = replace(origin, address=Text.at(address, dependency.where))
        return replace(dependency, origin=origin, port=not is_wheel(origin))

    def add_version(self, subject: str, written: Text) -> None:
        """Python's, torch's or CUDA's, from text that may be no version at all."""
        try:
            if subject == "python":
                self.add_python(values.specifier(written), written.where)
            elif subject == "cuda":
                self.add_cuda(values.cuda(written), written.where)
            elif self.dependencies.get("torch") is None or overlap(
                self.dependencies["torch"].specifier, values.torch(written)
            ):
                self.add(Dependency("torch", written.where, values.torch(written)))
                self.add_cuda(cuda_in(written), written.where)
        except InputError as error:
            self.not_placed(error.cause, written.where)
