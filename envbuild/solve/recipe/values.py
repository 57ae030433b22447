"""Read a recipe's values in the many ways that people spell them, and normalise each.

A function that is named for a kind of value, such as `cuda`, takes a YAML node and returns the
value in its one normal form. It raises an InputError that points at the node's line otherwise.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date

from packaging.specifiers import InvalidSpecifier, Specifier
from packaging.utils import canonicalize_version

from envbuild.core.document import Fields, Items, Node, Text, missing_space, shown, suggest
from envbuild.core.errors import InputError, Location
from envbuild.core.platform import Platform
from envbuild.knowledge.compat.builds import CPU, TorchSource
from envbuild.knowledge.compat.gpus import Gpu, find_gpus

YES = ("true", "yes", "on")
NO = ("false", "no", "off", "none")
# These words leave a choice to envbuild.
OPEN = ("", "*", "any", "auto", "latest", *YES)
NO_DEVICE = (CPU, "cpuonly", "cpu-only", "cpu only", *NO)
_NUMBER = "[0-9]{1,4}"
_PROCESSORS = {
    **dict.fromkeys(("x86-64", "amd64", "x64", "64"), Platform.X86_64),
    **dict.fromkeys(("aarch64", "arm64", "arm", "sbsa"), Platform.AARCH64),
}
PLATFORMS = _PROCESSORS | {f"linux-{name}": value for name, value in _PROCESSORS.items()}
TORCH_SOURCES: Mapping[str, TorchSource] = {
    **dict.fromkeys(("pypi", "pip"), "pypi"),
    **dict.fromkeys(("conda-forge", "conda"), "conda-forge"),
    **dict.fromkeys(("pytorch", "pytorch-index"), "pytorch"),
}
# The ways to write each value, in any case. The JSON schema uses these too.
DAY = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
PYTHON = rf"(?:python|py|cp|v)?[ =]*3\.?([0-9]{{1,2}})(?:\.({_NUMBER})|\.[*x])?"
CUDA = r"(?:cuda|cu|v)?[ =-]*([12][0-9]|[7-9])(?:\.?([0-9])(?:\.[0-9]+)?)?(?:\.[*x])?"
DRIVER = rf"[rv]?([0-9]{{3}}(\.{_NUMBER}){{0,2}})"
GLIBC = r"(?:glibc|manylinux)?[ _-]?2[._]([1-9][0-9])"
GCC = r"(?:gcc)?[ -]?([0-9]{1,2})(\.[0-9]+)*"
IMAGE = r"\w[\w.:/@-]*"
_OPERATORS = str.maketrans({"\u2264": "<=", "\u2265": ">=", "\u2260": "!="})
_LONGEST_WORD = 2000
MAX_CLAUSES = 32


def text(node: Node) -> Text:
    """Return the node as text. A list or a mapping is refused."""
    if not isinstance(node, Text):
        kind = "a list" if isinstance(node, Items) else "a mapping"
        fix = "Give one value, in quotes if it holds `: `. Several versions go under `matrix`."
        raise InputError(f"{kind} stands where one value belongs", fix, node.where)
    return node


def word(node: Node) -> Text:
    """Return a short value, without the padding and the full-width forms that keyboards add."""
    value = text(node)
    if len(value) > _LONGEST_WORD:
        cause = f"this value is longer than {_LONGEST_WORD} characters"
        raise InputError(cause, "Check the line above for a missing quote.", node.where)
    return Text.at(unicodedata.normalize("NFKC", value).translate(_OPERATORS).strip(), node.where)


def items(node: Node) -> list[Node]:
    """Return the non-empty items of a list. A single value counts as a list of one."""
    listed = node if isinstance(node, Items) else [node]
    return [item for item in listed if item != ""]


def words(node: Node, separators: str = ",;\n") -> list[Text]:
    """Return the items of a list, each split further at the separators."""
    pattern = f"[{separators}\u3001]"  # U+3001 is the comma of Chinese and Japanese lists
    pieces = []
    for item in items(node):
        for piece in re.split(pattern, word(item)):
            if piece.strip():
                pieces.append(Text.at(piece.strip(), item.where))
    return pieces


def mapping(node: Node, example: str) -> Fields:
    """Return the node as a mapping. If it is none, the error shows `example`."""
    if node == "":
        return Fields()
    if isinstance(node, Fields):
        return node
    fix = f"Write it like `{example}`."
    if isinstance(node, Text):
        fix = missing_space(node) or fix
    raise InputError("`key: value` lines belong here", fix, node.where)


def key_name(key: Text) -> str:
    """Return the key in lower case, with underscores for spaces and dashes."""
    return re.sub(r"[\s-]+", "_", word(key).lower())


def keyed(fields: Fields, known: Collection[str], aliases: Mapping[str, str]) -> dict[Text, Node]:
    """Return the fields under their proper keys. Each key must be known, and come only once."""
    by_key: dict[Text, Node] = {}
    for key, value in fields.items():
        name = aliases.get(key_name(key), key_name(key))
        if name not in known:
            fix = f"The keys here are {', '.join(known)}."
            if similar := suggest(name, [*known, *aliases]):
                fix = f"Did you mean `{aliases.get(similar, similar)}`?"
            raise InputError(f"{shown(key)} is not a key here", fix, key.where)
        if name in by_key:
            raise InputError(f"`{name}` is given twice", "Keep one of the two.", key.where)
        by_key[Text.at(name, key.where)] = value
    return by_key


def _matching(node: Node, pattern: str, what: str, example: str) -> re.Match[str]:
    """Match the whole value in any case, or raise an error which says that it is not `what`."""
    value = word(node)
    match = re.fullmatch(pattern, value, re.IGNORECASE | re.ASCII)
    if not match:
        raise InputError(f"{shown(value)} is not {what}", f"Write it like {example}.", node.where)
    return match


def _dotted(*parts: str | None) -> str:
    return ".".join(str(int(part)) for part in parts if part)


def flag(node: Node) -> bool:
    """Read `true` or `false`, or a synonym such as `yes`."""
    choices = "|".join((*YES, *NO))
    return _matching(node, choices, "true or false", "true")[0].lower() in YES


def day(node: Node) -> str:
    """Read a date, and return it like 2023-09-08."""
    match = _matching(node, DAY, "a date", "2023-09-08")
    try:
        return date(*map(int, match.groups())).isoformat()
    except ValueError:
        fix = "Write the year, the month and then the day, like 2023-09-08."
        raise InputError(f"there is no day {match[0]}", fix, node.where) from None


def python(node: Node) -> str:
    """Read a version of Python, such as 3.11, py311 or 3.11.4."""
    minor, patch = _matching(node, PYTHON, "a version of Python 3", '"3.11"').groups()
    if minor == "1":
        cause = "there is no torch for Python 3.1"
        raise InputError(cause, 'If a tool shortened 3.10, write "3.10" in quotes.', node.where)
    return _dotted("3", minor, patch)


def cuda(node: Node) -> str:
    """Read `cpu`, a version of CUDA such as 11.8 or cu118, or a major version alone."""
    if word(node).lower() in NO_DEVICE:
        return CPU
    return _dotted(*_matching(node, CUDA, "a CUDA version", '"11.8", cu118 or cpu').groups())


def specifier(value: Text) -> str:
    """Read a version specifier, and sort and normalise its clauses. A bare version is a pin."""
    if value.lower() in OPEN:
        return ""
    clauses = set()
    # A space separates clauses too, as in ">=1.2 <2".
    for written in re.split(r",|(?<=[\d*]) +(?=[<>!=~])", value.lower()):
        if not written:
            continue
        clause = re.sub(r"\.x$", ".*", written.replace(" ", ""))
        try:
            parsed = Specifier(re.sub(r"^=?(?=v?\d)", "==", clause))
        except InvalidSpecifier:
            fix = 'Write it like 1.2.3 or ">=1.2,<2".'
            raise InputError(f"{shown(value)} is not a version", fix, value.where) from None
        version = canonicalize_version(parsed.version.lstrip("v"), strip_trailing_zero=False)
        clauses.add(parsed.operator + version)
    return joined_clauses(clauses, value.where)


def clauses_of(specifiers: Iterable[str]) -> set[str]:
    """Return the distinct clauses of some specifiers: `>=1,<2` has two."""
    return set(",".join(specifiers).split(",")) - {""}


def joined_clauses(specifiers: Iterable[str], where: Location) -> str:
    """Return one specifier that holds every clause of `specifiers`, in sorted order."""
    clauses = clauses_of(specifiers)
    if len(clauses) > MAX_CLAUSES:
        cause = f"one package has more than {MAX_CLAUSES} bounds"
        raise InputError(cause, "Give the range that they leave.", where)
    return ",".join(sorted(clauses))


def split_build(value: Text) -> tuple[Text, str | None]:
    """Split `2.3.1+cu118` into its version and its CUDA, which is None without a `+`."""
    version, plus, local = value.partition("+")
    return Text.at(version, value.where), cuda(Text.at(local, value.where)) if plus else None


def torch(node: Node) -> str:
    """Read the version of torch as a specifier. `2.3` allows any 2.3.x."""
    version, _ = split_build(word(node))
    short = re.fullmatch(rf"[v=]?({_NUMBER}(\.{_NUMBER})?)", version)
    return specifier(Text.at(f"{short[1]}.*", node.where) if short else version)


def torch_source(node: Node) -> TorchSource:
    """Read where torch comes from: PyPI, conda-forge or PyTorch's own index."""
    name = re.sub(r"[\s_]", "-", word(node).lower())
    if name not in TORCH_SOURCES:
        fix = "Write pypi, conda-forge or pytorch."
        raise InputError(f"torch cannot come from {shown(name)}", fix, node.where)
    return TORCH_SOURCES[name]


