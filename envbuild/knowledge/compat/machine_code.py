"""Which GPUs run an architecture's machine code. `make test-gpu` imports this with no libraries."""

# The machine code of these embedded GPUs runs nowhere else, and no other runs on them.
JETSON = frozenset({53, 62, 72, 87, 101, 110})


def runs_on(code: int, gpu: int) -> bool:
    """Return whether machine code for one architecture runs on a GPU of another."""
    if code in JETSON or gpu in JETSON:
        return code == gpu
    return code // 10 == gpu // 10 and code <= gpu
