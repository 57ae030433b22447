"""The packages that a recipe asks for, under `packages`, `pip` and `conda`."""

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
_MAX_BRACKETS = 8


@dataclass(frozen=True)
class Dependency:
    name: str
    where: Location
    specifier: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    origin: Origin | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    patches: tuple[Text, ...] = ()
    port: bool = False
    # None: if it lies in the recipe's `project`.
    editable: bool | None = None
    build_requires: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    # conda packages whose headers and libraries its build uses.
    headers: tuple[str, ...] = ()
    # `name: false` takes the package out of the recipe that this one extends.
    dropped: bool = False

    @property
    def changes_source(self) -> bool:
        settings = (self.env, self.patches, self.port, self.arguments)
        return any((*settings, self.build_requires, self.headers))

    @property
    def requirement(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras}{self.specifier}"


@dataclass(frozen=True)
class CondaSpec:
    name: str
    where: Location
    version: str = ""
    build: str = ""
    dropped: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.version or (self.build and "*"), self.build)))


def package_name(name: Text) -> str:
    try:
        plain = canonicalize_name(values.word(name), validate=True)
    except InvalidName:
        fix = "A name has letters, digits, `-`, `_` and `.`; its version follows a colon."
        raise InputError(f"{shown(name)} is not a package's name", fix, name.where) from None
    known = known_package(plain)
    return known.name if known and plain in known.aliases else plain


def requirement(line: Text) -> Dependency:
    """One line as pip takes it, or an address alone."""
    if line.startswith("-"):
        fix = "Indexes come from pip's settings, and `envbuild init` reads a requirements file."
        raise InputError(f"{shown(line)} is an option of pip, not a package", fix, line.where)
    named = re.fullmatch(r"([\w.-]+)(\[[^]]*\])? *@ *((?:[\w+]+://|git\+|[./]).*)", line)
    if named or origins.is_address(line):
        address, *marker = re.split(r" ;|; ", named[3] if named else line, maxsplit=1)
        origin = origins.from_address(Text.at(address.rstrip(), line.where))
        name = named[1] if named else origins.name_in(address.rstrip())
        plain = package_name(Text.at(name, line.where)) + ((named and named[2]) or "")
        return replace(_parsed(";".join((plain, *marker)), line), origin=origin)
    # conda's `name=1.2`, and `name 1.2`.
    return _parsed(re.sub(r"^([\w.-]+)(?: *=| +)(?= *v?\d)", r"\1==", line), line)


def _parsed(written: str, line: Text) -> Dependency:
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


def _lines(texts: list[Node]) -> list[Text]:
    """Split at commas, and mend what YAML split: `[numpy>=1,<2]` and `a[b,c]` are one each."""
    lines: list[list[Text]] = []
    open_brackets = 0
    for item in texts:
        whole = origins.is_address(values.text(item))
        for piece in [values.text(item)] if whole else values.words(item, ",\n"):
            if lines and (open_brackets > 0 or piece[0] in "<>=!~"):
                lines[-1].append(piece)
            else:
                lines.append([piece])
            open_brackets += piece.count("[") - piece.count("]")
    return [Text.at(",".join(line), line[0].where) for line in lines]


def _origin(fields: dict[Text, Node], where: Location) -> Origin | None:
    given = [key for key in fields if key in ORIGINS]
    if len(given) > 1:
        cause = f"a package has one source, and this has {' and '.join(given)}"
        raise InputError(cause, "Keep one of them.", given[1].where)
    plain: dict[str, Node] = {str(key): value for key, value in fields.items()}
    origin = None
    if "path" in plain:
        origin = Origin("path", origins.path(plain["path"]))
    elif "git" in plain:
        origin = origins.repository(values.text(plain["git"]))
    elif "url" in plain:
        origin = origins.archive(values.text(plain["url"]))
    elif "index" in plain:
        origin = origins.wheel_index(values.text(plain["index"]))
        for key in fields.keys() - {"index", "version"}:
            cause = f"a wheel from `index` is ready made, so it takes no `{key}`"
            raise InputError(cause, "Remove one of the two.", key.where)
    elif "sdist" in plain:
        version = values.specifier(values.word(plain["sdist"]))
        if not re.fullmatch(r"==[^,*]+", version):
            cause = "an sdist needs one exact version"
            raise InputError(cause, "Write it like `sdist: 1.6.3`.", plain["sdist"].where)
        origin = Origin("sdist", Text.at(version[2:], where))
    if "rev" in plain:
        if not origin or origin.kind != "git":
            raise InputError("`rev` goes with `git`", "Add `git: URL`.", plain["rev"].where)
        origin = replace(origin, rev=origins.rev(plain["rev"]))
    if "subdir" in plain:
        if not origin:
            cause = "`subdir` goes with a source"
            raise InputError(cause, "Add `git`, `url` or `path`.", plain["subdir"].where)
        origin = replace(origin, subdir=origins.subdir(plain["subdir"]))
    if origin and origin.kind != "wheels" and "version" in plain:
        cause = f"the version is that of the source under `{origin.kind}`"
        raise InputError(cause, "Remove `version`.", plain["version"].where)
    return origin


