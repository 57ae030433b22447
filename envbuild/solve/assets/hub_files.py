"""Choose the needed files of a model on the hub, which may hold its weights in five formats."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

_NOT_FOR_TORCH = re.compile(
    r"""
    (^|/)\.                                                        # .gitattributes and its kin
    | (^|/)(onnx|openvino|coreml|runs|checkpoint-\d+)/ | \.mlpackage/
    | (^|/)(openvino_model[^/]*|training_args\.bin|(optimizer|scheduler)\.pt|rng_state[^/]*)$
    | \.(h5|msgpack|ot|onnx|onnx_data|tflite|pb|keras|gguf|mlmodel)(\.index\.json)?$
    | \.(png|jpe?g|gif|webp|mp4|pdf|ipynb)$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WEIGHTS = re.compile(
    r"(?P<stem>.+?)(?P<variant>\.(?:fp16|bf16|fp32|non_ema))?(?:-\d+-of-\d+)?"
    r"\.(?P<format>safetensors|bin)(?:\.index(?P<indexed>\.\w+)?\.json)?"
)
_CHECKPOINTS = (".safetensors", ".bin", ".ckpt", ".pt", ".pth")
# The authors' own checkpoints, beside those that the hub's libraries read.
_ORIGINALS = re.compile(r"original/|consolidated[^/]*$")


def _without_duplicate_weights(paths: Collection[str], preferred_format: str) -> list[str]:
    """Keep only the copy that a loader takes, of weights in several formats or precisions."""
    kept = []
    # For each set of weights: its files, by a rank of which the smallest is best.
    copies: dict[str, dict[tuple[bool, bool], list[str]]] = {}
    for path in paths:
        match = _WEIGHTS.fullmatch(path)
        if not match:
            kept.append(path)
            continue
        weights = match["stem"].replace("pytorch_model", "model")
        is_variant = bool(match["variant"] or match["indexed"])
        rank = is_variant, match["format"] != preferred_format
        copies.setdefault(weights, {}).setdefault(rank, []).append(path)
    for by_rank in copies.values():
        kept += by_rank[min(by_rank)]
    return kept


def needed_files(paths: Collection[str], *, safetensors: bool) -> list[str]:
    """Return the files that torch needs. `safetensors` is whether that format can be read."""
    kept = [path for path in paths if not _NOT_FOR_TORCH.search(path)]
    if "model_index.json" in kept:  # diffusers reads the folders, and not the one-file copies
        kept = [
            path for path in kept if "/" in path or PurePosixPath(path).suffix not in _CHECKPOINTS
        ]
    if any(re.match(r"(pytorch_)?model[.-].*(safetensors|bin)$", path) for path in kept):
        kept = [path for path in kept if not _ORIGINALS.match(path)]
    return sorted(_without_duplicate_weights(kept, "safetensors" if safetensors else "bin"))
