"""Hold what a recipe says, in one spelling, before any choice is made."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from envbuild.core.document import Fields, Node, Text
from envbuild.core.errors import InputError, Location
from envbuild.core.files import key_of
from envbuild.core.platform import Platform
from envbuild.knowledge.catalog.search import is_reserved, known_package
from envbuild.knowledge.compat.builds import CPU, TorchSource
from envbuild.knowledge.compat.gpus import Gpu, implied_platform
from envbuild.knowledge.compat.versions import overlap, within
from envbuild.solve.recipe import origins, repository, values
from envbuild.solve.recipe.assets import AssetRequest, merge_assets, read_assets
from envbuild.solve.recipe.dependencies import (
    CondaSpec,
    Dependency,
    read_conda,
    read_dependencies,
    read_package,
    refuse_near_miss,
)

# The function that reads each key. `Recipe` has a field of the same name for its result.
READERS: Mapping[str, values.Reader] = {
    "python": values.python,
    "cuda": values.cuda,
    "torch": values.torch,
    "torch_from": values.torch_source,
    "gpus": values.gpus,
    "platform": values.platform,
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
    "rehearse": values.commands_or_none,
    "project": origins.path,
    "scripts": repository.read_scripts,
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
# The words that leave a key open, where they differ from `values.OPEN`: `smoke: true` is a
# command, `project: latest` a folder, and `dev: true` an answer.
_LEAVING_OPEN = {
    "smoke": (),
    "rehearse": ("", "auto"),
    "project": ("", *values.NO),
    "dev": ("",),
    "slim": ("",),
}
_PACKAGE_LISTS = ("packages", "pip", "conda")
_LISTS = (*_PACKAGE_LISTS, "apt", "assets")
KEYS = (*READERS, *_PACKAGE_LISTS)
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
    """What one file or one cell of a matrix says, or several of them merged."""

    python: str | None = None
    cuda: str | None = None
    # A specifier.
    torch: str | None = None
    torch_from: TorchSource | None = None
    gpus: tuple[Gpu, ...] | None = None
    # As it is written. See `runs_on`.
    platform: Platform | None = None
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
    # The commands to rehearse in the project. None stands for those of its README.
    rehearse: tuple[str, ...] | None = None
    # The checkout that the environment is for, from the file that names it.
    project: Text | None = None
    # The project's main scripts, if the recipe does not leave their choice to envbuild.
    scripts: tuple[Text, ...] | None = None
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
        """Return this recipe merged into the one that it extends.

        Lists and mappings add to the parent's. Single values, and `gpus`, replace the parent's.
        """
        changes: dict[str, Any] = {key: getattr(self, key) for key in READERS if key in self.places}
        if self.gpus and parent.cuda == CPU:
            changes.setdefault("cuda", None)
        conda = {**parent.conda, **self.conda}
        changes |= {
            "apt": tuple(sorted({*(parent.apt or ()), *(self.apt or ())})),
            "assets": merge_assets(parent.assets or (), self.assets or ()),
            "env": {**(parent.env or {}), **(self.env or {})},
            "not_secret": tuple(sorted({*(parent.not_secret or ()), *(self.not_secret or ())})),
            "smoke": tuple(dict.fromkeys((*(parent.smoke or ()), *(self.smoke or ())))),
            "conda": {name: spec for name, spec in conda.items() if not spec.dropped},
            "places": {**parent.places, **self.places},
        }
        dependencies = {**parent.dependencies, **self.dependencies}
        kept = {name: entries for name, entries in dependencies.items() if not entries[0].dropped}
        return replace(parent, dependencies=kept, **changes)

    @property
    def runs_on(self) -> Platform:
        """Return the platform that it states, or else the one that its GPUs imply."""
        return self.platform or implied_platform(self.gpus or ())

    @property
    def size(self) -> int:
        """Return the number of packages that it lists."""
        return sum(map(len, self.dependencies.values())) + len(self.conda) + len(self.apt or ())

    @property
    def meaning(self) -> str:
        """Hash all that decides which files are locked, and nothing else.

        Users' locks hold this hash, so a change to what goes into it makes them all stale.
        """
        single = ("python", "cuda", "torch_from", "glibc", "gcc", "nvcc", "toolchain", "base")
        facts: dict[str, object] = {key: getattr(self, key) for key in single}
        facts |= {
            "torch": _normal_clauses([self.torch or ""]),
            "arm": self.runs_on is Platform.AARCH64,
            "apt": self.apt,
            "as_of": self.as_of,
            "dev": self.dev,
            "indexes": [(index.kind, index.address) for index in self.indexes or ()],
            "conda": sorted(map(str, self.conda.values())),
            "packages": {name: _meaning(entries) for name, entries in self.dependencies.items()},
        }
        return key_of({key: value for key, value in facts.items() if value})


def _normal_clauses(specifiers: Iterable[str]) -> list[str]:
    """Return the sorted clauses without trailing zeros, so that 1.2 and 1.2.0 hash alike."""
    clauses = values.clauses_of(specifiers)
    return sorted({re.sub(r"^([^~]=?[\d.]*?\d)(\.0)+$", r"\1", clause) for clause in clauses})


def _meaning(entries: tuple[Dependency, ...]) -> dict[str, object]:
    """Return what one package's entries add to the recipe's hash, by their marker."""
    meaning: dict[str, object] = {}
    for marker in {entry.marker for entry in entries}:
        alike = [entry for entry in entries if entry.marker == marker]
        origin = None
        extras, build_requires, headers = set[str](), set[str](), set[str]()
        for entry in alike:
            origin = origin or entry.origin
            extras.update(entry.extras)
            build_requires.update(entry.build_requires)
            headers.update(entry.headers)
        meaning[marker] = [
            _normal_clauses(entry.specifier for entry in alike),
            sorted(extras),
            sorted(build_requires),
            [origin.kind, origin.public_address, origin.rev, origin.subdir] if origin else None,
            # A ready-made package gives way to its source when there is something to change.
            origin is None and any(entry.changes_source for entry in alike),
            *sorted(headers),
        ]
    return meaning


class _RecipeBuilder:
    """This collects a recipe's values and packages, and refuses those that contradict."""

    def __init__(self) -> None:
        # The values of the keys in READERS.
        self.settings: dict[str, Any] = {}
        self._places: dict[str, Location] = {}
        self._dependencies: dict[str, list[Dependency]] = {}
        self._conda: dict[str, CondaSpec] = {}
        self._package_count = 0

    def read_setting(self, key: Text, node: Node) -> None:
        """Read the value of one of the keys in READERS."""
        name = str(key)
        is_open = isinstance(node, Text) and node.lower() in _LEAVING_OPEN.get(name, values.OPEN)
        self.settings[name] = None if is_open else READERS[name](node)
        self._places[name] = node.where if isinstance(node, Text) else key.where

    def imply_cuda(self, cuda: str | None, where: Location) -> None:
        """Set the CUDA that another value implies, as `torch: 2.3.1+cu118` does."""
        if not cuda:
            return
        stated = self.settings.get("cuda")
        if stated and cuda != stated and (CPU in (cuda, stated) or not within(cuda, stated)):
            cause = f"this means cuda {cuda}, but line {self._places['cuda'].line} says {stated}"
            raise InputError(cause, "Make the two agree, or remove one.", where)
        self.settings["cuda"] = cuda
        self._places.setdefault("cuda", where)

    def _count_package(self, where: Location) -> None:
        self._package_count += 1
        if self._package_count > MAX_PACKAGES:
            cause = f"the file lists more than {MAX_PACKAGES:,} packages"
            raise InputError(cause, "List only those that the code itself uses.", where)

    def add(self, dependency: Dependency) -> None:
        """Add a Python package. An entry for torch goes to the key `torch`."""
        self._count_package(dependency.where)
        dependency = self._without_local_version(dependency)
        if dependency.name == "torch":
            self._add_torch(dependency)
            return
        earlier = self._dependencies.setdefault(dependency.name, [])
        if earlier and any(entry.origin or entry.dropped for entry in (earlier[0], dependency)):
            cause = f"{dependency.name} is given twice, first on line {earlier[0].where.line}"
            raise InputError(cause, "Keep one of the two.", dependency.where)
        earlier.append(dependency)

    def _without_local_version(self, dependency: Dependency) -> Dependency:
        """Remove the `+cu118` or `+envbuild` that `pip freeze` prints. The first sets the CUDA."""
        known = known_package(dependency.name)
        if known and (known.kind == "torch" or known.name == "torch"):
            if dependency.origin or dependency.changes_source:
                cause = f"{dependency.name} comes ready made, and cannot be built from source"
                raise InputError(cause, "Give only its version.", dependency.where)
            version, cuda = values.split_build(Text.at(dependency.specifier, dependency.where))
            self.imply_cuda(cuda, dependency.where)
            return replace(dependency, specifier=str(version))
        if known and known.kind == "shipped":
            return replace(dependency, specifier=dependency.specifier.replace("+envbuild", ""))
        return dependency

    def _add_torch(self, torch: Dependency) -> None:
        if torch.dropped:
            raise InputError("every environment has torch", "Remove this line.", torch.where)
        stated = self.settings.get("torch") or ""
        if not overlap(stated, torch.specifier):
            cause = f"torch{torch.specifier} contradicts torch{stated}"
            raise InputError(cause, "Give torch once, under the key `torch`.", torch.where)
        self.settings["torch"] = values.joined_clauses((stated, torch.specifier), torch.where)
        self._places.setdefault("torch", torch.where)

    def add_conda(self, spec: CondaSpec) -> None:
        """Add a conda package, unless it is one that envbuild must choose together with torch."""
        self._count_package(spec.where)
        known = known_package(spec.name)
        if known and is_reserved(known):
            cause = f"{spec.name} is built for the recipe's torch, and does not go under `conda`"
            raise InputError(cause, "Move it to `packages`.", spec.where)
        if key := NOT_FOR_CONDA.get(spec.name):
            cause = f"{spec.name} does not go under `conda`"
            fix = f"Use the key `{key}`; `torch_from: conda-forge` takes torch from there."
            raise InputError(cause, fix, spec.where)
        earlier = self._conda.setdefault(spec.name, spec)
        if str(earlier) != str(spec):
            cause = f"{spec.name} is given twice, first on line {earlier.where.line}"
            raise InputError(cause, 'Join them, like "name>=1,<2".', spec.where)

    def build(self) -> Recipe:
        dependencies = {name: tuple(entries) for name, entries in self._dependencies.items()}
        return Recipe(
            dependencies=dependencies, conda=self._conda, places=self._places, **self.settings
        )


