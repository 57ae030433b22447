"""Two processes split a data set with DistributedSampler and join their counts by all-reduce."""

from __future__ import annotations

import os
import socket
from pathlib import Path

from ..model import CUDA, Skipped, expect, expect_close

RANKS, SAMPLES = 2, 16
# A rank that cannot run writes the reason into this file, in the check's own folder.
SKIP_FILE = Path("skipped")


def _skip_without_loopback() -> None:
    try:
        with socket.socket() as server:
            server.bind(("127.0.0.1", 0))
            server.listen()
            socket.create_connection(server.getsockname()).close()
    except OSError as error:  # as under Landlock, or `unshare -n`
        raise Skipped(f"the processes talk over loopback, which is down here ({error})") from error


def _run_rank(rank: int, device: str) -> None:
    """Take this process's share of the samples, and check that all shares add up to the whole."""
    import torch
    import torch.distributed as dist
    from torch.utils.data import DistributedSampler

    if device == CUDA:
        if not dist.is_nccl_available():
            SKIP_FILE.write_text("this torch is built without NCCL")
            return
        if torch.cuda.device_count() < RANKS:
            SKIP_FILE.write_text(f"NCCL needs {RANKS} GPUs")
            return
        torch.cuda.set_device(rank)
    backend = "nccl" if device == CUDA else "gloo"
    store = dist.FileStore("meeting", RANKS)
    dist.init_process_group(backend, store=store, rank=rank, world_size=RANKS)
    sampler = DistributedSampler(range(SAMPLES))
    shares = []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        share = list(sampler)
        shares.append(share)
        counts = torch.tensor([float(share.count(i)) for i in range(SAMPLES)], device=device)
        dist.all_reduce(counts)
        expect_close("after all-reduce, the number of visits to sample", counts, [1] * SAMPLES)
        expect(len(share) == SAMPLES // RANKS, f"rank {rank} got {len(share)} of {SAMPLES} samples")
    expect(shares[0] != shares[1], "set_epoch does not shuffle the samples")
    # The group ends with the process. destroy_process_group can deadlock: it holds the GIL while
    # it waits for a thread of Gloo's, which needs the GIL to free the last tensor.
    dist.barrier()


def check_distributed(device: str) -> None:
    """Check training in two processes, with Gloo on the CPU and with NCCL on two GPUs."""
    import torch

    if not torch.distributed.is_available() or not torch.distributed.is_gloo_available():
        raise Skipped("this torch is built without torch.distributed and Gloo")
    _skip_without_loopback()
    # Neither backend then looks up the host's name or listens on a real interface.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    # Only the ranks may ask about GPUs: CUDA does not survive the fork.
    torch.multiprocessing.start_processes(_run_rank, (device,), RANKS, start_method="fork")
    if SKIP_FILE.exists():
        raise Skipped(SKIP_FILE.read_text())
