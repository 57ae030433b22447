format: 1
kind: sdist
# conda-forge's build is not taken, because copies of Mamba need the patches.
address: https://github.com/Dao-AILab/causal-conv1d.git
modules: [causal_conv1d, causal_conv1d_cuda]
imported_by: [mamba_ssm]
cuda: true
port: true
reads_requirements: true
releases:
- {version: 1.7.0, covers: '>1.5.2', cuda: 11.6-, python: 3.9-, torch: 2.4-, tested: 2.4-2.10}
- {version: 1.5.2, cuda: 11.6-, python: 3.9-, torch: 1.13-, tested: 1.13-2.7}
# Older sdists lack the CUDA sources.
- {version: 1.4.0, rev: v1.4.0, covers: <1.5.2, cuda: 11.6-, tested: 1.12-2.4, patches: []}
proof: imported
proven_with: [2.1, 2.4]
