"""What needs CUDA. The calls listed are those that raise without a GPU in torch 2.0 or 2.3."""

import re
from typing import NamedTuple

from envbuild.core.report import Severity


class ScanCode(NamedTuple):
    """This describes one kind of finding."""

    severity: Severity
    description: str


CODES = {
    "cuda-method": ScanCode("error", "A method that moves data to a GPU or pins it for one"),
    "cuda-tensor-type": ScanCode("error", "A tensor type of torch.cuda"),
    "cuda-device": ScanCode("error", "A device that is fixed to a GPU"),
    "load-without-map-location": ScanCode(
        "error", "A checkpoint that loads onto the device that saved it"
    ),
    "cuda-call": ScanCode("error", "A call that fails without a GPU"),
    "cuda-required": ScanCode("warning", "A check that stops the program when there is no GPU"),
    "fixed-visible-devices": ScanCode("warning", "A fixed CUDA_VISIBLE_DEVICES"),
    "not-scanned": ScanCode("warning", "A file or a cell that cannot be read as Python"),
}

# Functions of torch.cuda, each with its replacement on a CPU, or None if there is no such thing.
CUDA_CALLS: dict[str, str | None] = {
    **dict.fromkeys(
        """init ipc_collect set_device set_per_process_memory_fraction set_rng_state
        set_rng_state_all set_stream set_sync_debug_mode synchronize reset_accumulated_memory_stats
        reset_max_memory_allocated reset_max_memory_cached reset_peak_memory_stats nvtx.mark
        nvtx.range_push nvtx.range_pop nvtx.range_start nvtx.range_end profiler.start
        profiler.stop""".split(),  # noqa: SIM905
        "None",
    ),
    "get_device_name": '"cpu"',
    "is_bf16_supported": "False",
    "is_current_stream_capturing": "False",
    "memory_summary": '""',
    **dict.fromkeys(
        """CUDAGraph Event ExternalStream Stream can_device_access_peer clock_rate cudart
        current_blas_handle current_device current_stream default_stream device
        get_device_capability get_device_properties get_rng_state graph initial_seed
        make_graphed_callables mem_get_info memory_snapshot memory_usage nvtx.range power_draw
        profiler.profile temperature utilization""".split()  # noqa: SIM905
    ),
}
TENSOR_TYPE = re.compile(r"torch\.cuda\.((?:sparse\.)?[A-Z]\w+(?:Tensor|Storage))")
CHECKPOINT_LOADERS = frozenset({"torch.load", "torch.serialization.load", "torch.jit.load"})
VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"

# Their tensors have a .cuda() that has nothing to do with torch.
OTHER_FRAMEWORKS = frozenset({"paddle", "oneflow", "jittor", "mindspore", "megengine", "tvm"})

# Every rule needs a clue here, or the files that only it would match are never parsed.
_CUDA_CLUE = re.compile(
    r"""\.\s*cuda[\s\\]*\(|["']cuda(?:[:"'{%])|\bcuda[\s\\]*(?:import|as)\b|import[^\n]*\bcuda\b"""
    r"|^\s*cuda\b|\bcuda\s*$|\b[A-Z]\w{2,8}(?<!Long)Storage\b|is_available"
    r"|\bcuda\s*\.\s*(?!amp\b|manual_seed|empty_cache|device_count)\w",
    re.MULTILINE,
)
_OTHER_CLUE = re.compile(
    rf"{VISIBLE_DEVICES}|pin_memory|nccl|NCCL|device_ids|[%/]\s*[\w.]*device_count"
    r"|\.to\(\s*[\w.]*(?i:rank|gpu_id)\b"
    r"|device\s*[=(]\s*\d|\.to\(\s*\d|torch[\w.]* import[^)]{0,300}?\bload\b"
)
_LOAD_CLUE = re.compile(r"(?<!json)(?<!yaml)(?<!pickle)(?<!\bnp)\.\s*load\b")


def may_need_cuda(text: str) -> bool:
    """Return whether a text may hold a finding. This quick test spares most files the parser."""
    return bool(
        ("cuda" in text and _CUDA_CLUE.search(text))
        or ("torch" in text and ".load" in text and _LOAD_CLUE.search(text))
        or _OTHER_CLUE.search(text)
    )
