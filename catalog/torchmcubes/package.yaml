format: 1
kind: git
address: https://github.com/tatsy/torchmcubes.git
archive: https://github.com/tatsy/torchmcubes/archive/{rev}.tar.gz
reads_requirements: true
modules: [torchmcubes]
cuda: true
# torch's CMake files look for these. conda-forge has no cuda-nvtx-dev for CUDA 12.0 to 12.3.
toolchain: {cuda12: &for_cmake [cuda-nvrtc-dev, cuda-nvtx-dev, libcublas], cuda13: *for_cmake}
releases: [{version: 0.1.0, rev: master, python: 3.9-, torch: 2.0-, nvcc: 12.4-, tested: 2.1-2.8}]
proof: stand-in
