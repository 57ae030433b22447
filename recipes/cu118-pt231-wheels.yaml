description: The usual PyTorch3D set, with torch, torchvision and torchaudio from PyTorch's index.
proven: Not yet locked or built.
extends: cu118-pt231
torch_from: pytorch
packages:
  torchvision: 0.18.1
  torchaudio: 2.3.1
