description: The usual PyTorch3D set, with torch, torchvision and torchaudio from PyTorch's index.
proven: Not yet proven. PyTorch3D's build from source is not yet proven.
extends: cu118-pt231
torch_from: pytorch
packages:
  torchvision: 0.18.1
  torchaudio: 2.3.1
