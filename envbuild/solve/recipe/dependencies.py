"""Read the packages that a recipe asks for under `packages`, `pip` and `conda`."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name

from envbuild.core.document import Fields, Node, Text, missing_space, shown, suggest
from envbuild.core.errors import InputError, Location
from envbuild.knowledge.catalog.search import is_reserved, known_package, known_packages
from envbuild.solve.recipe import origins, values
from envbuild.solve.recipe.origins import Origin

ORIGINS = ("path", "git", "url", "sdist", "index")
# The keys of a package that is written as a mapping.
KEYS = (
    *("version", *ORIGINS, "rev", "subdir"),
    *("env", "patches", "port", "build_requires", "editable", "arguments", "headers"),
)
ALIASES = {
    **dict.fromkeys(("tag", "branch", "commit", "ref"), "rev"),
    "subdirectory": "subdir",
    "patch": "patches",
    "args": "arguments",
    **dict.fromkeys(("index_url", "find_links"), "index"),
}
# The parser of requirements recurses at each bracket.
_MAX_BRACKETS = 8


@dataclass(frozen=True)
class Dependency:
    """One entry for a Python package, with any settings for its build."""

    name: str
    where: Location
    specifier: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    origin: Origin | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    patches: tuple[Text, ...] = ()
    port: bool = False
    # None makes it editable if it lies in the recipe's `project`.
    editable: bool | None = None
    build_requires: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    # conda packages whose headers and libraries its build uses.
    headers: tuple[str, ...] = ()
    # `name: false` takes the package out of the recipe that this one extends.
    dropped: bool = False

    @property
    def changes_source(self) -> bool:
        """Return whether it has settings that take effect only in a build from source."""
        settings = (self.env, self.patches, self.port, self.arguments)
        return any((*settings, self.build_requires, self.headers))

    @property
    def requirement(self) -> str:
        """Return it as pip writes it, without the marker."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras}{self.specifier}"


@dataclass(frozen=True)
class CondaSpec:
    """One entry for a conda package. As a string, it is a match spec."""

    name: str
    where: Location
    version: str = ""
    build: str = ""
    dropped: bool = False

    def __str__(self) -> str:
        if self.build:
            return f"{self.name} {self.version or '*'} {self.build}"
        return f"{self.name} {self.version}" if self.version else self.name


def package_name(name: Text) -> str:
    """Normalise a package's name. An alias in the catalog gives the entry's own name."""
    try:
        plain = canonicalize_name(values.word(name), validate=True)
    except InvalidName:
        fix = "A name has letters, digits, `-`, `_` and `.`; its version follows a colon."
        raise InputError(f"{shown(name)} is not a package's name", fix, name.where) from None
    known = known_package(plain)
    return known.name if known and plain in known.aliases else plain


def requirement(line: Text) -> Dependency:
    """Read one line as pip takes it, or an address alone."""
    if line.startswith("-"):
        fix = "Indexes come from pip's settings, and `envbuild init` reads a requirements file."
        raise InputError(f"{shown(line)} is an option of pip, not a package", fix, line.where)
    if named := re.fullmatch(r"([\w.-]+)(\[[^]]*\])? *@ *((?:[\w+]+://|git\+|[./]).*)", line):
        return _at_address(named[3], line, name=named[1], extras=named[2] or "")
    if origins.is_address(line):
        return _at_address(line, line)
    # Accept conda's `name=1.2`, and `name 1.2`.
    return _parse_requirement(re.sub(r"^([\w.-]+)(?: *=| +)(?= *v?\d)", r"\1==", line), line)


def _at_address(written: str, line: Text, name: str = "", extras: str = "") -> Dependency:
    """Read an address that a marker may follow. Without a `name`, the address suggests one."""
    address, *marker = re.split(r" ;|; ", written, maxsplit=1)
    address = address.rstrip()
    origin = origins.from_address(Text.at(address, line.where))
    name = package_name(Text.at(name or origins.name_in(address), line.where))
    return replace(_parse_requirement(";".join((name + extras, *marker)), line), origin=origin)


def _parse_requirement(written: str, line: Text) -> Dependency:
    """Parse a standard requirement. An error shows `line`, which is what the user wrote."""
    try:
        parsed = Requirement(written if written.count("(") <= _MAX_BRACKETS else "")
    except InvalidRequirement:
        fix = missing_space(line) or 'Write it like "numpy<2", one package to an item.'
        raise InputError(f"{shown(line)} is not a requirement", fix, line.where) from None
    return Dependency(
        package_name(Text.at(parsed.name, line.where)),
        line.where,
        values.specifier(Text.at(str(parsed.specifier), line.where)),
        tuple(sorted(map(canonicalize_name, parsed.extras))),
        str(parsed.marker or ""),
    )


