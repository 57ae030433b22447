format: 1
other_names: [faiss]
other_builds: [faiss-gpu-cu11, faiss-gpu-cu12]
modules: [faiss]
no_arm: its makers publish wheels only for x86-64
variants:
- {pip: faiss-cpu, cuda: cpu}
# These need a CUDA runtime of 12.6 or later, and each torch pins its own.
- {versions: '>=1.14', cuda: 12.6-, python: 3.10-}
- {versions: <=1.7.2, cuda: 11-, python: -3.10, sm: -89, requires: [numpy<2]}
proof: checked
proven_with: [2.0, 2.8]
