"""How the fatbins of one binary reach one GPU, by NVIDIA's rules."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from envbuild.binaries.fatbin import DeviceCode, Fatbin
from envbuild.knowledge.compat.machine_code import runs_on


@dataclass(frozen=True)
class GpuCoverage:
    """Fatbins, counted by how they fare."""

    machine_code: int = 0
    ptx: int = 0
    # Without code for the GPU: those built for later GPUs only or for one chip, and the rest.
    specialised: int = 0
    stranded: int = 0
    # The newest PTX version that the driver would have to compile.
    isa: int = 0

    @property
    def reached(self) -> int:
        return self.machine_code + self.ptx

    @property
    def total(self) -> int:
        return self.reached + self.specialised + self.stranded


def fits(code: DeviceCode, sm: int) -> bool:
    if code.suffix == "a":
        return code.sm == sm
    if code.suffix == "f":
        return code.sm // 10 == sm // 10 and code.sm <= sm
    return code.sm <= sm if code.is_ptx else runs_on(code.sm, sm)


def general(fatbins: Mapping[Fatbin, int]) -> dict[Fatbin, int]:
    """Without the fatbins meant for one GPU only, where the binary is not itself for one GPU.

    A library that is built for many GPUs has a few kernels that it calls on one alone, and files
    without kernels that were compiled for nvcc's default. Both are outnumbered by the rest.
    """
    several = {fatbin: count for fatbin, count in fatbins.items() if not _is_narrow(fatbin)}
    enough = sum(several.values())
    outnumbered = (
        fatbin
        for fatbin, count in fatbins.items()
        if fatbin not in several and (count < enough or (enough and _is_for_one_chip(fatbin)))
    )
    left_out = set(outnumbered)
    return {fatbin: count for fatbin, count in fatbins.items() if fatbin not in left_out}


def _is_narrow(fatbin: Fatbin) -> bool:
    return len({code.sm for code in fatbin}) == 1 or _is_for_one_chip(fatbin)


def _is_for_one_chip(fatbin: Fatbin) -> bool:
    return all(code.suffix for code in fatbin)


def reach(fatbins: Mapping[Fatbin, int], sm: int) -> GpuCoverage:
    counts: Counter[str] = Counter()
    isa = 0
    for fatbin, count in fatbins.items():
        fitting = [code for code in fatbin if fits(code, sm)]
        if any(not code.is_ptx for code in fitting):
            counts["machine_code"] += count
        elif fitting:
            counts["ptx"] += count
            isa = max(isa, min(code.isa or 0 for code in fitting))
        elif _is_for_one_chip(fatbin) or all(code.sm > sm for code in fatbin):
            counts["specialised"] += count
        else:
            counts["stranded"] += count
    return GpuCoverage(**counts, isa=isa)


def usual_architectures(fatbins: Mapping[Fatbin, int], sm: int) -> str:
    """What the commonest fatbin without machine code for this GPU holds."""

    def lacks(fatbin: Fatbin) -> bool:
        return not any(fits(code, sm) and not code.is_ptx for code in fatbin)

    ranked = sorted(fatbins, key=lambda one: (lacks(one), fatbins[one], sorted(map(str, one))))
    codes = sorted(ranked[-1], key=lambda code: (code.is_ptx, code.sm, code.suffix))
    return " ".join(dict.fromkeys(map(str, codes)))