def _split_requirements(items: list[Node]) -> list[Text]:
    """Split the items at commas, but not within one requirement.

    YAML itself has split `[numpy>=1,<2]` and `[a[b,c]]` in two, so such pieces are joined again.
    """
    requirements: list[list[Text]] = []
    open_brackets = 0
    for item in map(values.text, items):
        pieces = [item] if origins.is_address(item) else values.words(item, ",\n")
        for piece in pieces:
            if requirements and (open_brackets > 0 or piece[0] in "<>=!~"):
                requirements[-1].append(piece)
            else:
                requirements.append([piece])
            open_brackets += piece.count("[") - piece.count("]")
    return [Text.at(",".join(pieces), pieces[0].where) for pieces in requirements]


def _source_in(fields: Mapping[str, Node], where: Location) -> Origin | None:
    """Read whichever of the keys in ORIGINS the package has."""
    if "path" in fields:
        return Origin("path", origins.path(fields["path"]))
    if "git" in fields:
        return origins.repository(values.text(fields["git"]))
    if "url" in fields:
        return origins.archive(values.text(fields["url"]))
    if "index" in fields:
        return origins.wheel_index(values.text(fields["index"]))
    if "sdist" in fields:
        specifier = values.specifier(values.word(fields["sdist"]))
        if not re.fullmatch(r"==[^,*]+", specifier):
            cause = "an sdist needs one exact version"
            raise InputError(cause, "Write it like `sdist: 1.6.3`.", fields["sdist"].where)
        return Origin("sdist", Text.at(specifier.removeprefix("=="), where))
    return None


def _origin(keyed: dict[Text, Node], where: Location) -> Origin | None:
    """Read a package's source with its `rev` and `subdir`. Refuse keys that do not go together."""
    sources = [key for key in keyed if key in ORIGINS]
    if len(sources) > 1:
        cause = f"a package has one source, and this has {' and '.join(sources)}"
        raise InputError(cause, "Keep one of them.", sources[1].where)
    fields = {str(key): value for key, value in keyed.items()}
    origin = _source_in(fields, where)
    if "index" in fields:
        for key in keyed:
            if key not in ("index", "version"):
                cause = f"a wheel from `index` is ready made, so it takes no `{key}`"
                raise InputError(cause, "Remove one of the two.", key.where)
    if "rev" in fields:
        if not origin or origin.kind != "git":
            raise InputError("`rev` goes with `git`", "Add `git: URL`.", fields["rev"].where)
        origin = replace(origin, rev=origins.rev(fields["rev"]))
    if "subdir" in fields:
        if not origin:
            cause = "`subdir` goes with a source"
            raise InputError(cause, "Add `git`, `url` or `path`.", fields["subdir"].where)
        origin = replace(origin, subdir=origins.subdir(fields["subdir"]))
    if origin and origin.kind != "wheels" and "version" in fields:
        cause = f"the version is that of the source under `{origin.kind}`"
        raise InputError(cause, "Remove `version`.", fields["version"].where)
    return origin


def _arguments(node: Node) -> Iterator[str]:
    """Yield the build's arguments. Each item is split as a shell would split it."""
    for item in map(values.text, values.items(node)):
        try:
            words = shlex.split(item)
        except ValueError:
            raise InputError("a quote is not closed", "Close it.", item.where) from None
        for word in words:
            if not (word.startswith("-") or "=" in word):
                fix = "Write it like --blas=openblas, or like cmake.build-type=Release."
                # It is not shown, because it may be the secret that follows a `--token`.
                cause = "one of these arguments is neither an option nor a setting"
                raise InputError(cause, fix, item.where)
            yield word


def read_package(key: Text, value: Node) -> Dependency:
    """Read `name: version`, `name: address`, `name: false`, or `name:` and a mapping."""
    name, bracket, _ = key.partition("[")
    dependency = Dependency(package_name(Text.at(name, key.where)), key.where)
    if bracket:  # it has extras
        dependency = requirement(key)
    if isinstance(value, Fields):
        return _with_settings(dependency, value)
    if origins.is_address(values.text(value)):
        return replace(dependency, origin=origins.from_address(values.text(value)))
    if values.word(value).lower() in values.NO:
        return replace(dependency, dropped=True)
    return replace(dependency, specifier=values.specifier(values.word(value)))


