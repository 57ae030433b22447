description: The CPU twin of cu113-pt1120.
proven: Built and smoke-tested without PyTorch3D. PyTorch3D's build from source is not yet proven.
extends: cu113-pt1120
cuda: cpu
python: "3.10"
