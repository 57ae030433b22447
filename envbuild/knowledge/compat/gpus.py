"""Find a GPU by any of the names that people and nvidia-smi give it."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from envbuild.core.document import shown, suggest
from envbuild.core.errors import InputError
from envbuild.core.platform import Platform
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
    """These GPUs share a compute capability."""

    section = "gpus"
    sm: int
    names: tuple[str, ...]
    arm: bool = False


@dataclass(frozen=True)
class Gpu:
    """A model of GPU. `sm` is its compute capability, such as 86 for 8.6."""

    name: str
    sm: int
    # Whether it is only ever found beside an ARM processor.
    arm: bool = False

    def __str__(self) -> str:
        return self.name if self.name.startswith("sm_") else f"{self.name} (sm_{self.sm})"


def implied_platform(gpus: Collection[Gpu]) -> Platform:
    """Return ARM if these GPUs are all found only there. A mix may mean two kinds of machine."""
    return Platform.AARCH64 if gpus and all(gpu.arm for gpu in gpus) else Platform.X86_64


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _model(name: str) -> str:
    """Reduce a name to what tells its chip: `NVIDIA A100-SXM4-80GB` becomes `a100`."""
    words = re.sub(r"[\W_]+", " ", name.lower()).strip()
    words = _GRID_QUADRO.sub("quadro ", _PROFILE.sub("", words))
    # The D of an RTX 4090 D is a mere suffix, but the RTX 6000D is another chip than any RTX 6000.
    words = re.sub(r"(?<=6000) d\b", "d", words.removeprefix("geforce"))
    words = re.sub(r"(?<=\d\d)(ti|super|(?<!6000)d)\b", r" \1", words)
    return _NOISE.sub("", words).replace(" ", "")


class _GpuIndex(NamedTuple):
    """This holds the tables' GPUs by name, without case and punctuation."""

    by_full_name: dict[str, Gpu]
    by_short_name: dict[str, list[Gpu]]


def _short_names(name: str) -> set[str]:
    """Return what people call a GPU for short, such as `3090` for the RTX 3090."""
    model = _model(name)
    plain = model.removeprefix("quadro").replace("rtxpro", "rtx").removesuffix("ada")
    without_series = re.sub("^(rtx|gtx)", "", plain)
    without_remark = _model(name.partition("(")[0])
    return {model, plain, without_series, model.removeprefix("rtx"), without_remark}


@cache
def _index() -> _GpuIndex:
    index = _GpuIndex({}, {})
    for row in rows(GpuRow):
        for name in row.names:
            if _squeezed(name) in index.by_full_name:  # the user's row came first
                continue
            gpu = Gpu(name, row.sm, row.arm)
            index.by_full_name[_squeezed(name)] = gpu
            for short_name in _short_names(name):
                index.by_short_name.setdefault(short_name, []).append(gpu)
    return index


def gpu_names() -> list[str]:
    """Return the names of all GPUs that a recipe can ask for."""
    return [gpu.name for gpu in _index().by_full_name.values()]


def _by_capability(name: str) -> Gpu | None:
    """Return the GPU that a name such as sm_86 or 8.6 stands for."""
    match = _CAPABILITY.fullmatch(name)
    if not match:
        return None
    prefix, major, dot, minor = match.groups()
    sm = int(major + minor)
    # A bare number may as well be a count, or a card's, as in GTX 750.
    is_known = any(gpu.sm == sm for gpu in _index().by_full_name.values())
    if sm >= 30 and (prefix or dot or is_known):
        return Gpu(f"sm_{sm}", sm, sm in JETSON)
    return None


def find_gpu(name: str) -> Gpu:
    """Return the GPU of this name, or of this compute capability, such as sm_86 or 8.6."""
    index = _index()
    plain = _AROUND.sub("", unicodedata.normalize("NFKC", name[:200]).strip().lower())
    gpu = _by_capability(plain) or index.by_full_name.get(_squeezed(plain))
    if gpu:
        return gpu
    model = _model(plain)
    if model not in index.by_short_name:
        model = model.removeprefix("quadro")
    if model in index.by_full_name:
        return index.by_full_name[model]
    matches = index.by_short_name.get(model, [])
    if len({gpu.sm for gpu in matches}) == 1:
        return matches[0]
    if matches:
        cause = f"{shown(name)} could be {' or '.join(map(str, matches))}"
        raise InputError(cause, "Give the full name, as `nvidia-smi -L` prints it.")
    if plain.isdecimal() and len(plain) < 3:
        cause = f"{shown(name)} is a number of GPUs, and their model is needed"
        raise InputError(cause, 'Name it, like "RTX 4090": `nvidia-smi -L` prints it.')
    near = suggest(model, index.by_full_name)
    guess = f"Did you mean {index.by_full_name[near].name}? " if near else ""
    fix = f"{guess}Any GPU can be given by its compute capability, such as sm_86."
    raise InputError(f"{shown(name)} is not a GPU in the tables", fix)


def find_gpus(names: str) -> list[Gpu]:
    """Return the GPUs in a list with commas, semicolons or slashes between them.

    Spaces do too, if each name is one word.
    """
    gpus = []
    for name in re.split("[,;/]", names):
        if not name.strip():
            continue
        try:
            gpus.append(find_gpu(name.strip()))
        except InputError as error:
            try:
                gpus += [find_gpu(word) for word in name.split()]
            except InputError:
                raise error from None
    return gpus