def _with_settings(dependency: Dependency, settings: Fields) -> Dependency:
    """Add what the mapping under a package's name says."""
    fields = values.keyed(settings, KEYS, ALIASES)

    def get(key: str) -> Node:
        return fields.get(Text(key), Text.at("", dependency.where))

    if get("editable") != "" and "path" not in fields:
        fix = "Add `path: FOLDER`, or remove it."
        raise InputError("`editable` goes with `path`", fix, get("editable").where)
    build_requires = _split_requirements(values.items(get("build_requires")))
    return replace(
        dependency,
        specifier=values.specifier(values.word(get("version"))),
        origin=_origin(fields, dependency.where),
        env=values.variables(get("env")),
        patches=tuple(map(origins.path, values.items(get("patches")))),
        port=get("port") != "" and values.flag(get("port")),
        editable=None if get("editable") == "" else values.flag(get("editable")),
        build_requires=tuple(sorted(requirement(line).requirement for line in build_requires)),
        arguments=tuple(_arguments(get("arguments"))),
        headers=tuple(sorted(map(str, read_conda(get("headers"))))),
    )


def _written_as_text(items: list[Node]) -> Iterator[Text]:
    """Yield each package that is not written as a mapping. `a b>=1` is two, as it is for pip."""
    for line in _split_requirements([item for item in items if not isinstance(item, Fields)]):
        if re.fullmatch(r"([a-zA-Z][\w.<>=!~,*+-]* +)+[a-zA-Z][\w.<>=!~,*+-]*", line):
            for word in line.split():
                yield Text.at(word, line.where)
        else:
            yield line


def _written_as_keys(items: list[Node]) -> Iterator[tuple[Text, Node]]:
    """Yield the name and the value of each package that is written as `name: value`."""
    for item in items:
        if isinstance(item, Fields):
            yield from item.items()


def read_dependencies(node: Node) -> Iterator[Dependency]:
    """Read `packages` or `pip`: a mapping, or a list of requirements and mappings."""
    items = values.items(node)
    for name, value in _written_as_keys(items):
        yield read_package(name, value)
    for line in _written_as_text(items):
        yield requirement(line)


def refuse_near_miss(dependency: Dependency) -> None:
    """Refuse a name that is nearly that of a package which envbuild compiles.

    The misspelt name would be sought on the index, where anyone may own it.
    """
    if dependency.origin or known_package(dependency.name):
        return
    compiled = (name for name, package in known_packages().items() if is_reserved(package))
    if near := suggest(dependency.name, compiled, cutoff=0.85):
        fix = f"Did you mean {near}? If this one is on pip's index, list it under `pip`."
        raise InputError(f"{dependency.name} is not a known package", fix, dependency.where)


def conda_spec(line: Text) -> CondaSpec:
    """Read `name`, `name=1.2=build`, `name>=1.2` or `name 1.2.* build` into conda's strict form."""
    channel, _, spec = line.rpartition("::")
    if channel not in ("", "conda-forge"):
        cause = f"conda packages come from conda-forge, not from {shown(channel)}"
        raise InputError(cause, "Drop the channel, or list the package under `pip`.", line.where)
    match = re.fullmatch(
        r"(?P<name>\w[\w.+-]*+) *+"
        r"(?P<version>(?:[<>!~=]=?)?[\d*](?:[\w.*+!]|[,|](?:[<>!~=]=?)?)*)?"
        r"(?:[ =](?P<build>[\w.*+]+))?",
        re.sub(r"(?<=[<>=,|]) +", "", spec),
        re.ASCII,
    )
    if not match or (match["build"] and not match["version"]):
        fix = 'Write it like ninja or "cmake>=3.20", one package to an item.'
        raise InputError(f"{shown(line)} is not a conda package", fix, line.where)
    # To conda, 1.2 and =1.2 both mean 1.2.*.
    version = re.sub(r"^=?(\d[\w.+!]*?)(\.?\*)?$", r"\1.*", match["version"] or "")
    if version in ("*", "=*"):
        version = ""
    return CondaSpec(match["name"].lower(), line.where, version, match["build"] or "")


def read_conda(node: Node) -> Iterator[CondaSpec]:
    """Read `conda`: a mapping of names to versions, or a list of specs and mappings."""
    items = values.items(node)
    for name, value in _written_as_keys(items):
        version: str = values.word(value)
        dropped = version.lower() in values.NO
        if dropped or version.lower() in values.OPEN:
            version = ""
        spec = conda_spec(Text.at(f"{name} {version}".strip(), name.where))
        yield replace(spec, dropped=dropped)
    for line in _written_as_text(items):
        yield conda_spec(line)
