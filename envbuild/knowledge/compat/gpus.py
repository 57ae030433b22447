"""GPUs by the names that people and nvidia-smi give them, and which code runs on which."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

from envbuild.core.document import shown, suggest
from envbuild.core.errors import InputError
from envbuild.core.tables import Row, rows
from envbuild.knowledge.compat.machine_code import JETSON

_CAPABILITY = re.compile(r"(sm|compute|cc)?[ _-]?([0-9]{1,2})(\.?)([0-9])[af]?(?:\+ptx)?")
# Around a name: a line of `nvidia-smi -L`, and a count of cards. "2x" before, "x 2" after.
_AROUND = re.compile(r"^gpu \d+: *| *\(uuid: [^)]*\)$|^\d+ *[x*\u00d7] *| +x *\d$|[*\u00d7] *\d$")
# What a name may carry without being another chip: brand, memory, board and laptop words.
_NOISE = re.compile(
    r"\b(?:mig \d.*|\d+ ?gi?b|(?<=\w )\d+g|sxm\d?|hbm\d\w?|pcie?|nvlink|nvl|dgxs|fhhl|ls"
    r"|nvidia|geforce|tesla|grid|jetson|agx|gpu|laptop|mobile|embedded|generation|workstation"
    r"|server|edition|blackwell|with|max q|design|sff|super|ti|oem|lhr|d|v2"
    r"|ac|active|dc|h|collectors|pg\d{3} \d{3})\b"
)
# A vGPU's profile: letters for the board, then MIG slices if any, then gigabytes and a series.
_PROFILE = re.compile(
    r"(?:(?<=[12]00)(?:dx|xm|[cdlx])|(?<=000)p)?(?: \d)? \d+(?:[abq]|b4|c(?:me)?)$"
)
# The vGPU brand GRID was dropped before these two numbers were used again.
_GRID_QUADRO = re.compile(r"^grid (?=rtx ?[68]000)")


class GpuRow(Row):
    section = "gpus"
    sm: int
    names: tuple[str, ...]
    arm: bool = False


@dataclass(frozen=True)
class Gpu:
    name: str
    sm: int
    # Only ever found beside an ARM processor.
    arm: bool = False

    def __str__(self) -> str:
        return self.name if self.name.startswith("sm_") else f"{self.name} (sm_{self.sm})"


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _model(name: str) -> str:
    words = re.sub(r"[\W_]+", " ", name.lower()).strip()
    words = _GRID_QUADRO.sub("quadro ", _PROFILE.sub("", words))
    # The D of an RTX 4090 D is a mere suffix, but the RTX 6000D is another chip than any RTX 6000.
    words = re.sub(r"(?<=6000) d\b", "d", words.removeprefix("geforce"))
    words = re.sub(r"(?<=\d\d)(ti|super|(?<!6000)d)\b", r" \1", words)
    return _NOISE.sub("", words).replace(" ", "")


@cache
def _index() -> tuple[dict[str, Gpu], dict[str, list[Gpu]]]:
    """GPUs by their full names, and by every shorter form."""
    exact: dict[str, Gpu] = {}
    loose: dict[str, list[Gpu]] = {}
    for row in rows(GpuRow):
        for name in row.names:
            gpu = Gpu(name, row.sm, row.arm)
            if exact.setdefault(_squeezed(name), gpu) is not gpu:
                continue
            model = _model(name)
            plain = model.removeprefix("quadro").replace("rtxpro", "rtx").removesuffix("ada")
            short = (re.sub("^(rtx|gtx)", "", plain), model.removeprefix("rtx"))
            for form in {model, plain, *short, _model(name.partition("(")[0])}:
                loose.setdefault(form, []).append(gpu)
    return exact, loose


def gpu_names() -> list[str]:
    return [gpu.name for gpu in _index()[0].values() if not gpu.arm]


def _by_capability(name: str) -> Gpu | None:
    if not (match := _CAPABILITY.fullmatch(name)):
        return None
    prefix, major, dot, minor = match.groups()
    sm = int(major + minor)
    # A bare number may as well be a card's: the GTX 750, or a count.
    if sm >= 30 and (prefix or dot or any(row.sm == sm for row in _index()[0].values())):
        return Gpu(f"sm_{sm}", sm, sm in JETSON)
    return None


def find_gpu(name: str) -> Gpu:
    """A GPU by name, or by compute capability: sm_86, 8.6."""
    exact, loose = _index()
    plain = _AROUND.sub("", unicodedata.normalize("NFKC", name[:200]).strip().lower())
    if gpu := _by_capability(plain) or exact.get(_squeezed(plain)):
        return gpu
    model = _model(plain)
    if model not in loose:
        model = model.removeprefix("quadro")
    matches = [exact[model]] if model in exact else loose.get(model, [])
    if len({gpu.sm for gpu in matches}) == 1:
        return matches[0]
    if matches:
        cause = f"{shown(name)} could be {' or '.join(map(str, matches))}"
        raise InputError(cause, "Give the full name, as `nvidia-smi -L` prints it.")
    if plain.isdecimal() and len(plain) < 3:
        cause = f"{shown(name)} is a number of GPUs, and their model is needed"
        raise InputError(cause, 'Name it, like "RTX 4090": `nvidia-smi -L` prints it.')
    near = suggest(model, exact)
    guess = f"Did you mean {exact[near].name}? " if near else ""
    fix = f"{guess}Any GPU can be given by its compute capability, such as sm_86."
    raise InputError(f"{shown(name)} is not a GPU in the tables", fix)


def find_gpus(names: str) -> list[Gpu]:
    """One GPU, or several between commas, semicolons, slashes or, if each is one word, spaces."""
    found = []
    for name in filter(str.strip, re.split("[,;/]", names)):
        try:
            found.append(find_gpu(name.strip()))
        except InputError as error:
            try:
                found += [find_gpu(word) for word in name.split()]
            except InputError:
                raise error from None
    return found
