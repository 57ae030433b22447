# Builds on PyTorch's own index, from pytorch/pytorch's RELEASE.md and its build scripts: none is
# read from the wheel. A row stands for every PyPI release in its range, with that release's
# Pythons and companions.
format: 1
torch:
- {torch: 1.9-, source: pytorch}
- {torch: 1.9-1.12, source: pytorch, cuda: 10.2, measured: no, code: sm_37 sm_50 sm_60 sm_70}
- {torch: 1.9-1.10, source: pytorch, cuda: 11.1, measured: no,
   code: &to86 sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86}
- {torch: 1.10-1.12, source: pytorch, cuda: 11.3, measured: no, code: *to86}
- {torch: 1.11, source: pytorch, cuda: 11.5, measured: no, code: *to86}
- {torch: 1.12-1.13, source: pytorch, cuda: 11.6, measured: no, code: *to86}
- {torch: 1.13-2.0, source: pytorch, cuda: 11.7, measured: no, code: *to86}
- {torch: 2.0.0, source: pytorch, cuda: 11.8, measured: no,
   code: &cu118 sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90,
   fault: its cuDNN aborts in a convolution unless the machine has a CUDA toolkit}
- {torch: 2.0.1-2.7, source: pytorch, cuda: 11.8, measured: no, code: *cu118}
- {torch: 2.1-2.5, source: pytorch, cuda: 12.1, measured: no,
   code: &to90 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90}
- {torch: 2.4-2.6, source: pytorch, cuda: 12.4, measured: no, code: *to90}
- {torch: 2.6-2.14, source: pytorch, cuda: 12.6, glibc: 2.28, measured: no, code: *to90}
- {torch: 2.7, source: pytorch, cuda: 12.8, measured: no,
   code: &from75 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120}
- {torch: 2.8-2.10, source: pytorch, cuda: 12.8, measured: no,
   code: &from70 sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120}
- {torch: 2.11, source: pytorch, cuda: 12.8, measured: no, code: *from75}
- {torch: 2.8, source: pytorch, cuda: 12.9, measured: no, code: *from70}
- {torch: 2.9-2.14, source: pytorch, cuda: 13.0, measured: no, code: *from75}
- {torch: 2.12-2.16, source: pytorch, cuda: 13.2, measured: no, code: *from75, lacks: [torchaudio]}
