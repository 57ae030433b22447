"""Write the recipe's text, with where each line came from."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path

from envbuild.core.document import parse_document
from envbuild.core.errors import Location
from envbuild.core.files import write_whole
from envbuild.core.report import Finding
from envbuild.core.secrets import redact
from envbuild.init.clues import AssetEntry, Clues
from envbuild.init.history import Day
from envbuild.init.recipe_file import sealed
from envbuild.knowledge.catalog.search import known_package
from envbuild.knowledge.compat.gpus import Gpu
from envbuild.solve.plan.choice import BuildQuery, Choice, choose
from envbuild.solve.plan.contents import tied_to_torch
from envbuild.solve.recipe import values
from envbuild.solve.recipe.dependencies import Dependency
from envbuild.solve.recipe.model import Recipe, read_recipe
from envbuild.solve.recipe.repository import Remark

_HEADINGS = {
    "not-placed": "Not placed:",
    "changed": "Chosen within what the repository allows:",
    "download": "Downloads that `assets` does not cover:",
    "left-out": "Not needed:",
}
_MOST_COMMENTS = 100
_MOST_HASHES = 200
# Marks a package that no main script needs.
OPTIONAL = "(optional)"


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _scalar(text: str) -> str:
    """Quoted unless every YAML reader takes it as this very text."""
    plain = re.fullmatch(r"([a-zA-Z]|\./)[\w./=<>+-]*( \w+)*|\d+\.\d+\.\d+", text, re.ASCII)
    if plain and text.lower() not in ("null", "true", "false", "yes", "no", "on", "off"):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _line(text: str, comment: Location | str) -> str:
    return f"{text:<34}  # {_printable(str(comment))}"


def with_comment(line: str, requirement: str | None, comment: str) -> str:
    """An item of a list, with another requirement or as a comment itself."""
    item, _, earlier = line.partition("  # ")
    item = f"  - {_scalar(requirement)}" if requirement else f"  # {item.strip()}"
    return _line(item, f"{earlier}; {comment}")


def is_optional(body: str, line: int) -> bool:
    """`line` counts from the top of the file, where the seal stands."""
    return OPTIONAL in body.split("\n")[line - 2]


def _with_lines(body: str, key: str, lines: Iterable[str]) -> str:
    """Append lines to a section of an unedited recipe. A new section goes at the end."""
    before, heading, after = body.partition(f"\n\n{key}:\n")
    if not heading:
        return "\n".join([body.rstrip(), *_section(key, lines), ""])
    listed = list(takewhile(lambda line: line.startswith(" "), after.split("\n")))
    rest = after.split("\n")[len(listed) :]
    return before + heading + "\n".join([*listed, *lines, *rest])


def _remark(remark: Remark) -> str:
    fields = {"name": remark.name, "module": remark.module, "at": str(remark.source or "")}
    fields["what"] = redact(remark.what)
    parts = [f"{key}: {_scalar(_printable(value))}" for key, value in fields.items() if value]
    return f"  - {{{', '.join(parts)}}}"


def with_remark(body: str, remark: Remark) -> str:
    """Record a gap or a departure. Both stand below the packages, so no package's line moves."""
    return _with_lines(body, "gaps" if remark.name else "departures", [_remark(remark)])


def leave_out(file: Path, body: str, line: int, name: str, what: str) -> str:
    """Turn a line of an unedited recipe into a comment and a gap, and return the new text."""
    lines = body.split("\n")
    lines[line - 2] = with_comment(lines[line - 2], None, "left out, see `gaps`")
    text = sealed(with_remark("\n".join(lines), Remark(what, name=name)))
    write_whole(file, text)
    return text


def add_apt(file: Path, body: str, reasons: Mapping[str, str]) -> None:
    """Add packages to an unedited recipe. Each one's reason becomes its comment."""
    added = [_line(f"  - {name}", why) for name, why in reasons.items()]
    write_whole(file, sealed(_with_lines(body, "apt", added)))


def add_variable(file: Path, body: str, name: str, value: str, why: str) -> None:
    added = [_line(f"  {name}: {_scalar(value)}", why)]
    write_whole(file, sealed(_with_lines(body, "env", added)))


def read_back(text: str, file: Path) -> Recipe:
    return read_recipe(values.mapping(parse_document(text, str(file))[0], "torch: 2.3.1"))


def _package(dependency: Dependency) -> str:
    if (origin := dependency.origin) is None:
        return _scalar(dependency.specifier.removeprefix("==") or "any")
    address = f"./{origin.address}" if origin.kind == "path" and origin.address != "." else None
    if origin.digests:
        address = f"{origin.address}#" + "&".join(origin.digests).replace(":", "=")
    details = {origin.kind: address or origin.address, "rev": origin.rev, "subdir": origin.subdir}
    parts = [f"{key}: {_scalar(value)}" for key, value in details.items() if value]
    parts += ["port: true"] if dependency.port else []
    for key, words in (("headers", dependency.headers), ("arguments", dependency.arguments)):
        parts += [f"{key}: [{', '.join(map(_scalar, words))}]"] if words else []
    variables = ", ".join(f"{name}: {_scalar(value)}" for name, value in dependency.env.items())
    return "{" + ", ".join([*parts, *([f"env: {{{variables}}}"] if variables else [])]) + "}"


