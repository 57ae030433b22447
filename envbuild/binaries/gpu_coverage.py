"""Work out which fatbins of a binary can run on a GPU, by NVIDIA's rules."""

from collections.abc import Mapping
from dataclasses import dataclass

from envbuild.binaries.fatbin import DeviceCode, Fatbin
from envbuild.knowledge.compat.machine_code import runs_on


@dataclass(frozen=True)
class GpuCoverage:
    """This counts a binary's fatbins by what they hold for one GPU."""

    # With machine code for the GPU, and with only PTX that its driver can compile.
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
    """Return whether a GPU of this architecture can run the code."""
    if code.suffix == "a":
        return code.sm == sm
    if code.suffix == "f":
        return code.sm // 10 == sm // 10 and code.sm <= sm
    return code.sm <= sm if code.is_ptx else runs_on(code.sm, sm)


def general_fatbins(fatbins: Mapping[Fatbin, int]) -> dict[Fatbin, int]:
    """Leave out the fatbins meant for one GPU only, unless the whole binary is for one GPU.

    A library that is built for many GPUs has a few kernels that it calls on one alone, and files
    without kernels that were compiled for nvcc's default. Both are outnumbered by the rest.
    """
    for_many_gpus = sum(count for fatbin, count in fatbins.items() if not _is_for_one_gpu(fatbin))
    kept = {}
    for fatbin, count in fatbins.items():
        is_outnumbered = _is_for_one_gpu(fatbin) and count < for_many_gpus
        is_special_path = for_many_gpus > 0 and _is_chip_specific(fatbin)
        if not (is_outnumbered or is_special_path):
            kept[fatbin] = count
    return kept


def _is_for_one_gpu(fatbin: Fatbin) -> bool:
    return len({code.sm for code in fatbin}) == 1 or _is_chip_specific(fatbin)


def _is_chip_specific(fatbin: Fatbin) -> bool:
    """Return whether all of a fatbin's code is for architectures such as sm_90a."""
    return all(code.suffix for code in fatbin)


def _has_machine_code(fatbin: Fatbin, sm: int) -> bool:
    return any(fits(code, sm) and not code.is_ptx for code in fatbin)


def reach(fatbins: Mapping[Fatbin, int], sm: int) -> GpuCoverage:
    """Count the fatbins by what they hold for a GPU of this architecture."""
    machine_code = ptx = specialised = stranded = newest_isa = 0
    for fatbin, count in fatbins.items():
        fitting = [code for code in fatbin if fits(code, sm)]
        if _has_machine_code(fatbin, sm):
            machine_code += count
        elif fitting:
            ptx += count
            newest_isa = max(newest_isa, min(code.isa or 0 for code in fitting))
        elif _is_chip_specific(fatbin) or all(code.sm > sm for code in fatbin):
            specialised += count
        else:
            stranded += count
    return GpuCoverage(machine_code, ptx, specialised, stranded, newest_isa)


def usual_architectures(fatbins: Mapping[Fatbin, int], sm: int) -> str:
    """Name the architectures of the commonest fatbin that has no machine code for this GPU."""

    def rank(fatbin: Fatbin) -> tuple[bool, int, list[str]]:
        names = sorted(str(code) for code in fatbin)  # these only break a tie
        return not _has_machine_code(fatbin, sm), fatbins[fatbin], names

    codes = sorted(max(fatbins, key=rank), key=lambda code: (code.is_ptx, code.sm, code.suffix))
    return " ".join(dict.fromkeys(str(code) for code in codes))