def platform(node: Node) -> Platform:
    """Read the kind of machine that the environment is for, in any tool's spelling."""
    name = re.sub(r"[\s_/]", "-", word(node).lower())
    if name not in PLATFORMS:
        fix = f"Write {Platform.X86_64} or {Platform.AARCH64}."
        raise InputError(f"envbuild does not build for the platform {shown(name)}", fix, node.where)
    return PLATFORMS[name]


def gpus(node: Node) -> tuple[Gpu, ...]:
    """Read a list of GPUs, and return them oldest first. `cpu` gives an empty tuple."""
    named = set()
    for name in words(node, ",;/\n"):
        if name.lower() in NO_DEVICE:
            continue
        try:
            named.update(find_gpus(name))
        except InputError as error:
            raise InputError(error.cause, error.fix, error.where or name.where) from None
    return tuple(sorted(named, key=lambda gpu: (gpu.sm, gpu.name)))


def driver(node: Node) -> str:
    """Read the version of an NVIDIA driver."""
    what = "a driver's version (nvidia-smi shows it as Driver Version, not CUDA Version)"
    return _matching(node, DRIVER, what, "535.54.03")[1]


def glibc(node: Node) -> str:
    """Read a version of glibc, such as 2.28 or manylinux_2_28."""
    return "2." + _matching(node, GLIBC, "a glibc version", '"2.28" (see `ldd --version`)')[1]


