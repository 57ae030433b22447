"""Find entries: in the user's tables, then in the user's catalogs, then in the shipped one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.document import Fields, Items, Text, read_document
from envbuild.core.errors import InputError, Location
from envbuild.core.resources import shipped
from envbuild.core.tables import FORMAT, own_files, own_rows, parse_row
from envbuild.knowledge.catalog.entries import Bound, KnownPackage

ENTRY = "package.yaml"
# Those of the first release. No more can join them: a stored recipe must stay readable.
_RESERVED = frozenset(
    {"knn-cuda", "pointnet2-ops", "pytorch3d"}
    | {"torch-cluster", "torch-scatter", "torch-sparse", "torch-spline-conv"}
)


@dataclass(frozen=True)
class Catalog:
    # Of two for one name, the earlier counts.
    entries: tuple[KnownPackage, ...] = ()
    bounds: tuple[Bound, ...] = ()

    def __add__(self, other: "Catalog") -> "Catalog":
        return Catalog(self.entries + other.entries, self.bounds + other.bounds)


def _read_entry(folder: Path) -> Catalog:
    tree, _ = read_document(folder / ENTRY)
    if not isinstance(tree, Fields):
        raise InputError("an entry is `key: value` lines", "Start with `format: 1`.", tree.where)
    if (version := tree.pop(Text("format"), FORMAT)) != FORMAT:
        cause = f"this envbuild reads entries of format {FORMAT} only"
        raise InputError(cause, "Upgrade envbuild.", getattr(version, "where", None))
    limits = tree.pop(Text("bounds"), None)
    tree.setdefault(Text.at("name", tree.where), Text.at(folder.name, tree.where))
    entry = parse_row(KnownPackage, tree).in_folder(folder)
    for name in (name for release in entry.releases for name in release.patches or ()):
        if not (folder / "patches" / name).is_file():
            raise InputError(f"there is no file patches/{name}", "Correct the name.", tree.where)
    if entry.check() and not entry.modules:
        cause = "an entry with a check.py must say which module it tests"
        raise InputError(cause, "Add `modules: [NAME]`.", tree.where)
    # Every environment has torch, so its bounds wait for no package.
    beside = {"package": None if entry.name == "torch" else entry.name}
    rows = limits if isinstance(limits, Items) else [limits] if limits else []
    return Catalog((entry,), tuple(parse_row(Bound, one).model_copy(update=beside) for one in rows))


def _read_catalog(folder: Path) -> Catalog:
    if not folder.is_dir() or (folder / ENTRY).exists():
        fix = f"ENVBUILD_CATALOG lists folders that hold NAME/{ENTRY}."
        raise InputError("this is no folder of catalog entries", fix, Location(str(folder)))
    return sum((_read_entry(file.parent) for file in sorted(folder.glob(f"*/{ENTRY}"))), Catalog())


@cache
def own_catalog() -> Catalog:
    folders = own_files("ENVBUILD_CATALOG", "catalog")
    return sum(map(_read_catalog, folders), Catalog(own_rows(KnownPackage), own_rows(Bound)))


@cache
def _whole() -> Catalog:
    return own_catalog() + _read_catalog(shipped("catalog"))


def entry_files(name: str) -> list[Path]:
    """The file of this name in each entry that has one. The user's entries come first."""
    folders = [*own_files("ENVBUILD_CATALOG", "catalog"), shipped("catalog")]
    return [file for folder in folders for file in sorted(folder.glob(f"*/{name}"))]


def by_name(entries: Iterable[KnownPackage]) -> dict[str, KnownPackage]:
    """And by each of their other names."""
    return {
        name: one
        for one in list(entries)[::-1]
        for name in (one.name, *one.aliases, *one.other_names, *one.builds)
    }


@cache
def known_packages() -> dict[str, KnownPackage]:
    return by_name(_whole().entries)


def known_package(name: str) -> KnownPackage | None:
    return known_packages().get(canonicalize_name(name))


def is_reserved(entry: KnownPackage) -> bool:
    """Whether a recipe is refused for listing it under `conda`, or for nearly spelling it."""
    return entry.from_source and (entry.name in _RESERVED or entry in own_catalog().entries)


def bounds() -> tuple[Bound, ...]:
    return _whole().bounds


def library_checks() -> dict[str, str]:
    """The text of each check, by the module that it tests. Entries of one module share theirs."""
    checks = ((entry, entry.check()) for entry in _whole().entries[::-1])
    return {entry.modules[0].partition(".")[0]: text for entry, text in checks if text}


def needing_device_code() -> frozenset[str]:
    return frozenset(name for name, entry in known_packages().items() if entry.cuda)
