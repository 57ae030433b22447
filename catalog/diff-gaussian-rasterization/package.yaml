format: 1
kind: git
address: https://github.com/graphdeco-inria/diff-gaussian-rasterization.git
reads_requirements: true
# glm is a submodule. Forks share the name and return other values, so prefer the paper's own copy.
# Its licence forbids commercial use.
modules: [diff_gaussian_rasterization]
cuda: true
port: true
releases: [{version: 0.0.0, rev: main, cuda: 11-, sm: 70-, tested: 1.12-2.8}]
proof: stand-in
