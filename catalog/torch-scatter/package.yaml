format: 1
kind: sdist
conda_forge: true
modules: [torch_scatter]
imported_by: [torch_geometric]
cuda: true
releases: [{version: 2.1.2}]
# Without these it builds for the CPU alone, silently; with FORCE_CUDA, twice.
env: {cpu: {FORCE_ONLY_CPU: 1}, cuda: {FORCE_ONLY_CUDA: 1}}
proof: locked