def is_package_key(key: Text) -> bool:
    """Return whether the key names a known package, which may stand outside `packages`."""
    name = values.key_name(key)
    return name not in KEYS and name not in ALIASES and known_package(name) is not None


def read_recipe(fields: Mapping[Text, Node]) -> Recipe:
    """Read the keys of one file, or of one cell of a matrix."""
    builder = _RecipeBuilder()
    settings = Fields({key: value for key, value in fields.items() if not is_package_key(key)})
    nodes: dict[str, Node] = {}
    key_places: dict[str, Location] = {}
    for key, node in values.keyed(settings, KEYS, ALIASES).items():
        if key in _LISTS and isinstance(node, Text) and node.lower() in values.NO:
            continue  # `pip: none` is an empty list
        nodes[key], key_places[key] = node, key.where
        if key in READERS:
            builder.read_setting(key, node)

    if builder.settings.get("torch"):
        _, cuda = values.split_build(values.word(nodes["torch"]))
        builder.imply_cuda(cuda, key_places["torch"])
    # `gpus: none` means the CPU, but `gpus: []` says nothing.
    if builder.settings.get("gpus") == () and nodes["gpus"] and not builder.settings.get("cuda"):
        builder.imply_cuda(CPU, key_places["gpus"])

    for dependency in read_dependencies(nodes.get("packages", Text())):
        refuse_near_miss(dependency)
        builder.add(dependency)
    for dependency in read_dependencies(nodes.get("pip", Text())):
        builder.add(dependency)
    for key, node in fields.items():
        if is_package_key(key):
            builder.add(read_package(key, node))
    for spec in read_conda(nodes.get("conda", Text())):
        builder.add_conda(spec)
    return builder.build()
