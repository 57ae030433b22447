# The catalog as it was when locks had format 1, and held no build settings. It never changes.
format: 1
packages:
- {name: torch, aliases: [pytorch], modules: [torch], cuda: true}
- {name: torchvision, kind: torch, modules: [torchvision], cuda: true}
- {name: torchaudio, kind: torch, modules: [torchaudio]}
- {name: numpy, modules: [numpy]}

- name: knn-cuda
  aliases: [knncuda]
  kind: shipped
  address: knn_cuda
  modules: [knn_cuda]
  gone: [unlimblue/KNN_CUDA/releases/]
  releases: [{version: 0.2}]

- name: pointnet2-ops
  aliases: [pointnet2-ops-lib]
  kind: shipped
  address: pointnet2_ops
  modules: [pointnet2_ops]
  cuda: true
  env: {cuda: {FORCE_CUDA: 1}}
  releases: [{version: 3.0.0}]

- name: pytorch3d
  kind: git
  address: https://github.com/facebookresearch/pytorch3d.git
  archive: https://github.com/facebookresearch/pytorch3d/archive/{rev}.tar.gz
  modules: [pytorch3d, pytorch3d._C]
  cuda: true
  requires: [iopath]
  optional: [torchvision]
  env:
    cpu: {PYTORCH3D_FORCE_NO_CUDA: 1}
    cuda: {FORCE_CUDA: 1}
    cuda13: {NVCC_FLAGS: -static-global-template-stub=false}
  releases:
  - {version: 0.7.9, rev: v0.7.9, commit: 33824be3cbc87a7dd1db0f6a9a9de9ac81b2d0ba,
     torch: 1.12-2.13, tested: 2.1-2.8}
  - {version: 0.7.8, rev: V0.7.8, commit: 75ebeeaea0908c5527e7b1e305fbc7681382db47,
     torch: 1.12-2.13, tested: 2.1-2.8}
  - {version: 0.7.7, rev: v0.7.7, commit: 89653419d0973396f3eff1a381ba09a07fffc2ed,
     torch: 1.12-2.13, tested: 2.0-2.3, requires: [fvcore]}
  - {version: 0.7.6, rev: v0.7.6, commit: f34104cf6ebefacd7b7e07955ee7aaa823e616ac,
     torch: 1.12-2.13, tested: 1.12-2.2, requires: [fvcore]}
  - {version: 0.7.5, rev: v0.7.5, commit: 2f11ddc5ee7d6bd56f2fb6744a16776fab6536f7,
     torch: 1.12-2.13, tested: 1.12-2.1, nvcc: -12.2, requires: [fvcore]}
  - {version: 0.7.4, rev: v0.7.4, commit: 297020a4b1d7492190cb4a909cafbd2c81a12cb5,
     torch: -2.0, tested: 1.10-2.0, requires: [fvcore]}
  - {version: 0.7.3, rev: v0.7.3, torch: -2.0, tested: 1.10-2.0, nvcc: -11, requires: [fvcore]}
  - {version: 0.7.2, rev: v0.7.2, commit: 3145dd4d16edaceb394838364b8e87a440f83c10,
     torch: -2.0, tested: 1.9-1.13, requires: [fvcore]}
  - {version: 0.7.1, rev: v0.7.1, commit: 995b60e3b99faa1ee1bcdbe244426d54d98a7242,
     torch: -2.0, tested: 1.9-1.12, requires: [fvcore]}

# Without these variables they build for the CPU alone, silently; with FORCE_CUDA, twice.
- {name: torch-cluster, kind: sdist, modules: [torch_cluster], cuda: true, requires: [scipy],
   releases: [{version: 1.6.3}], env: &pyg {cpu: {FORCE_ONLY_CPU: 1}, cuda: {FORCE_ONLY_CUDA: 1}}}
- {name: torch-scatter, kind: sdist, modules: [torch_scatter], cuda: true,
   releases: [{version: 2.1.2}], env: *pyg}
- {name: torch-sparse, kind: sdist, modules: [torch_sparse], cuda: true,
   requires: [scipy, torch-scatter], releases: [{version: 0.6.18}], env: *pyg}
- {name: torch-spline-conv, kind: sdist, modules: [torch_spline_conv], cuda: true,
   releases: [{version: 1.2.2}], env: *pyg}

- {name: open3d, modules: [open3d], glibc: 2.31, apt: &open3d [libgl1, libgomp1, libudev1, libx11-6]}
- {name: open3d-cpu, modules: [open3d], glibc: 2.31, apt: *open3d}
- {name: opencv-python, modules: [cv2], apt: &opencv [libgl1, libglib2.0-0]}
- {name: opencv-contrib-python, modules: [cv2], apt: *opencv}
- {name: timm, modules: [timm], requires: [torchvision]}
- {name: onnxruntime-gpu, modules: [onnxruntime]}
- {name: tensorrt, modules: [tensorrt]}
