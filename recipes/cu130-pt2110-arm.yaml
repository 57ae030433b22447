description: CUDA 13 on ARM, for GH200, GB200 and DGX Spark.
proven: Built on x86-64, audited, and smoke-tested on an emulated CPU; not yet on ARM hardware.
python: "3.12"
cuda: "13.0"
torch: 2.11.0
platform: linux-aarch64
gpus: [GH200, GB200, DGX Spark]
packages:
  torchvision: 0.26.0
  knn_cuda: "0.2"
  pointnet2_ops: 3.0.0
  chamferdist: 1.0.3
