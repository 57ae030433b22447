# The architectures of conda-forge's builds, which a channel's index does not state. They are from
# the build scripts of its torch and of the libraries that follow it; only those of 2.3.1 for
# CUDA 11.8 were read from the real files.
#
# A row does not say that a build exists. Locking asks the user's own channel for that, and for
# the Pythons, the glibc and the libraries that each build has.
format: 1
torch:
- {torch: 1.9-, source: conda-forge, glibc: 2.17}
- {torch: 1.9-1.12, source: conda-forge, glibc: 2.17, cuda: 10.2, measured: no,
   code: sm_35 sm_50 sm_60 sm_61 sm_70 sm_75 compute_75}
- {torch: 1.9-1.12, source: conda-forge, glibc: 2.17, cuda: 11.0, measured: no,
   code: sm_35 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 compute_80}
- {torch: 1.9-1.12, source: conda-forge, glibc: 2.17, cuda: 11.1, measured: no,
   code: &to86 sm_35 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 compute_86}
- {torch: 1.9-2.1, source: conda-forge, glibc: 2.17, cuda: 11.2, measured: no, code: *to86}
- {torch: 2.3.1, source: conda-forge, glibc: 2.17, cuda: 11.8,
   code: &to89 sm_35 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_89 compute_89}
- {torch: 2.0-2.5, source: conda-forge, glibc: 2.17, cuda: 11.8, measured: no, code: *to89}
- {torch: 2.0-2.5, source: conda-forge, glibc: 2.17, cuda: 12.0, measured: no,
   code: &to90 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 compute_90}
- {torch: 2.5-2.7, source: conda-forge, glibc: 2.17, cuda: 12.6, measured: no, code: *to90}
- {torch: 2.7-, source: conda-forge, glibc: 2.17, cuda: 12.9, measured: no,
   code: sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120}
- {torch: 2.9-, source: conda-forge, glibc: 2.17, cuda: 13.0, measured: no,
   code: sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120}
