format: 1
kind: git
address: https://github.com/pyg-team/pyg-lib.git
reads_requirements: true
# CUTLASS and METIS are submodules.
conda_forge: true
modules: [pyg_lib]
imported_by: [torch_geometric]
cuda: true
# torch's CMake files look for these. conda-forge has no cuda-nvtx-dev for CUDA 12.0 to 12.3.
toolchain: {cuda12: &for_cmake [cuda-nvrtc-dev, cuda-nvtx-dev, libcublas], cuda13: *for_cmake}
env: {any: {FORCE_NINJA: 1}}
job_memory: 6
releases:
- {version: 0.5.0, rev: 0.5.0, covers: '>=0.5', torch: 2.6-, python: 3.10-, nvcc: -11.8 12.4-, tested: 2.6-2.9}
- {version: 0.4.0, rev: 0.4.0, covers: <0.5, nvcc: -11.8 12.4-, tested: 1.12-2.7}
proof: stand-in
