description: CUDA 11.3, which only PyTorch's own index has for this torch.
proven: Not yet locked or built.
python: "3.9"
cuda: "11.3"
torch: 1.12.0
gpus: [V100, T4, A100, RTX 3090]
packages:
  torchvision: 0.13.0
  pytorch3d: 0.7.2
  knn_cuda: "0.2"
  pointnet2_ops: 3.0.0
