"""A delta holds the files that an earlier bundle lacks, and the script that puts both together."""

from dataclasses import replace
from pathlib import Path

from envbuild.core.errors import InputError, Location
from envbuild.core.events import warn
from envbuild.core.templates import render
from envbuild.ship.bundle.forms import DELTA_SUFFIX
from envbuild.ship.bundle.manifest import APPLY, CHANGED, PACKAGE_FOLDERS, identity_of
from envbuild.ship.bundle.members import BundleContents, describe, seal, text_member
from envbuild.ship.bundle.reading import open_bundle

# A delta's own manifest lists nothing to install. The new bundle's manifest is among its files.
_EMPTY_LISTS = dict.fromkeys(
    ("conda", "wheels", "system", "programs", "program_packages", "probe"), ()
)


def delta_contents(new: BundleContents, since: Path) -> BundleContents:
    """Return the delta that turns the bundle at `since` into `new`."""
    with open_bundle(since) as old:
        old_name = old.manifest.name
        old_sums = old.resulting_sums()
    kept = {member.name for member in new.members if old_sums.get(member.name) == member.sha256}
    if not any(name.startswith(PACKAGE_FOLDERS) for name in kept):
        raise InputError(
            f"{old_name} is the wrong base: it shares no package with {new.manifest.name}",
            "Name the bundle that the target already has, or leave out --since.",
            Location(str(since)),
        )
    members = [
        replace(member, name=f"{CHANGED}/{member.name}")
        for member in new.members
        if member.name not in kept
    ]
    share = sum(member.size for member in members) / sum(member.size for member in new.members)
    if share > 0.5:
        warn(f"the delta is {share:.0%} of the whole bundle: is {since} the right base?")
    manifest = new.manifest.model_copy(
        update={**_EMPTY_LISTS, "assets": {}, "kind": "delta", "base": identity_of(old_sums)}
    )
    script = render(
        "bundle/apply.sh",
        manifest=manifest,
        base_name=old_name,
        changed=CHANGED,
        seal=seal(members),
    )
    members.append(text_member(APPLY, script, executable=True))
    return describe(new.folder + DELTA_SUFFIX, manifest, members)
