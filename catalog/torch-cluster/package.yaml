format: 1
kind: sdist
conda_forge: true
modules: [torch_cluster]
imported_by: [torch_geometric]
cuda: true
requires: [scipy]
releases: [{version: 1.6.3}]
# Without these it builds for the CPU alone, silently; with FORCE_CUDA, twice.
env: {cpu: {FORCE_ONLY_CPU: 1}, cuda: {FORCE_ONLY_CUDA: 1}}
bounds:
- {bound: torch-geometric<2.8, why: from 2.8 torch-geometric ignores torch-cluster and needs pyg-lib}
proof: locked
