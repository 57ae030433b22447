description: The usual PyTorch3D set, with conda-forge's CUDA 11.8 torch.
proven: Built, audited and smoke-tested on the CPU without PyTorch3D; not yet on a GPU.
  PyTorch3D has not been built from source yet.
# conda-forge has no torchvision or torchaudio for this build; cu118-pt231-wheels has both.
python: "3.11"
cuda: "11.8"
torch: 2.3.1
torch_from: conda-forge
gpus: [T4, A100, RTX 3090, RTX 4090]
packages:
  pytorch3d: 0.7.8
  knn_cuda: "0.2"
  pointnet2_ops: 3.0.0
