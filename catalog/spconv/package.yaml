format: 1
modules: [spconv, spconv.pytorch]
no_arm: its makers publish wheels only for x86-64
imported_by: [mmdet3d]
never_from_git: true
# The wheels hold their own CUDA runtime, and NVRTC for GPUs that they have no machine code for.
# The one for CUDA 12.0 stops at 2.3.6, which dies of a division by zero beside newer packages.
other_builds: [spconv-cu111, spconv-cu114, spconv-cu116, spconv-cu120]
variants:
- {cuda: cpu, python: -3.13, versions: '>=2'}
- {pip: spconv-cu126, cuda: 12.6-, python: 3.9-3.13, glibc: 2.28, versions: '>=2.3.7', tested: -2.8}
- {pip: spconv-cu124, cuda: 12.4-, python: 3.9-3.13, glibc: 2.28, versions: '>=2.3.7'}
- {pip: spconv-cu121, cuda: 12-, python: 3.9-3.13, versions: '>=2.3.7'}
- {pip: spconv-cu118, cuda: 11.8-, python: 3.9-3.13, versions: '>=2.3.7'}
- {pip: spconv-cu118, cuda: 11.8-, python: -3.11, versions: '>=2.2.4,<2.3.7', requires: [numpy<2]}
- {pip: spconv-cu117, cuda: 11.7-, python: -3.11, versions: '>=2.2', requires: [numpy<2]}
- {pip: spconv-cu113, cuda: 11-, python: -3.11, versions: '>=2', requires: [numpy<2]}
- {pip: spconv-cu102, cuda: 10.2, python: -3.11, versions: '>=2', requires: [numpy<2]}
proof: checked
proven_with: [2.0, 2.8]