def _asset(entry: AssetEntry) -> str:
    parts = [
        f"{key}: {_scalar(one) if isinstance(one, str) else json.dumps(one)}"
        for key, one in entry.items()
    ]
    return "{" + ", ".join(parts) + "}" if parts[1:] else parts[0]


def _section(key: str, lines: Iterable[str]) -> list[str]:
    listed = list(lines)
    return ["", f"{key}:", *listed] if listed else []


def _comments(findings: list[Finding]) -> Iterator[str]:
    for code, heading in _HEADINGS.items():
        chosen = [finding for finding in findings if finding.code == code and not finding.kind]
        yield from ("#", f"# {heading}") if chosen else ()
        for finding in chosen[:_MOST_COMMENTS]:
            text = _printable(f"{Location(finding.file or '.', finding.line)}: {finding.cause}")
            yield from textwrap.wrap(
                text, 100, initial_indent="#   ", subsequent_indent="#     ", break_on_hyphens=False
            )
        if chosen[_MOST_COMMENTS:]:
            yield f"#   and {len(chosen) - _MOST_COMMENTS} more"


def _departures(findings: Iterable[Finding]) -> list[Remark]:
    departures = []
    for finding in findings:
        if finding.kind == "departure":
            departures.append(Remark(finding.cause, Location(finding.file or ".", finding.line)))
    if rest := departures[_MOST_COMMENTS:]:
        more = Remark(f"{len(rest)} more, which `envbuild init --force` lists")
        return [*departures[:_MOST_COMMENTS], more]
    return departures


def _hashes(clues: Clues) -> list[str]:
    """List the hashes, or else their files: an export of Poetry has more than a recipe holds."""
    if sum(map(len, clues.hashes.values())) > _MOST_HASHES:
        return [f"  - {_scalar(file)}" for file in sorted(clues.files_with_hashes)]
    lines = []
    for pin, digests in clues.hashes.items():
        lines.append(f"  {_scalar(pin)}: [{', '.join(map(_scalar, sorted(digests)))}]")
    return lines


def _about_the_repository(clues: Clues) -> list[str]:
    gaps = [gap for name, gap in clues.gaps.items() if name not in clues.dependencies]
    lines = _section("gaps", map(_remark, gaps))
    lines += _section("departures", map(_remark, _departures(clues.findings)))
    indexes = []
    for (kind, address), where in clues.indexes.items():
        indexes.append(_line(f"  - {kind}: {_scalar(address)}", where))
    lines += _section("indexes", indexes)
    lines += _section("hashes", _hashes(clues))
    read = [f'  {_scalar(name)}: "{checksum}"' for name, checksum in clues.read_from.items()]
    return lines + (_section("read_from", read) or ["", "read_from: {}"])


def recipe_text(
    clues: Clues, choice: Choice, gpus: tuple[Gpu, ...], driver: str | None, day: Day | None
) -> str:
    build = choice.build
    lines = [
        "# `envbuild make .` builds it; `envbuild run .` works in it.",
        *_comments(clues.findings),
        "",
        f"python: {_scalar(choice.python)}",
        f"cuda: {_scalar(build.cuda or 'cpu')}",
        f"torch: {build.torch}",
    ]
    said = BuildQuery(build.cuda or "cpu", f"=={build.torch}", None, choice.python, gpus=gpus)
    unprompted = choose(BuildQuery(**{**vars(said), "packages": tied_to_torch(clues.dependencies)}))
    if unprompted is None or str(unprompted.build) != str(build):
        lines.append(f"torch_from: {build.source}")
    if gpus:
        lines.append(f"gpus: [{', '.join(_scalar(gpu.name) for gpu in gpus)}]")
    elif build.cuda:
        lines.append("# gpus: [RTX 4090]   # with none, extensions compile for all of torch's")
    if driver:
        lines.append(f"driver: {_scalar(driver)}")
    if day:
        lines.append(_line(f"as_of: {day.date}", day.why))
    lines += ["", "project: ."]
    if where := clues.compiles_at_run_time:
        lines.append(_line("dev: true", f"{where} compiles while it runs"))

    def item(name: str, text: str, where: Location) -> str:
        return _line(
            f"  - {_scalar(text)}", where if name in clues.required else f"{where} {OPTIONAL}"
        )

    compiled, plain = [], []
    for name, dependency in sorted(clues.dependencies.items()):
        if dependency.origin or ((known := known_package(name)) and known.follows_torch):
            said_at = f"{dependency.where} {OPTIONAL}" if name in clues.unused else dependency.where
            compiled.append(_line(f"  {_scalar(name)}: {_package(dependency)}", said_at))
        else:
            plain.append(item(name, dependency.requirement, dependency.where))
    conda = (spec for name, spec in sorted(clues.conda.items()) if name not in clues.dependencies)
    lines += _section("packages", compiled)
    lines += _section("pip", plain)
    lines += _section("conda", (item(one.name, str(one), one.where) for one in conda))
    lines += _section("apt", (_line(f"  - {name}", at) for name, at in sorted(clues.apt.items())))
    lines += _section("assets", (_line(f"  - {_asset(one)}", at) for one, at in clues.assets))
    lines += _about_the_repository(clues)
    return sealed("\n".join(lines) + "\n")
