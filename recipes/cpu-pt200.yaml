description: The CPU twin of cu117-pt200, with conda-forge's ready-made PyTorch3D.
proven: Built and smoke-tested.
python: "3.9"
cuda: cpu
torch: 2.0.0
packages:
  pytorch3d: 0.7.4
  knn_cuda: "0.2"
  pointnet2_ops: 3.0.0
