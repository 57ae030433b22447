# Written by scripts/refresh_torch_table.py conda-forge.
format: 1
torch:
- {torch: 1.9.0, source: conda-forge, python: 3.7-3.9,
   offers: {torchvision: {0.10.1: 3.9}}}
- {torch: 1.9.1, source: conda-forge, python: 3.6 3.8,
   offers: {torchvision: {0.10.1: 3.8}}}
- {torch: 1.10.0, source: conda-forge, python: 3.7-3.9,
   offers: {torchvision: {0.11.2: 3.7-3.8}}}
- {torch: 1.10.2, source: conda-forge, python: 3.7-3.9,
   offers: {torchvision: {0.11.3: 3.7-3.8}}}
- {torch: 1.11.0, source: conda-forge, python: 3.7-3.10,
   offers: {torchvision: {0.12.0: 3.7-3.9}}}
- {torch: 1.12.0, source: conda-forge, python: 3.9-3.10,
   offers: {torchvision: {0.13.0: 3.10}}}
- {torch: 1.12.1, source: conda-forge, python: 3.7 3.9-3.10,
   offers: {torchvision: {0.13.0: 3.7 3.10}}}
- {torch: 1.13.0, source: conda-forge, python: 3.8 3.10-3.11,
   offers: {torchvision: {0.14.0: 3.8}}}
- {torch: 1.13.1, source: conda-forge, python: 3.8-3.11,
   offers: {torchvision: {0.14.1: 3.8-3.10, 0.14.0: 3.8}}}
- {torch: 2.0.0, source: conda-forge, python: 3.8-3.11,
   offers: {torchvision: {0.15.2: 3.9-3.11, 0.15.1: 3.9}, pytorch3d: {0.7.4: 3.9}}}
- {torch: 2.1.0, source: conda-forge, python: 3.8-3.12,
   offers: {torchvision: {0.16.1: 3.10-3.11}}}
- {torch: 2.1.0, source: conda-forge, cuda: 11.8, code: sm_35 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_89 compute_89, measured: no, python: 3.10}
- {torch: 2.1.2, source: conda-forge, python: 3.8-3.12,
   offers: {torchvision: {0.16.1: 3.9-3.12}}}
- {torch: 2.1.2, source: conda-forge, cuda: 11.8, code: sm_35 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_89 compute_89, measured: no, python: 3.10,
   offers: {torchvision: {0.16.1: 3.10}}}
- {torch: 2.3.0, source: conda-forge, python: 3.10-3.12,
   offers: {torchvision: {0.18.1: 3.10-3.12, 0.18.0: 3.11}}}
- {torch: 2.3.1, source: conda-forge, python: 3.8-3.12,
   offers: {torchvision: {0.18.1: 3.9-3.12, 0.18.0: 3.11}}}
- {torch: 2.3.1, source: conda-forge, cuda: 11.8, code: sm_35 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_89 compute_89, python: 3.11}
- {torch: 2.4.0, source: conda-forge, python: 3.8-3.12,
   offers: {torchvision: {0.19.1: 3.11, 0.19.0: 3.8 3.10-3.11}}}
- {torch: 2.4.1, source: conda-forge, python: 3.9-3.13,
   offers: {torchvision: {0.19.1: 3.9-3.12, 0.19.0: 3.10-3.11}, torchaudio: {2.4.1: 3.10-3.11}}}
- {torch: 2.5.1, source: conda-forge, python: 3.9-3.13,
   offers: {torchvision: {0.20.1: 3.9-3.13}, torchaudio: {2.5.1: 3.9-3.11}}}
- {torch: 2.5.1, source: conda-forge, cuda: 11.8, code: sm_35 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_89 compute_89, measured: no, python: 3.10,
   offers: {torchvision: {0.20.1: 3.10}}}
- {torch: 2.6.0, source: conda-forge, python: 3.9-3.13,
   offers: {torchvision: {0.21.0: 3.9-3.13}, torchaudio: {2.6.0: 3.11}}}
- {torch: 2.7.0, source: conda-forge, python: 3.9-3.13,
   offers: {torchvision: {0.22.0: 3.11 3.13}, torchaudio: {2.7.1: 3.11-3.13}}}
- {torch: 2.7.1, source: conda-forge, python: 3.9-3.13,
   offers: {torchvision: {0.22.0: 3.9 3.11-3.13}, torchaudio: {2.7.1: 3.11-3.13}}}
- {torch: 2.8.0, source: conda-forge, python: 3.10-3.13,
   offers: {torchvision: {0.23.0: 3.10-3.11 3.13}, torchaudio: {2.8.0: 3.11-3.13}}}
- {torch: 2.9.1, source: conda-forge, python: 3.10-3.13,
   offers: {torchvision: {0.24.1: 3.10-3.13}, torchaudio: {2.9.1: 3.12}}}
- {torch: 2.10.0, source: conda-forge, python: 3.10-3.14,
   offers: {torchvision: {0.25.0: 3.10-3.14}, torchaudio: {2.10.0: 3.10-3.14}}}
- {torch: 2.12.1, source: conda-forge, python: 3.11,
   offers: {torchvision: {0.27.1: 3.11}}}
- {torch: 2.13.0, source: conda-forge, python: 3.10-3.12,
   offers: {torchvision: {0.28.0: 3.11-3.12}}}
- {torch: 2.14.1, source: conda-forge, python: 3.13}