def _arguments(node: Node) -> Iterator[str]:
    """A list, or one line as a shell would split it."""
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


def entry(key: Text, value: Node) -> Dependency:
    """`name: version`, `name: address`, or `name:` and a mapping."""
    base, bracket, extras = key.partition("[")
    dependency = Dependency(package_name(Text.at(base, key.where)), key.where)
    if bracket:
        dependency = requirement(Text.at(f"{base}[{extras}", key.where))
    if not isinstance(value, Fields):
        if origins.is_address(values.text(value)):
            return replace(dependency, origin=origins.from_address(values.text(value)))
        if values.word(value).lower() in values.NO:
            return replace(dependency, dropped=True)
        return replace(dependency, specifier=values.specifier(values.word(value)))
    fields = values.keyed(value, KEYS, ALIASES)
    absent = Text.at("", key.where)

    def get(name: str) -> Node:
        return fields.get(Text(name), absent)

    if get("editable") != "" and "path" not in fields:
        fix = "Add `path: FOLDER`, or remove it."
        raise InputError("`editable` goes with `path`", fix, get("editable").where)
    needs = map(requirement, _lines(values.items(get("build_requires"))))
    return replace(
        dependency,
        specifier=values.specifier(values.word(get("version"))),
        origin=_origin(fields, key.where),
        env=values.variables(get("env")),
        patches=tuple(map(origins.path, values.items(get("patches")))),
        port=get("port") != "" and values.flag(get("port")),
        editable=None if get("editable") == "" else values.flag(get("editable")),
        build_requires=tuple(sorted(need.requirement for need in needs)),
        arguments=tuple(_arguments(get("arguments"))),
        headers=tuple(sorted(map(str, read_conda(get("headers"))))),
    )


def _one_by_one(listed: list[Node]) -> Iterator[Text]:
    """The items that are text. `a b>=1`, as on a command line, is two packages."""
    for line in _lines([item for item in listed if not isinstance(item, Fields)]):
        several = re.fullmatch(r"([a-zA-Z][\w.<>=!~,*+-]* +)+[a-zA-Z][\w.<>=!~,*+-]*", line)
        yield from (Text.at(one, line.where) for one in (line.split() if several else [line]))


def read_dependencies(node: Node) -> Iterator[Dependency]:
    """A mapping, or a list of requirements and mappings."""
    listed = values.items(node)
    for fields in (item for item in listed if isinstance(item, Fields)):
        yield from (entry(key, value) for key, value in fields.items())
    yield from map(requirement, _one_by_one(listed))


def refuse_near_miss(dependency: Dependency) -> None:
    """A misspelt source package would be sought on the index, where anyone may own that name."""
    if dependency.origin or known_package(dependency.name):
        return
    compiled = (name for name, package in known_packages().items() if is_reserved(package))
    if near := suggest(dependency.name, compiled, cutoff=0.85):
        fix = f"Did you mean {near}? If this one is on pip's index, list it under `pip`."
        raise InputError(f"{dependency.name} is not a known package", fix, dependency.where)


def conda_spec(line: Text) -> CondaSpec:
    """`name`, `name=1.2=build`, `name>=1.2` or `name 1.2.* build`, in conda's strict form."""
    channel, _, rest = line.rpartition("::")
    if channel not in ("", "conda-forge"):
        cause = f"conda packages come from conda-forge, not from {shown(channel)}"
        raise InputError(cause, "Drop the channel, or list the package under `pip`.", line.where)
    parts = re.fullmatch(
        r"(\w[\w.+-]*+) *+"
        r"((?:[<>!~=]=?)?[\d*](?:[\w.*+!]|[,|](?:[<>!~=]=?)?)*)?"
        r"(?:[ =]([\w.*+]+))?",
        re.sub(r"(?<=[<>=,|]) +", "", rest),
        re.ASCII,
    )
    if not parts or (parts[3] and not parts[2]):
        fix = 'Write it like ninja or "cmake>=3.20", one package to an item.'
        raise InputError(f"{shown(line)} is not a conda package", fix, line.where)
    version = re.sub(r"^=?(\d[\w.+!]*?)(\.?\*)?$", r"\1.*", parts[2] or "")
    version = "" if version in ("*", "=*") else version
    return CondaSpec(parts[1].lower(), line.where, version, parts[3] or "")


def read_conda(node: Node) -> Iterator[CondaSpec]:
    listed = values.items(node)
    for fields in (item for item in listed if isinstance(item, Fields)):
        for key, value in fields.items():
            version = values.word(value)
            given = "" if version.lower() in (*values.OPEN, *values.NO) else version
            spec = conda_spec(Text.at(f"{key} {given}".strip(), key.where))
            yield replace(spec, dropped=version.lower() in values.NO)
    yield from map(conda_spec, _one_by_one(listed))
