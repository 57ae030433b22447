"""What a recipe says, in one spelling, before any choice is made."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from envbuild.core.document import Fields, Node, Text
from envbuild.core.errors import InputError, Location
from envbuild.core.files import key_of
from envbuild.knowledge.catalog.search import is_reserved, known_package
from envbuild.knowledge.compat.builds import CPU, TorchSource
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.knowledge.compat.versions import overlap, within
from envbuild.solve.recipe import origins, repository, values
from envbuild.solve.recipe.assets import AssetRequest, joined, read_assets
from envbuild.solve.recipe.dependencies import (
    CondaSpec,
    Dependency,
    entry,
    read_conda,
    read_dependencies,
    refuse_near_miss,
)

READERS: Mapping[str, values.Reader] = {
    "python": values.python,
    "cuda": values.cuda,
    "torch": values.torch,
    "torch_from": values.torch_source,
    "gpus": values.gpus,
    "driver": values.driver,
    "glibc": values.glibc,
    "gcc": values.gcc,
    "nvcc": values.nvcc,
    "toolchain": values.image,
    "base": values.image,
    "apt": values.apt,
    "env": values.variables,
    "not_secret": values.names,
    "smoke": values.commands,
    "project": origins.path,
    "as_of": values.day,
    "assets": read_assets,
    "dev": values.flag,
    "slim": values.flag,
    "gaps": repository.read_gaps,
    "departures": repository.read_departures,
    "indexes": repository.read_indexes,
    "hashes": repository.read_hashes,
    "read_from": repository.read_fingerprints,
}
# `smoke: true` is a command, `project: latest` a folder, and `dev: true` an answer.
_LEAVING_OPEN = {"smoke": (), "project": ("", *values.NO), "dev": ("",), "slim": ("",)}
_LISTS = ("packages", "pip", "conda", "apt", "assets")
KEYS = (*READERS, *_LISTS[:3])
MAX_PACKAGES = 2000
ALIASES = {
    "pytorch": "torch",
    "gpu": "gpus",
    "package": "packages",
    "torch_source": "torch_from",
    "environment": "env",
    **{f"{key}_version": key for key in ("python", "cuda", "torch", "driver")},
}
# These have keys of their own, because everything else follows from them.
NOT_FOR_CONDA = {
    "python": "python",
    **dict.fromkeys(("pytorch", "pytorch-cpu", "pytorch-gpu", "libtorch", "torch"), "torch"),
    **dict.fromkeys(("cudatoolkit", "pytorch-cuda", "cuda-version", "cpuonly"), "cuda"),
    **dict.fromkeys(("torchvision", "torchaudio"), "packages"),
}


@dataclass(frozen=True)
class Recipe:
    """One file, one cell of a matrix, or several of them laid over each other."""

    python: str | None = None
    cuda: str | None = None
    # A specifier.
    torch: str | None = None
    torch_from: TorchSource | None = None
    gpus: tuple[Gpu, ...] | None = None
    driver: str | None = None
    glibc: str | None = None
    gcc: int | None = None
    nvcc: str | None = None
    toolchain: str | None = None
    base: str | None = None
    apt: tuple[str, ...] | None = None
    env: Mapping[str, str] | None = None
    # The variables and options that only look like secrets.
    not_secret: tuple[str, ...] | None = None
    smoke: tuple[str, ...] | None = None
    # The checkout that the environment is for, from the file that names it.
    project: Text | None = None
    # Prefer the releases of this day, written as 2023-09-08.
    as_of: str | None = None
    assets: tuple[AssetRequest, ...] | None = None
    # The compilers stay in the environment.
    dev: bool | None = None
    # Device code is kept only for `gpus`.
    slim: bool | None = None
    # What the recipe lacks of its repository, and how it differs from it.
    gaps: tuple[repository.Remark, ...] | None = None
    departures: tuple[repository.Remark, ...] | None = None
    # The authors' own indexes and hashes, which a lock must agree with.
    indexes: tuple[repository.AuthorsIndex, ...] | None = None
    hashes: tuple[repository.StatedHashes, ...] | None = None
    read_from: Mapping[str, str] | None = None
    # A name has several entries when they differ in their markers or add to each other.
    dependencies: Mapping[str, tuple[Dependency, ...]] = field(default_factory=dict)
    conda: Mapping[str, CondaSpec] = field(default_factory=dict)
    # What locking found that the packages need: libraries of the catalog, and nvcc.
    implied: tuple[Dependency, ...] = ()
    needs_nvcc: bool = False
    # Where each key stands. A key that is here with no value has been left open.
    places: Mapping[str, Location] = field(default_factory=dict)

    def over(self, parent: "Recipe") -> "Recipe":
        """Lists and mappings add to the parent's; `gpus` and single values replace its."""
        given: dict[str, Any] = {key: getattr(self, key) for key in READERS if key in self.places}
        if self.gpus and parent.cuda == CPU:
            given.setdefault("cuda", None)
        conda = {**parent.conda, **self.conda}
        given |= {
            "apt": tuple(sorted({*(parent.apt or ()), *(self.apt or ())})),
            "assets": joined(parent.assets, self.assets),
            "env": {**(parent.env or {}), **(self.env or {})},
            "not_secret": tuple(sorted({*(parent.not_secret or ()), *(self.not_secret or ())})),
            "smoke": tuple(dict.fromkeys((*(parent.smoke or ()), *(self.smoke or ())))),
            "conda": {name: spec for name, spec in conda.items() if not spec.dropped},
            "places": {**parent.places, **self.places},
        }
        dependencies = {**parent.dependencies, **self.dependencies}
        kept = {name: each for name, each in dependencies.items() if not each[0].dropped}
        return replace(parent, dependencies=kept, **given)

    @property
    def size(self) -> int:
        return sum(map(len, self.dependencies.values())) + len(self.conda) + len(self.apt or ())

    @property
    def meaning(self) -> str:
        """A hash of all that decides which files are locked, and of nothing else."""
        single = ("python", "cuda", "torch_from", "glibc", "gcc", "nvcc", "toolchain", "base")
        said: dict[str, object] = {key: getattr(self, key) for key in single}
        said |= {
            "torch": _trimmed([self.torch or ""]),
            "apt": self.apt,
            "as_of": self.as_of,
            "dev": self.dev,
            "indexes": [(index.kind, index.address) for index in self.indexes or ()],
            "conda": sorted(map(str, self.conda.values())),
            "packages": {name: _meaning(each) for name, each in self.dependencies.items()},
        }
        return key_of({key: value for key, value in said.items() if value})


