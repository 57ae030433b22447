"""Write a new recipe's text, with a comment on where each line came from."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Set
from pathlib import Path

from envbuild.core.errors import Location
from envbuild.core.platform import Platform
from envbuild.core.report import Finding
from envbuild.init.claims import AssetEntry
from envbuild.init.history import PaperDate
from envbuild.init.necessity import goes_under_packages
from envbuild.init.needs import Needs
from envbuild.init.observations import (
    CHANGED,
    DOWNLOAD,
    FROM_MARK,
    GUESSED,
    LEFT_OUT,
    NOT_PLACED,
    findings_of,
    gaps_of,
    location_of,
)
from envbuild.init.recipe_file import commented, printable, remark_line, scalar, sealed, section
from envbuild.knowledge.compat.builds import CPU
from envbuild.solve.plan.choice import BuildQuery, Choice, choose
from envbuild.solve.plan.requirements import tied_to_torch
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.origins import Origin
from envbuild.solve.recipe.repository import Remark

_HEADINGS = {
    GUESSED: "Guessed:",
    NOT_PLACED: "Not placed:",
    CHANGED: "Chosen within what the repository allows:",
    DOWNLOAD: "Downloads that `assets` does not cover:",
    LEFT_OUT: "Not needed:",
}
# A recipe has a limit on its size.
_MOST_FINDINGS = 100
_MOST_HASHES = 200


def recipe_text(
    needs: Needs,
    choice: Choice,
    target: BuildQuery,
    date: PaperDate | None,
    *,
    optional: Set[str],
    fingerprints: Mapping[str, str],
    source: Path | None = None,
) -> str:
    """Return the whole file. `optional` names the packages that no main script needs."""
    findings = findings_of(needs.observations)
    lines = [
        "# `envbuild make .` builds it; `envbuild run .` works in it.",
        *([printable(f"{FROM_MARK}{source.expanduser().resolve()}")] if source else []),
        *_comment_block(findings),
        "",
        *_version_lines(needs, choice, target, date),
        "",
        "project: .",
    ]
    if needs.compiles_at_run_time:
        lines.append(commented("dev: true", f"{needs.compiles_at_run_time} compiles while it runs"))
    lines += _package_sections(needs, optional)

    variables = []
    for name, value in needs.variables.items():
        variables.append(commented(f"  {name}: {scalar(value)}", value.where))
    lines += section("env", variables)
    apt = [commented(f"  - {name}", where) for name, where in sorted(needs.apt.items())]
    lines += section("apt", apt)
    assets = [commented(f"  - {_asset(entry)}", where) for entry, where in needs.assets]
    lines += section("assets", assets)

    gaps = [gap for gap in gaps_of(needs.observations) if gap.name not in needs.dependencies]
    lines += section("gaps", map(remark_line, gaps))
    lines += section("departures", map(remark_line, _departures(findings)))
    lines += section("indexes", _index_lines(needs))
    lines += section("hashes", _hash_lines(needs))
    read_from = [f'  {scalar(name)}: "{checksum}"' for name, checksum in fingerprints.items()]
    # The key is always there, because its absence marks the recipe of an earlier envbuild.
    lines += section("read_from", read_from) or ["", "read_from: {}"]
    return sealed("\n".join(lines) + "\n")


def _comment_block(findings: list[Finding]) -> Iterator[str]:
    """Yield the findings that are neither gaps nor departures, as comments under headings."""
    for code, heading in _HEADINGS.items():
        listed = [finding for finding in findings if finding.code == code and not finding.kind]
        if listed:
            yield from ("#", f"# {heading}")
        for finding in listed[:_MOST_FINDINGS]:
            text = printable(f"{location_of(finding)}: {finding.cause}")
            yield from textwrap.wrap(
                text, 100, initial_indent="#   ", subsequent_indent="#     ", break_on_hyphens=False
            )
        if len(listed) > _MOST_FINDINGS:
            yield f"#   and {len(listed) - _MOST_FINDINGS} more"


def _version_lines(
    needs: Needs, choice: Choice, target: BuildQuery, date: PaperDate | None
) -> Iterator[str]:
    """Yield the keys that say which torch to take, and for which machine and day."""
    build = choice.build
    yield f"python: {scalar(choice.python)}"
    yield f"cuda: {scalar(build.cuda or CPU)}"
    yield f"torch: {build.torch}"
    if not _is_default_source(needs, choice, target):
        yield f"torch_from: {build.source}"
    if target.gpus:
        yield f"gpus: [{', '.join(scalar(gpu.name) for gpu in target.gpus)}]"
    elif build.cuda:
        yield "# gpus: [RTX 4090]   # with none, extensions compile for all of torch's"
    if target.platform is Platform.AARCH64:
        yield f"platform: {target.platform}"
    if target.driver:
        yield f"driver: {scalar(target.driver)}"
    if date:
        yield commented(f"as_of: {date.date}", date.why)


def _is_default_source(needs: Needs, choice: Choice, target: BuildQuery) -> bool:
    """Return whether a recipe without `torch_from` would get the same build."""
    query = BuildQuery(
        cuda=choice.build.cuda or CPU,
        torch=f"=={choice.build.torch}",
        python=choice.python,
        gpus=target.gpus,
        platform=target.platform,
        packages=tied_to_torch(dict(needs.dependencies)),
    )
    default = choose(query)
    return default is not None and str(default.build) == str(choice.build)


def _package_sections(needs: Needs, optional: Set[str]) -> list[str]:
    def line(name: str, entry: str, where: Location) -> str:
        return commented(entry, f"{where} (optional)" if name in optional else where)

    packages, pip, conda = [], [], []
    for name, dependency in sorted(needs.dependencies.items()):
        if goes_under_packages(dependency):
            entry = f"  {scalar(name)}: {_package_value(dependency)}"
            packages.append(line(name, entry, dependency.where))
        else:
            pip.append(line(name, f"  - {scalar(dependency.requirement)}", dependency.where))
    for name, spec in sorted(needs.conda.items()):
        if name not in needs.dependencies:
            conda.append(line(name, f"  - {scalar(str(spec))}", spec.where))
    return [*section("packages", packages), *section("pip", pip), *section("conda", conda)]


def _package_value(dependency: Dependency) -> str:
    """Write what follows a name under `packages`: a version, or a source and how to build it."""
    origin = dependency.origin
    if origin is None:
        return scalar(dependency.specifier.removeprefix("==") or "any")
    parts = [f"{origin.kind}: {scalar(_address(origin))}"]
    for key, value in (("rev", origin.rev), ("subdir", origin.subdir)):
        if value:
            parts.append(f"{key}: {scalar(value)}")
    if dependency.port:
        parts.append("port: true")
    for key, words in (("headers", dependency.headers), ("arguments", dependency.arguments)):
        if words:
            parts.append(f"{key}: [{', '.join(map(scalar, words))}]")
    if dependency.env:
        variables = [f"{name}: {scalar(value)}" for name, value in dependency.env.items()]
        parts.append(f"env: {_braces(variables)}")
    return _braces(parts)


def _address(origin: Origin) -> str:
    if origin.digests:
        return f"{origin.address}#" + "&".join(origin.digests).replace(":", "=")
    if origin.kind == "path" and origin.address != "." and not origin.address.startswith("/"):
        return f"./{origin.address}"
    return origin.address


def _asset(entry: AssetEntry) -> str:
    parts = []
    for key, value in entry.items():
        parts.append(f"{key}: {scalar(value) if isinstance(value, str) else json.dumps(value)}")
    return parts[0] if len(parts) == 1 else _braces(parts)


def _braces(parts: list[str]) -> str:
    return "{" + ", ".join(parts) + "}"


def _departures(findings: list[Finding]) -> list[Remark]:
    departures = []
    for finding in findings:
        if finding.kind == "departure":
            departures.append(Remark(finding.cause, location_of(finding)))
    if len(departures) > _MOST_FINDINGS:
        rest = f"{len(departures) - _MOST_FINDINGS} more, which `envbuild init --force` lists"
        return [*departures[:_MOST_FINDINGS], Remark(rest)]
    return departures


def _index_lines(needs: Needs) -> Iterator[str]:
    for (kind, address), where in needs.indexes.items():
        yield commented(f"  - {kind}: {scalar(address)}", where)


def _hash_lines(needs: Needs) -> Iterator[str]:
    """Yield the hashes, or else their files: an export of Poetry has more than a recipe holds."""
    if sum(len(digests) for digests in needs.hashes.values()) > _MOST_HASHES:
        yield from (f"  - {scalar(file)}" for file in sorted(needs.files_with_hashes))
        return
    for pin, digests in needs.hashes.items():
        yield f"  {scalar(pin)}: [{', '.join(map(scalar, sorted(digests)))}]"
