format: 1
kind: sdist
conda_forge: true
modules: [torch_sparse]
imported_by: [torch_geometric]
cuda: true
requires: [scipy, torch-scatter]
releases: [{version: 0.6.18}]
# Without these it builds for the CPU alone, silently; with FORCE_CUDA, twice.
env: {cpu: {FORCE_ONLY_CPU: 1}, cuda: {FORCE_ONLY_CUDA: 1}}
proof: locked
