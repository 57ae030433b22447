"""What this machine shows of its GPUs."""

import os
import shutil

# Linux's driver makes the first device, and WSL the second.
GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg")


def has_gpu_driver() -> bool:
    has_device = any(os.path.exists(device) for device in GPU_DEVICES)
    return has_device or bool(shutil.which("nvidia-smi"))


def chosen_gpus() -> dict[str, str]:
    """Return the user's variables that select GPUs. They keep a test off other people's GPUs."""
    names = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
    return {name: os.environ[name] for name in names if name in os.environ}
