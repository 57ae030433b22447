"""Which files of a model on the hub are needed. Many hold their weights in five formats."""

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


def _one_of_each(paths: Collection[str], preferred: str) -> list[str]:
    """Of the same weights in several formats or precisions, those that a loader takes."""
    ranks: dict[str, tuple[str, tuple[bool, bool]]] = {}
    for path in paths:
        if found := _WEIGHTS.fullmatch(path):
            weights = found["stem"].replace("pytorch_model", "model")
            is_variant = bool(found["variant"] or found["indexed"])
            ranks[path] = weights, (is_variant, found["format"] != preferred)
    best: dict[str, tuple[bool, bool]] = {}
    for weights, rank in ranks.values():
        best[weights] = min(rank, best.get(weights, rank))
    return [path for path in paths if path not in ranks or ranks[path][1] == best[ranks[path][0]]]


def needed_files(paths: Collection[str], *, safetensors: bool) -> list[str]:
    """`safetensors` says whether the environment can read that format."""
    kept = [path for path in paths if not _NOT_FOR_TORCH.search(path)]
    if "model_index.json" in kept:  # diffusers reads the folders, and not the one-file copies
        kept = [
            path for path in kept if "/" in path or PurePosixPath(path).suffix not in _CHECKPOINTS
        ]
    if any(re.match(r"(pytorch_)?model[.-].*(safetensors|bin)$", path) for path in kept):
        kept = [path for path in kept if not _ORIGINALS.match(path)]
    return sorted(_one_of_each(kept, "safetensors" if safetensors else "bin"))
