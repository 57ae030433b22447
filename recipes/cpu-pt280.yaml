description: The CPU twin of cu128-pt280.
proven: Built and smoke-tested without PyTorch3D. PyTorch3D's build from source is not yet proven.
extends: cu128-pt280
cuda: cpu
