format: 1
kind: sdist
modules: [torch_points_kernels, torch_points_kernels.points_cpu]
cuda: true
port: true
reads_requirements: true
# It asks for numpy<1.20, which only its numba of 2021 needed.
overrides: [numpy]
releases: [{version: 0.7.0, tested: 1.9-2.4}, {version: 0.6.10, covers: <0.7, tested: -1.13, patches: []}]
proof: checked
proven_with: [2.4]
