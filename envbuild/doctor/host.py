"""Check that this host can build and run environments."""

from envbuild.doctor.nvidia import LocalGpu, ask_nvidia_smi


def local_gpus() -> tuple[LocalGpu, ...]:
    """The GPUs that nvidia-smi lists; none where it is missing or broken."""
    answer = ask_nvidia_smi()
    return answer.gpus if answer else ()