def gcc(node: Node) -> int:
    """Read a version of gcc, and return its major number."""
    return int(_matching(node, GCC, "a gcc version", "11")[1])


def nvcc(node: Node) -> str:
    """Read a version of nvcc. Unlike CUDA's, it must have a minor number."""
    version = cuda(node)
    if "." not in version:
        raise InputError("nvcc needs a full version", 'Write it like "12.4".', node.where)
    return version


def image(node: Node) -> str:
    """Read the name of a Docker image."""
    return _matching(node, IMAGE, "an image's name", "example.com/team/image:tag")[0]


def apt(node: Node) -> tuple[str, ...]:
    """Read a list of Debian packages, and return their names sorted."""
    packages = set()
    for name in words(node, r",\s"):
        match = _matching(name, r"[a-z0-9][a-z0-9.+-]+", "the name of a Debian package", "libgl1")
        packages.add(match[0].lower())
    return tuple(sorted(packages))


def variables(node: Node) -> dict[str, str]:
    """Read environment variables from `NAME: value` lines, or from a list of `NAME=value`."""
    pairs: list[tuple[Text, Node]] = []
    for item in items(node):
        if isinstance(item, Text) and "=" in item:
            name, _, rest = item.partition("=")
            pairs.append((Text.at(name, item.where), Text.at(rest, item.where)))
        else:
            pairs += mapping(item, "NAME: value").items()
    for name, value in pairs:
        _matching(name, r"[a-z_]\w*", "a variable's name", "OMP_NUM_THREADS")
        if "\n" in text(value).rstrip("\n"):
            cause = f"the value of {name} has several lines"
            raise InputError(cause, "Write it on one.", value.where)
    return {str(word(name)): text(value).rstrip("\n") for name, value in pairs}


def names(node: Node) -> tuple[str, ...]:
    """Read a list of variables and options. An option loses its leading dashes."""
    return tuple(sorted({str(name).lstrip("-") for name in words(node)}))


def commands(node: Node) -> tuple[str, ...]:
    """Read a list of shell commands."""
    return tuple(text(item).strip() for item in items(node))


def commands_or_none(node: Node) -> tuple[str, ...]:
    """Read a list of shell commands, or a word such as `none` for an empty one."""
    return () if isinstance(node, Text) and node.lower() in NO else commands(node)


def prose(node: Node) -> str:
    """Read free text, and join it into one line."""
    return " ".join(text(node).split())


Reader = Callable[[Node], object]
