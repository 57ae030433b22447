format: 1
modules: [cupy]
# Under its plain name the index has only the source.
other_builds: [cupy-cuda100, cupy-cuda101, cupy-cuda112, cupy-cuda113, cupy-cuda114, cupy-cuda115,
               cupy-cuda116, cupy-cuda117]
compiles_at_run_time: [cuda-headers]
# From 14 on it needs NumPy 2 and a later CUDA than most torch builds for CUDA 12 have.
variants:
- {pip: cupy-cuda13x, cuda: 13}
- {pip: cupy-cuda12x, cuda: 12, python: -3.13, versions: <14}
- {pip: cupy-cuda12x, cuda: 12, torch: 2.3-, python: 3.10-, versions: '>=14'}
- {pip: cupy-cuda11x, cuda: 11.2-11.8, python: -3.13}
- {pip: cupy-cuda111, cuda: 11.1, python: -3.12}
- {pip: cupy-cuda110, cuda: 11.0, python: -3.12}
- {pip: cupy-cuda102, cuda: 10.2, python: -3.12}
proof: imported
proven_with: [2.0, 2.8]
