description: The CPU twin of cu102-pt190.
proven: Not yet proven. PyTorch3D's build from source is not yet proven.
extends: cu102-pt190
cuda: cpu
packages:
  torchvision: false  # conda-forge has none that installs beside this torch
