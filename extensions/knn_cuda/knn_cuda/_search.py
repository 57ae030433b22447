"""The search itself, in torch's own kernels and in chunks of bounded memory.

Distances are summed from differences. A matrix product would lose the nearest neighbours to
cancellation, and TF32 or autocast would round it further.

Selecting costs far more for each element than arithmetic does, so most points are never offered
for selection. They are split into groups of consecutive indices, and the k nearest points must
lie in the k groups whose own nearest points are the closest.

What is selected are keys: a squared distance's bits above an index, in one int64. Floats that are
not negative order as their bits do, and keys have no ties for topk to break as it likes.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

# Distances held at once: what stays in one core's cache, and what keeps a GPU busy.
CPU_CHUNK = 2**17
GPU_CHUNK = 2**24

_INDEX_BITS = 32
_INDEX_MASK = 2**_INDEX_BITS - 1
_ROOM_ABOVE_INFINITY = 2**23 - 1  # from its bits to the largest int32


def nearest(ref: Tensor, query: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """float32 (B, D, N) and (B, D, M) to distances and indices, each (B, M, k)."""
    clouds, _, points = ref.shape
    queries = query.shape[2]
    keys = ref.new_empty((clouds, queries, k), dtype=torch.int64)
    if keys.numel() > 0:
        # With opposite infinities, what is not finite is infinitely far, and no distance is NaN.
        ref = _in_groups(ref.nan_to_num(math.inf, math.inf, math.inf), _group_size(points, k))
        _search(ref, query.nan_to_num(-math.inf, -math.inf, -math.inf), keys)
    squared = (keys >> _INDEX_BITS).int().view(torch.float32)
    return squared.sqrt_(), keys.bitwise_and_(_INDEX_MASK)


def _group_size(points: int, k: int) -> int:
    """A power of two near the root of points / k: both selections then cost about the same."""
    share = points // k
    return 2 ** (min(share.bit_length() + 1, share) // 2)  # never fewer than k groups


def _in_groups(ref: Tensor, size: int) -> Tensor:
    """(B, D, N) to (B, D, size, groups), so that the minimum over each group vectorises."""
    padded = torch.nn.functional.pad(ref, (0, -ref.shape[2] % size), value=math.inf)
    return padded.reshape(*ref.shape[:2], -1, size).transpose(2, 3).contiguous()


def _search(ref: Tensor, query: Tensor, keys: Tensor) -> None:
    """Fill in `keys`, several clouds at a time if they are small, else several queries."""
    clouds, _, size, groups = ref.shape
    _, queries, k = keys.shape
    chunk = CPU_CHUNK * torch.get_num_threads() if ref.device.type == "cpu" else GPU_CHUNK
    rows = math.ceil(chunk / (size * groups))
    cloud_step, query_step = min(clouds, max(1, rows // queries)), min(queries, rows)

    scratch = ref.new_empty((2, cloud_step * query_step * size * groups)).unbind()
    select = _Selector(size, groups, k, ref.device)
    batches = (whole.split(cloud_step) for whole in (ref, query[..., None, None], keys))
    for some_ref, some_query, some_keys in zip(*batches):
        axes = some_ref.unsqueeze(2).unbind(1)
        for part, out in zip(some_query.split(query_step, 2), some_keys.split(query_step, 1)):
            shape = torch.Size((*out.shape[:2], size, groups))
            total, term = (buffer[: shape.numel()].view(shape) for buffer in scratch)
            pairs = zip(axes, part.unbind(1))
            torch.sub(*next(pairs), out=total).mul_(total)
            for pair in pairs:
                # Not addcmul_, which rounds once on some devices and twice on others.
                total += torch.sub(*pair, out=term).mul_(term)
            out.copy_(select(total))


class _Selector:
    """From squared distances (B, M, size, groups) to the k smallest keys in order, (B, M, k)."""

    def __init__(self, size: int, groups: int, k: int, device: torch.device) -> None:
        self.size, self.k = size, k
        self.members = torch.arange(size, device=device).unsqueeze(1)
        self.starts = torch.arange(groups, device=device) * size
        steps = torch.arange(1, size * k + 1, device=device).clamp_(max=_ROOM_ABOVE_INFINITY)
        self.ramp = steps.int().view(size, k)

    def __call__(self, squared: Tensor) -> Tensor:
        bits = squared.view(torch.int32)
        group_keys = _keys(bits.amin(2, keepdim=True), self.starts)
        best, closest = group_keys.topk(self.k, largest=False, sorted=False)
        candidates = bits.gather(3, closest.expand(-1, -1, self.size, -1))
        # A candidate farther than the k groups' own nearest points cannot win. Lowering those to
        # a rising ramp just beyond makes the branches of topk predictable, which halves its time.
        bound = (best.amax(3, keepdim=True) >> _INDEX_BITS).int()
        torch.minimum(candidates, bound + self.ramp, out=candidates)
        keys = _keys(candidates, best & _INDEX_MASK).bitwise_or_(self.members)
        return keys.flatten(2).topk(self.k, largest=False).values


def _keys(bits: Tensor, index: Tensor) -> Tensor:
    keys = bits.long()
    keys <<= _INDEX_BITS
    return keys.bitwise_or_(index)
