"""Check a DataLoader as point-cloud code uses one: with workers, and clouds of different sizes."""

from __future__ import annotations

import errno
import os
import shutil
import socket
import tempfile
from typing import Any

from ..model import CUDA, Failed, Outcome, Skipped, expect

SHM = "/dev/shm"
MB = 1 << 20
# Four workers each hold two batches: 32 scans of 224 x 224 points come to 150 MB in all.
SHM_NEEDED = 256 * MB
SHM_FIX = (
    "Start the container with `--shm-size=2g` or `--ipc=host`, as `envbuild run` does with the "
    f"first; on Kubernetes mount an emptyDir with `medium: Memory` at {SHM}."
)
WORKERS, CLOUDS = 2, 12


def _cloud_size(index: int) -> int:
    return 1000 + 777 * index


class _Clouds:
    """A data set in which each cloud has its own size, and is filled with its index."""

    def __len__(self) -> int:
        return CLOUDS

    def __getitem__(self, index: int) -> Any:
        import torch

        return torch.full((_cloud_size(index), 3), float(index))


def _collate(clouds: list[Any]) -> tuple[Any, Any, int]:
    """Return the padded batch, the clouds' sizes, and the process that made the batch."""
    import torch

    sizes = torch.tensor([len(cloud) for cloud in clouds])
    return torch.nn.utils.rnn.pad_sequence(clouds, batch_first=True), sizes, os.getpid()


def _free_shared_memory() -> int:
    """Return the free bytes of shared memory, and fail if real work would need more."""
    if not os.access(SHM, os.W_OK):
        raise Failed(f"DataLoader workers need {SHM}, which is missing or read-only. {SHM_FIX}")
    total, _, free = shutil.disk_usage(SHM)
    expect(
        free >= SHM_NEEDED or total == 0,  # a tmpfs without a limit has size 0
        f"{SHM} has {free // MB} MB free of {total // MB} MB, and workers that load real clouds "
        f"need {SHM_NEEDED // MB} MB or more, or they die of a bus error. {SHM_FIX}",
    )
    return free


def _skip_without_unix_sockets() -> None:
    with socket.socket(socket.AF_UNIX) as client:
        # No socket has this name, so a refusal can only come from a sandbox.
        if client.connect_ex("absent") == errno.EACCES:
            raise Skipped("workers hand over tensors by a socket, which this sandbox refuses")


def check_dataloader(device: str) -> Outcome:
    """Check that the workers deliver every cloud intact and in order, for two epochs."""
    from torch.utils.data import DataLoader

    _skip_without_unix_sockets()
    free = _free_shared_memory()
    # Workers make a socket there, whose path must fit in 107 bytes however deep TMPDIR is.
    tempfile.tempdir = "/proc/self/cwd"
    loader = DataLoader(
        _Clouds(),
        batch_size=3,
        num_workers=WORKERS,
        collate_fn=_collate,
        pin_memory=device == CUDA,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    workers = set()
    for epoch in range(2):
        count = 0
        for padded, sizes, worker in loader:
            workers.add(worker)
            if device == CUDA:
                expect(padded.is_pinned(), "a batch is not pinned")
            for cloud, size in zip(padded.to(device, non_blocking=True), sizes.tolist()):
                is_intact = size == _cloud_size(count) and bool((cloud[:size] == count).all())
                expect(is_intact, f"cloud {count} arrived changed or out of order in epoch {epoch}")
                count += 1
        expect(count == CLOUDS, f"epoch {epoch} gave {count} of {CLOUDS} clouds")
    worker_count = len(workers - {os.getpid()})
    expect(
        worker_count == WORKERS,
        f"{worker_count} worker processes did the loading, and {WORKERS} should",
    )
    return Outcome(reason=f"{free // MB} MB free in {SHM}", data={"shm_free_bytes": free})
