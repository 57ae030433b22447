format: 1
conda_forge: true
modules: [xformers, xformers.ops]
no_arm: its makers publish wheels only for x86-64
cuda: true
# For its Triton kernels.
compiles_at_run_time: [c]
# Each wheel is for one torch and one major version of CUDA. 0.0.36 has no kernels: it takes them
# from mslk, of which pip's index has only a placeholder.
variants:
- {versions: ==0.0.35, torch: 2.10-, cuda: 12, python: 3.9-, sm: 75-}
- {versions: ==0.0.34, torch: 2.10.0, cuda: 12, python: 3.9-, sm: 75-}
- {versions: ==0.0.33.post2, torch: 2.9.1, cuda: 12, python: 3.9-, sm: 75-}
- {versions: '>=0.0.33,<=0.0.33.post1', torch: 2.9.0, cuda: 12, python: 3.9-, sm: 75-}
- {versions: ==0.0.32.*, torch: 2.8.0, cuda: 12, python: 3.9-, sm: 75-}
- {versions: ==0.0.31.*, torch: 2.7.1, cuda: 12, python: 3.9-}
- {versions: ==0.0.30, torch: 2.7.0, cuda: 12, python: 3.9-3.12}
- {versions: '>=0.0.29.post2,<0.0.30', torch: 2.6.0, cuda: 12, python: 3.9-3.12}
- {versions: '>=0.0.28.post3,<=0.0.29.post1', torch: 2.5.1, cuda: 12, python: 3.9-3.12}
- {versions: ==0.0.28.post2, torch: 2.5.0, cuda: 12, python: 3.9-3.12}
- {versions: '>=0.0.28,<=0.0.28.post1', torch: 2.4.1, cuda: 12, python: 3.8-3.12}
- {versions: '>=0.0.27.post1,<0.0.28', torch: 2.4.0, cuda: 12, python: 3.8-3.12}
- {versions: ==0.0.27, torch: 2.3.1, cuda: 12, python: 3.8-3.12}
- {versions: ==0.0.26.post1, torch: 2.3.0, cuda: 12, python: 3.8-3.11}
- {versions: ==0.0.25.post1, torch: 2.2.2, cuda: 12, python: 3.8-3.11}
- {versions: ==0.0.25, torch: 2.2.1, cuda: 12, python: 3.8-3.11}
- {versions: ==0.0.24, torch: 2.2.0, cuda: 12, python: 3.8-3.11}
- {versions: ==0.0.23.post1, torch: 2.1.2, cuda: 12, python: 3.8-3.11}
- {versions: ==0.0.23, torch: 2.1.1, cuda: 12, python: 3.8-3.11}
- {versions: ==0.0.22.post7, torch: 2.1.0, cuda: 12, python: 3.8-3.11}
- {versions: '>=0.0.20,<=0.0.22', torch: 2.0.1, cuda: 11, python: 3.8-3.11}
- {versions: '>=0.0.17,<=0.0.19', torch: 2.0.0, cuda: 11, python: 3.8-3.10}
- {versions: ==0.0.16, torch: 1.13.1, cuda: 11, python: 3.7-3.10}
- {cuda: cpu, versions: <0.0.36}
proof: imported
proven_with: [2.0, 2.8]
