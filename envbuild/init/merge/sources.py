"""Choose among whole sources, so that the lines of a stale file are not mixed into a live one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from envbuild.core.errors import Location
from envbuild.init.claims import (
    Claim,
    LockedVersion,
    NamedElsewhere,
    OwnName,
    PackageSource,
    Standing,
    StatedVersion,
    Trust,
    Wanted,
    WantedFromApt,
    reported,
)
from envbuild.init.observations import changed
from envbuild.knowledge.compat.versions import overlap
from envbuild.knowledge.names.python import pip_name
from envbuild.solve.recipe.dependencies import Dependency

# What one file says of each package's version. A README may offer several.
_Versions = dict[str, list[Dependency]]


def without_stale_sources(claims: Sequence[Claim]) -> list[Claim]:
    """Set aside each file that the README has retired, or that contradicts a surer source.

    A file contradicts another if they cannot agree on torch. A lock also does so by any other pin,
    because that shows it to be out of date.
    """
    standings = {c.subject: c.value.standing for c in claims if isinstance(c.value, PackageSource)}
    versions = {file: _versions_in(claims, file, standings[file]) for file in standings}
    accepted: list[_Versions] = []
    stale: dict[str, str] = {}
    for file in sorted(standings, key=standings.__getitem__):
        standing = standings[file]
        names = list(versions[file]) if standing is Standing.LOCK else ["torch"]
        why = _contradiction(versions[file], accepted, names)
        if standing is Standing.RETIRED and any(accepted):
            stale[file] = "the README names it only in a part that is no longer in use"
        elif why and standing is not Standing.INSTRUCTED:
            stale[file] = why
        else:
            accepted.append(versions[file])

    kept = [claim for claim in claims if claim.location.file not in stale]
    kept += set_aside(claim for claim in claims if claim.location.file in stale)
    for file, why in stale.items():
        cause = f"this file was set aside, because {why}; `init --from {file}` follows it"
        kept.append(reported(changed(cause, Location(file))))
    return kept


def set_aside(claims: Iterable[Claim]) -> Iterator[Claim]:
    """Keep of a source only what holds for any versions: names, folders and system libraries."""
    for claim in claims:
        if isinstance(claim.value, WantedFromApt | OwnName):
            yield claim
        elif isinstance(claim.value, Wanted):
            dependency = claim.value.dependency
            if dependency.origin and dependency.origin.kind == "path":
                yield claim
            else:
                named = NamedElsewhere(replace(dependency, specifier="", marker=""))
                yield replace(claim, value=named, trust=Trust.MAIN)


def _versions_in(claims: Sequence[Claim], file: str, standing: Standing) -> _Versions:
    """Collect what a file installs. A document's sentences about torch are too vague to count."""
    versions: _Versions = {}
    for claim in claims:
        if claim.location.file != file or claim.trust is not Trust.MAIN:
            continue
        if isinstance(claim.value, Wanted | LockedVersion):
            dependency = claim.value.dependency
        elif isinstance(claim.value, StatedVersion) and claim.subject == "torch":
            if standing is Standing.INSTRUCTED:
                continue
            dependency = Dependency("torch", claim.location, claim.value.version)
        else:
            continue
        public = replace(dependency, specifier=dependency.specifier.partition("+")[0])
        versions.setdefault(pip_name(dependency.name), []).append(public)
    return versions


def _contradiction(own: _Versions, others: list[_Versions], names: list[str]) -> str | None:
    """Say how a file disagrees with one of the others about one of these packages, if it does."""
    for other in others:
        for name in names:
            pairs = [(a, b) for a in own.get(name, ()) for b in other.get(name, ())]
            if pairs and not any(overlap(a.specifier, b.specifier) for a, b in pairs):
                ours, theirs = pairs[0]
                return f"its {ours.requirement} contradicts {theirs.requirement} of {theirs.where}"
    return None
