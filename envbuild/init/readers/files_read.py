"""Keep a reader from reading a file twice, when several files or commands name it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from envbuild.core.errors import Location
from envbuild.init.claims import Claim, FileRead, Trust


@dataclass(frozen=True)
class FilesRead:
    """The files that have been read with at least a certain trust. Each reader makes its own.

    A file that optional instructions named is read again if the main instructions name it.
    """

    _trust_of: dict[str, Trust]
    trust: Trust = Trust.MAIN

    @classmethod
    def by(cls, claims: Iterable[Claim]) -> Self:
        """Start from the files that earlier readers have read."""
        trust_of = {}
        for claim in claims:
            if isinstance(claim.value, FileRead):
                trust_of[claim.subject] = claim.trust
        return cls(trust_of)

    def at(self, trust: Trust) -> Self:
        """Return a view of the same files for lines of another trust."""
        return replace(self, trust=trust)

    def __contains__(self, name: str) -> bool:
        return name in self._trust_of and self._trust_of[name] >= self.trust

    def names(self) -> list[str]:
        """List the files in alphabetical order."""
        return sorted(name for name in self._trust_of if name in self)

    def add(self, name: str) -> Claim:
        """Note that a file is being read, and return the claim that tells later readers."""
        self._trust_of[name] = self.trust
        return Claim(name, FileRead(), Location(name))