def _trimmed(specifiers: Iterable[str]) -> list[str]:
    """The clauses, with 1.2 and 1.2.0 alike."""
    clauses = {clause for specifier in specifiers for clause in specifier.split(",") if clause}
    return sorted({re.sub(r"^([^~]=?[\d.]*?\d)(\.0)+$", r"\1", clause) for clause in clauses})


def _meaning(entries: tuple[Dependency, ...]) -> dict[str, object]:
    meaning: dict[str, object] = {}
    for marker in {dependency.marker for dependency in entries}:
        alike = [dependency for dependency in entries if dependency.marker == marker]
        origin = next((dependency.origin for dependency in alike if dependency.origin), None)
        meaning[marker] = [
            _trimmed(dependency.specifier for dependency in alike),
            sorted({extra for dependency in alike for extra in dependency.extras}),
            sorted({need for dependency in alike for need in dependency.build_requires}),
            origin and [origin.kind, origin.public_address, origin.rev, origin.subdir],
            # A ready-made package gives way to its source when there is something to change.
            origin is None and any(dependency.changes_source for dependency in alike),
            *sorted({spec for dependency in alike for spec in dependency.headers}),
        ]
    return meaning


class _Draft:
    def __init__(self) -> None:
        self.given: dict[str, Any] = {}
        self.places: dict[str, Location] = {}
        self.dependencies: dict[str, list[Dependency]] = {}
        self.conda: dict[str, CondaSpec] = {}
        self.entries = 0

    def imply_cuda(self, cuda: str | None, where: Location) -> None:
        said = self.given.get("cuda")
        if cuda and said and cuda != said and (CPU in (cuda, said) or not within(cuda, said)):
            cause = f"this means cuda {cuda}, but line {self.places['cuda'].line} says {said}"
            raise InputError(cause, "Make the two agree, or remove one.", where)
        if cuda:
            self.given["cuda"] = cuda
            self.places.setdefault("cuda", where)

    def _count(self, where: Location) -> None:
        self.entries += 1
        if self.entries > MAX_PACKAGES:
            cause = f"the file lists more than {MAX_PACKAGES:,} packages"
            raise InputError(cause, "List only those that the code itself uses.", where)

    def add(self, dependency: Dependency) -> None:
        self._count(dependency.where)
        known = known_package(dependency.name)
        if known and (known.kind == "torch" or known.name == "torch"):
            if dependency.origin or dependency.changes_source:
                cause = f"{dependency.name} comes ready made, and cannot be built from source"
                raise InputError(cause, "Give only its version.", dependency.where)
            version, cuda = values.split_build(Text.at(dependency.specifier, dependency.where))
            self.imply_cuda(cuda, dependency.where)
            dependency = replace(dependency, specifier=str(version))
        if known and known.kind == "shipped":  # as `pip freeze` prints it
            dependency = replace(
                dependency, specifier=dependency.specifier.replace("+envbuild", "")
            )
        if dependency.name == "torch":
            if dependency.dropped:
                raise InputError(
                    "every environment has torch", "Remove this line.", dependency.where
                )
            said = self.given.get("torch") or ""
            if not overlap(said, dependency.specifier):
                cause = f"torch{dependency.specifier} contradicts torch{said}"
                raise InputError(cause, "Give torch once, under the key `torch`.", dependency.where)
            self.given["torch"] = values.joined_clauses(
                (said, dependency.specifier), dependency.where
            )
            self.places.setdefault("torch", dependency.where)
            return
        earlier = self.dependencies.setdefault(dependency.name, [])
        if earlier and any(one.origin or one.dropped for one in (earlier[0], dependency)):
            cause = f"{dependency.name} is given twice, first on line {earlier[0].where.line}"
            raise InputError(cause, "Keep one of the two.", dependency.where)
        earlier.append(dependency)

    def add_conda(self, spec: CondaSpec) -> None:
        self._count(spec.where)
        if (known := known_package(spec.name)) and is_reserved(known):
            cause = f"{spec.name} is built for the recipe's torch, and does not go under `conda`"
            raise InputError(cause, "Move it to `packages`.", spec.where)
        if key := NOT_FOR_CONDA.get(spec.name):
            cause = f"{spec.name} does not go under `conda`"
            fix = f"Use the key `{key}`; `torch_from: conda-forge` takes torch from there."
            raise InputError(cause, fix, spec.where)
        if str(earlier := self.conda.setdefault(spec.name, spec)) != str(spec):
            cause = f"{spec.name} is given twice, first on line {earlier.where.line}"
            raise InputError(cause, 'Join them, like "name>=1,<2".', spec.where)


