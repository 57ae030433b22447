"""Find entries: in the user's tables, then in the user's catalogs, then in the shipped one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.document import Fields, Items, Node, Text, read_document
from envbuild.core.errors import InputError, Location
from envbuild.core.resources import shipped
from envbuild.core.tables import FORMAT, own_files, own_rows, parse_row
from envbuild.knowledge.catalog.entries import Bound, KnownPackage

ENTRY = "package.yaml"
# The libraries of envbuild's first release. No more can be reserved, because a stored recipe that
# lists one under `conda` must stay readable.
_RESERVED = frozenset(
    {"knn-cuda", "pointnet2-ops", "pytorch3d"}
    | {"torch-cluster", "torch-scatter", "torch-sparse", "torch-spline-conv"}
)


@dataclass(frozen=True)
class Catalog:
    """This holds the entries and bounds of one or more catalogs."""

    # Of two entries with one name, the earlier counts.
    entries: tuple[KnownPackage, ...] = ()
    bounds: tuple[Bound, ...] = ()

    def __add__(self, other: "Catalog") -> "Catalog":
        return Catalog(self.entries + other.entries, self.bounds + other.bounds)


def _read_entry(folder: Path) -> Catalog:
    """Read one library's folder."""
    tree, _ = read_document(folder / ENTRY)
    if not isinstance(tree, Fields):
        raise InputError("an entry is `key: value` lines", "Start with `format: 1`.", tree.where)
    version = tree.pop(Text("format"), FORMAT)
    if version != FORMAT:
        cause = f"this envbuild reads entries of format {FORMAT} only"
        raise InputError(cause, "Upgrade envbuild.", getattr(version, "where", None))
    bounds_node = tree.pop(Text("bounds"), None)
    tree.setdefault(Text.at("name", tree.where), Text.at(folder.name, tree.where))
    entry = parse_row(KnownPackage, tree).in_folder(folder)
    for release in entry.releases:
        for name in release.patches or ():
            if not (folder / "patches" / name).is_file():
                cause = f"there is no file patches/{name}"
                raise InputError(cause, "Correct the name.", tree.where)
    if entry.check() and not entry.modules:
        cause = "an entry with a check.py must say which module it tests"
        raise InputError(cause, "Add `modules: [NAME]`.", tree.where)
    return Catalog((entry,), _read_bounds(bounds_node, entry.name))


def _read_bounds(node: Node | None, package: str) -> tuple[Bound, ...]:
    """Read an entry's list of bounds, or its single one. They hold only beside that package."""
    if not node:
        return ()
    rows = node if isinstance(node, Items) else [node]
    # Every environment has torch, so its bounds wait for no package.
    condition = {"package": None if package == "torch" else package}
    return tuple(parse_row(Bound, row).model_copy(update=condition) for row in rows)


def _read_catalog(folder: Path) -> Catalog:
    if not folder.is_dir() or (folder / ENTRY).exists():
        fix = f"ENVBUILD_CATALOG lists folders that hold NAME/{ENTRY}."
        raise InputError("this is no folder of catalog entries", fix, Location(str(folder)))
    catalog = Catalog()
    for file in sorted(folder.glob(f"*/{ENTRY}")):
        catalog += _read_entry(file.parent)
    return catalog


def _own_folders() -> list[Path]:
    return own_files("ENVBUILD_CATALOG", "catalog")


@cache
def own_catalog() -> Catalog:
    """Return the rows of the user's tables, and then the entries of the user's catalogs."""
    catalog = Catalog(own_rows(KnownPackage), own_rows(Bound))
    for folder in _own_folders():
        catalog += _read_catalog(folder)
    return catalog


@cache
def _all_catalogs() -> Catalog:
    return own_catalog() + _read_catalog(shipped("catalog"))


def entry_files(name: str) -> list[Path]:
    """Return the file of this name in each entry that has one. The user's entries come first."""
    files = []
    for folder in (*_own_folders(), shipped("catalog")):
        files += sorted(folder.glob(f"*/{name}"))
    return files


def by_name(entries: Iterable[KnownPackage]) -> dict[str, KnownPackage]:
    """Index entries by each of their names. Of two with one name, the earlier counts."""
    index = {}
    for entry in reversed(list(entries)):
        for name in (entry.name, *entry.aliases, *entry.other_names, *entry.builds):
            index[name] = entry
    return index


@cache
def known_packages() -> dict[str, KnownPackage]:
    """Return every entry, by each of its names."""
    return by_name(_all_catalogs().entries)


def known_package(name: str) -> KnownPackage | None:
    """Return the entry that has this name, in any spelling."""
    return known_packages().get(canonicalize_name(name))


def is_reserved(entry: KnownPackage) -> bool:
    """Return whether a recipe is refused for listing it under `conda`, or for misspelling it."""
    return entry.from_source and (entry.name in _RESERVED or entry in own_catalog().entries)


def bounds() -> tuple[Bound, ...]:
    """Return the bounds of all catalogs and tables."""
    return _all_catalogs().bounds


def library_checks() -> dict[str, str]:
    """Return the text of each check.py, by the top module that it tests.

    Entries of one module, such as mmcv and mmcv-full, share the first check among them.
    """
    checks = {}
    for entry in reversed(_all_catalogs().entries):
        text = entry.check()
        if text:
            checks[entry.modules[0].partition(".")[0]] = text
    return checks


def needing_device_code() -> frozenset[str]:
    """Return the names of the libraries that must hold device code in a CUDA environment."""
    return frozenset(name for name, entry in known_packages().items() if entry.cuda)
