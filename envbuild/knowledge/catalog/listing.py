"""Say of each known library where it comes from, and how far it is tested."""

from dataclasses import dataclass

from envbuild.knowledge.catalog.entries import Proof
from envbuild.knowledge.catalog.search import known_packages

_ORIGINS = {
    "index": "wheel",
    "torch": "with torch",
    "shipped": "envbuild",
    "git": "git",
    "sdist": "sdist",
    "paper": "the paper",
}
_PROOFS: dict[Proof, str] = {
    "checked": "known answer on a CPU",
    "imported": "imported",
    "partly-compiled": "partly compiled",
    "locked": "only locked",
    "stand-in": "only a stand-in was built, not the real source",
    "untested": "not tested",
}


@dataclass(frozen=True)
class ListedLibrary:
    """One row of `envbuild catalog`."""

    name: str
    origin: str
    proof: Proof
    proven_with: tuple[str, ...]

    @property
    def tested(self) -> str:
        """Say how far it is tested, and with which torch."""
        torches = f", with torch {', '.join(self.proven_with)}" if self.proven_with else ""
        return _PROOFS[self.proof] + torches


def list_libraries() -> list[ListedLibrary]:
    """Return a row for each entry of the catalogs, by name."""
    rows = []
    for name, entry in sorted(known_packages().items()):
        if name == entry.name:  # and not one of its other names
            rows.append(ListedLibrary(name, _ORIGINS[entry.kind], entry.proof, entry.proven_with))
    return rows
