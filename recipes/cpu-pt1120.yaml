description: The CPU twin of cu113-pt1120.
proven: Built and smoke-tested without PyTorch3D. PyTorch3D has not been built from source yet.
extends: cu113-pt1120
cuda: cpu
python: "3.10"
