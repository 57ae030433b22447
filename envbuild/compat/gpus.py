"""GPUs by the names that people and nvidia-smi give them, and which code runs on which."""

import re
from dataclasses import dataclass
from functools import cache

from envbuild.compat.document import shown, suggest
from envbuild.compat.tables import Row, rows
from envbuild.core.errors import InputError

# Their machine code runs nowhere else, and no other runs on them.
_JETSON = frozenset({53, 62, 72, 87, 101, 110})
_CAPABILITY = re.compile(r"(?:(?:sm|compute|cc)[ _-]?(\d{1,2})\.?(\d)[af]?|(\d{1,2})\.(\d))")
# What a name may carry without being another chip: brand, memory, board and laptop words.
_NOISE = re.compile(
    r"\b(?:mig \d.*|\d+ ?gi?b|(?<=\w )\d+g|\d+[abcq]$|sxm\d?|hbm\d\w?|pcie?|nvlink|nvl|dgxs|fhhl|ls"
    r"|nvidia|geforce|tesla|grid|jetson|agx|gpu|laptop|mobile|embedded|generation|workstation"
    r"|server|edition|blackwell|with|max q|design|sff|super|ti|oem|lhr|d|v2)\b"
)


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


def runs_on(code: int, gpu: int) -> bool:
    """Whether machine code for one architecture runs on a GPU of another."""
    if code in _JETSON or gpu in _JETSON:
        return code == gpu
    return code // 10 == gpu // 10 and code <= gpu


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _model(name: str) -> str:
    words = re.sub(r"[\W_]+", " ", name.lower()).strip()
    words = re.sub(r"(?<=\d\d)(ti|super|d)\b", r" \1", words.removeprefix("geforce"))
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
            for form in {model, plain, re.sub("^(rtx|gtx)", "", plain), model.removeprefix("rtx")}:
                loose.setdefault(form, []).append(gpu)
    return exact, loose


def find_gpu(name: str) -> Gpu:
    """A GPU by name, or by compute capability: sm_86, 8.6."""
    exact, loose = _index()
    if capability := _CAPABILITY.fullmatch(name.strip().lower()):
        sm = int("".join(filter(None, capability.groups())))
        if sm >= 30:
            return Gpu(f"sm_{sm}", sm, sm in _JETSON)
    if gpu := exact.get(_squeezed(name)):
        return gpu
    model = _model(name[:200])
    if model not in loose:
        model = model.removeprefix("quadro")
    matches = [exact[model]] if model in exact else loose.get(model, [])
    if len({gpu.sm for gpu in matches}) == 1:
        return matches[0]
    if matches:
        cause = f"{shown(name)} could be {' or '.join(map(str, matches))}"
        raise InputError(cause, "Give the full name, as `nvidia-smi -L` prints it.")
    near = suggest(model, exact)
    guess = f"Did you mean {exact[near].name}? " if near else ""
    fix = f"{guess}Any GPU can be given by its compute capability, such as sm_86."
    raise InputError(f"{shown(name)} is not a GPU in the tables", fix)
