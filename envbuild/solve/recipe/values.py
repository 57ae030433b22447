"""Read a recipe's values as people spell them, and give each one form."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date

from packaging.specifiers import InvalidSpecifier, Specifier
from packaging.utils import canonicalize_version

from envbuild.core.document import Fields, Items, Node, Text, missing_space, shown, suggest
from envbuild.core.errors import InputError, Location
from envbuild.knowledge.compat.builds import CPU, TorchSource
from envbuild.knowledge.compat.gpus import Gpu, find_gpus

YES = ("true", "yes", "on")
NO = ("false", "no", "off", "none")
OPEN = ("", "*", "any", "auto", "latest", *YES)
NO_DEVICE = (CPU, "cpuonly", "cpu-only", "cpu only", *NO)
_NUMBER = "[0-9]{1,4}"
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
    if not isinstance(node, Text):
        kind = "a list" if isinstance(node, Items) else "a mapping"
        fix = "Give one value, in quotes if it holds `: `. Several versions go under `matrix`."
        raise InputError(f"{kind} stands where one value belongs", fix, node.where)
    return node


def word(node: Node) -> Text:
    """A short value, without the padding and the full-width forms that keyboards add."""
    if len(value := text(node)) > _LONGEST_WORD:
        cause = f"this value is longer than {_LONGEST_WORD} characters"
        raise InputError(cause, "Check the line above for a missing quote.", node.where)
    return Text.at(unicodedata.normalize("NFKC", value).translate(_OPERATORS).strip(), node.where)


def items(node: Node) -> list[Node]:
    """A list, or one value without brackets."""
    return [item for item in (node if isinstance(node, Items) else [node]) if item != ""]


def words(node: Node, separators: str = ",;\n") -> list[Text]:
    pattern = f"[{separators}\u3001]"
    pieces = ((piece, item) for item in items(node) for piece in re.split(pattern, word(item)))
    return [Text.at(piece.strip(), item.where) for piece, item in pieces if piece.strip()]


def mapping(node: Node, example: str) -> Fields:
    if node == "":
        return Fields()
    if not isinstance(node, Fields):
        cause = "`key: value` lines belong here"
        spaced = isinstance(node, Text) and missing_space(node)
        raise InputError(cause, spaced or f"Write it like `{example}`.", node.where)
    return node


def key_name(key: Text) -> str:
    return re.sub(r"[\s-]+", "_", word(key).lower())


def keyed(fields: Fields, known: Collection[str], aliases: Mapping[str, str]) -> dict[Text, Node]:
    """The fields under their proper keys, each of which must be known and come once."""
    found: dict[Text, Node] = {}
    for key, value in fields.items():
        name = aliases.get(key_name(key), key_name(key))
        if name not in known:
            near = suggest(name, [*known, *aliases])
            guess = near and f"Did you mean `{aliases.get(near, near)}`?"
            fix = guess or f"The keys here are {', '.join(known)}."
            raise InputError(f"{shown(key)} is not a key here", fix, key.where)
        if name in found:
            raise InputError(f"`{name}` is given twice", "Keep one of the two.", key.where)
        found[Text.at(name, key.where)] = value
    return found


def _matching(node: Node, pattern: str, what: str, example: str) -> re.Match[str]:
    if not (match := re.fullmatch(pattern, value := word(node), re.IGNORECASE | re.ASCII)):
        raise InputError(f"{shown(value)} is not {what}", f"Write it like {example}.", node.where)
    return match


def _dotted(*parts: str | None) -> str:
    return ".".join(str(int(part)) for part in parts if part)


def flag(node: Node) -> bool:
    choices = "|".join((*YES, *NO))
    return _matching(node, choices, "true or false", "true")[0].lower() in YES


def day(node: Node) -> str:
    found = _matching(node, DAY, "a date", "2023-09-08")
    try:
        return date(*map(int, found.groups())).isoformat()
    except ValueError:
        fix = "Write the year, the month and then the day, like 2023-09-08."
        raise InputError(f"there is no day {found[0]}", fix, node.where) from None


def python(node: Node) -> str:
    minor, patch = _matching(node, PYTHON, "a version of Python 3", '"3.11"').groups()
    if minor == "1":
        cause = "there is no torch for Python 3.1"
        raise InputError(cause, 'If a tool shortened 3.10, write "3.10" in quotes.', node.where)
    return _dotted("3", minor, patch)


def cuda(node: Node) -> str:
    """`cpu`, a version or a major version."""
    if word(node).lower() in NO_DEVICE:
        return CPU
    return _dotted(*_matching(node, CUDA, "a CUDA version", '"11.8", cu118 or cpu').groups())


def specifier(value: Text) -> str:
    """Clauses in one order and spelling. A bare version is an exact one."""
    if value.lower() in OPEN:
        return ""
    clauses = set()
    for clause in filter(None, re.split(r",|(?<=[\d*]) +(?=[<>!=~])", value.lower())):
        clause = re.sub(r"\.x$", ".*", clause.replace(" ", ""))
        try:
            parsed = Specifier(re.sub(r"^=?(?=v?\d)", "==", clause))
        except InvalidSpecifier:
            fix = 'Write it like 1.2.3 or ">=1.2,<2".'
            raise InputError(f"{shown(value)} is not a version", fix, value.where) from None
        version = canonicalize_version(parsed.version.lstrip("v"), strip_trailing_zero=False)
        clauses.add(parsed.operator + version)
    return joined_clauses(clauses, value.where)


def joined_clauses(specifiers: Iterable[str], where: Location) -> str:
    clauses = {clause for one in specifiers for clause in one.split(",") if clause}
    if len(clauses) > MAX_CLAUSES:
        cause = f"one package has more than {MAX_CLAUSES} bounds"
        raise InputError(cause, "Give the range that they leave.", where)
    return ",".join(sorted(clauses))


def split_build(value: Text) -> tuple[Text, str | None]:
    """`2.3.1+cu118` as its version and its CUDA."""
    version, plus, local = value.partition("+")
    return Text.at(version, value.where), cuda(Text.at(local, value.where)) if plus else None


def torch(node: Node) -> str:
    """A specifier. `2.3` is the newest 2.3.x."""
    version, _ = split_build(word(node))
    short = re.fullmatch(rf"[v=]?({_NUMBER}(\.{_NUMBER})?)", version)
    return specifier(Text.at(f"{short[1]}.*", node.where) if short else version)


def torch_source(node: Node) -> TorchSource:
    name = re.sub(r"[\s_]", "-", word(node).lower())
    if name not in TORCH_SOURCES:
        fix = "Write pypi, conda-forge or pytorch."
        raise InputError(f"torch cannot come from {shown(name)}", fix, node.where)
    return TORCH_SOURCES[name]


def gpus(node: Node) -> tuple[Gpu, ...]:
    """None at all for `cpu`."""
    found = set()
    for name in words(node, ",;/\n"):
        try:
            if name.lower() not in NO_DEVICE:
                found.update(find_gpus(name))
        except InputError as error:
            raise InputError(error.cause, error.fix, error.where or name.where) from None
    return tuple(sorted(found, key=lambda gpu: (gpu.sm, gpu.name)))


def driver(node: Node) -> str:
    what = "a driver's version (nvidia-smi shows it as Driver Version, not CUDA Version)"
    return _matching(node, DRIVER, what, "535.54.03")[1]


def glibc(node: Node) -> str:
    return "2." + _matching(node, GLIBC, "a glibc version", '"2.28" (see `ldd --version`)')[1]


def gcc(node: Node) -> int:
    return int(_matching(node, GCC, "a gcc version", "11")[1])


def nvcc(node: Node) -> str:
    if "." not in (version := cuda(node)):
        raise InputError("nvcc needs a full version", 'Write it like "12.4".', node.where)
    return version


def image(node: Node) -> str:
    return _matching(node, IMAGE, "an image's name", "example.com/team/image:tag")[0]


def apt(node: Node) -> tuple[str, ...]:
    what = "the name of a Debian package"
    names = (
        _matching(name, r"[a-z0-9][a-z0-9.+-]+", what, "libgl1") for name in words(node, r",\s")
    )
    return tuple(sorted({name[0].lower() for name in names}))


def variables(node: Node) -> dict[str, str]:
    """`NAME: value` lines, or a list of `NAME=value`."""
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
    return tuple(sorted({str(name).lstrip("-") for name in words(node)}))


def commands(node: Node) -> tuple[str, ...]:
    return tuple(text(item).strip() for item in items(node))


def prose(node: Node) -> str:
    return " ".join(text(node).split())


Reader = Callable[[Node], object]
