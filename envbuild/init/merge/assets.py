"""Choose which of the code's downloads the recipe lists under `assets`."""

import posixpath
from collections.abc import Sequence

from envbuild.core.errors import Location
from envbuild.init.claims import AssetEntry, Claim, DownloadingCall
from envbuild.init.observations import Observation, left_out, may_download


def choose_assets(
    claims: Sequence[Claim],
) -> tuple[list[tuple[AssetEntry, Location]], list[Observation]]:
    """Return what a main script loads by name, and a report of every other download."""
    assets: dict[object, tuple[AssetEntry, Location]] = {}
    unlisted: list[tuple[Claim, DownloadingCall]] = []
    for claim in claims:
        if not isinstance(claim.value, DownloadingCall):
            continue
        entry = claim.value.entry
        if entry and claim.value.is_required:
            first_entry, where = assets.get(_slot(entry), (entry, claim.location))
            assets[_slot(entry)] = _with_files_of_both(first_entry, entry), where
        else:
            unlisted.append((claim, claim.value))

    listed = {_kind_and_source(entry) for entry, _ in assets.values()}
    observations = []
    for claim, call in unlisted:
        entry, is_required = call.entry, call.is_required
        if not entry:
            observations.append(
                may_download(claim.subject, claim.location, is_required=is_required)
            )
        elif _kind_and_source(entry) not in listed:
            kind, source = _kind_and_source(entry)
            cause = f"the asset `{kind}: {source}`: no main script is sure to load it"
            observations.append(left_out(cause, claim.location))
    return list(assets.values()), observations


def _kind_and_source(entry: AssetEntry) -> tuple[str, str]:
    """Return an entry's first key and value, such as ("timm", "resnet50")."""
    kind = next(iter(entry))
    return kind, str(entry[kind])


def _slot(entry: AssetEntry) -> object:
    """Return what two entries share if they land in the same place of the environment."""
    kind, source = _kind_and_source(entry)
    if kind == "torch_hub":
        return kind, entry.get("to") or posixpath.basename(source.partition("?")[0])
    return kind, source, entry.get("rev")


def _with_files_of_both(first: AssetEntry, second: AssetEntry) -> AssetEntry:
    """Join two entries, such as a model's tokenizer and its weights. No `files` means all."""
    entry = {key: value for key, value in first.items() if key != "files"}
    if "files" in first and "files" in second:
        entry["files"] = tuple(sorted({*first["files"], *second["files"]}))
    return entry