def is_package_key(key: Text) -> bool:
    """A known package may stand at the top, and in a matrix, without `packages`."""
    name = values.key_name(key)
    return name not in KEYS and name not in ALIASES and known_package(name) is not None


def read_recipe(fields: Mapping[Text, Node]) -> Recipe:
    draft = _Draft()
    rest = Fields({key: value for key, value in fields.items() if not is_package_key(key)})
    keyed = {
        str(key): (key.where, node)
        for key, node in values.keyed(rest, KEYS, ALIASES).items()
        if not (key in _LISTS and isinstance(node, Text) and node.lower() in values.NO)
    }
    for key, (where, node) in keyed.items():
        if key in READERS:
            words = _LEAVING_OPEN.get(key, values.OPEN)
            left_open = isinstance(node, Text) and node.lower() in words
            draft.given[key] = None if left_open else READERS[key](node)
            draft.places[key] = node.where if isinstance(node, Text) else where
    if draft.given.get("torch"):
        where, node = keyed["torch"]
        draft.imply_cuda(values.split_build(values.word(node))[1], where)
    if draft.given.get("gpus") == () and keyed["gpus"][1] and not draft.given.get("cuda"):
        draft.imply_cuda(CPU, keyed["gpus"][0])
    for key in ("packages", "pip"):
        for dependency in read_dependencies(keyed[key][1]) if key in keyed else ():
            if key == "packages":
                refuse_near_miss(dependency)
            draft.add(dependency)
    for name in filter(is_package_key, fields):
        draft.add(entry(name, fields[name]))
    for spec in read_conda(keyed["conda"][1]) if "conda" in keyed else ():
        draft.add_conda(spec)
    dependencies = {name: tuple(each) for name, each in draft.dependencies.items()}
    return Recipe(dependencies=dependencies, conda=draft.conda, places=draft.places, **draft.given)
