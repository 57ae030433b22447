description: What M3DM and its kin import.
proven: Built, audited and smoke-tested on the CPU; not yet on a GPU.
python: "3.11"
cuda: "12.1"
torch: 2.3.1
gpus: [T4, A100, RTX 3090, RTX 4090, H100]
packages:
  torchvision: 0.18.1
  knn_cuda: "0.2"
  pointnet2_ops: 3.0.0
# open3d 0.20 would need glibc 2.35, which many clusters lack.
pip: ["open3d<0.20", timm, scikit-learn, scipy, pandas, tifffile, tabulate, tqdm, "numpy<2"]
apt: [libgl1, libgomp1, libudev1, libx11-6, libegl1, libidn2-0, libusb-1.0-0]
