# Written by scripts/refresh_torch_table.py pypi-arm.
format: 1
torch:
- {torch: 1.9.0, source: pypi, platform: linux-aarch64, python: 3.6-3.9, glibc: 2.17}
- {torch: 1.10.0, source: pypi, platform: linux-aarch64, python: 3.6-3.9, glibc: 2.17}
- {torch: 1.10.1, source: pypi, platform: linux-aarch64, python: 3.6-3.9, glibc: 2.17}
- {torch: 1.10.2, source: pypi, platform: linux-aarch64, python: 3.6-3.10, glibc: 2.17}
- {torch: 1.11.0, source: pypi, platform: linux-aarch64, python: 3.7-3.10, glibc: 2.17}
- {torch: 1.12.0, source: pypi, platform: linux-aarch64, python: 3.7-3.10, glibc: 2.17}
- {torch: 1.12.1, source: pypi, platform: linux-aarch64, python: 3.7-3.10, glibc: 2.17}
- {torch: 1.13.0, source: pypi, platform: linux-aarch64, python: 3.7-3.10, glibc: 2.17}
- {torch: 1.13.1, source: pypi, platform: linux-aarch64, python: 3.7-3.10, glibc: 2.17}
- {torch: 2.0.0, source: pypi, platform: linux-aarch64, python: 3.8-3.11, glibc: 2.17,
   offers: {torchvision: {0.15.1: 3.8-3.11}, torchaudio: {2.0.1: 3.8-3.11}}}
- {torch: 2.0.1, source: pypi, platform: linux-aarch64, python: 3.8-3.11, glibc: 2.17,
   offers: {torchvision: {0.15.2: 3.8-3.11}, torchaudio: {2.0.2: 3.8-3.11}}}
- {torch: 2.1.0, source: pypi, platform: linux-aarch64, python: 3.8-3.11, glibc: 2.17,
   offers: {torchvision: {0.16.0: 3.8-3.11}, torchaudio: {2.1.0: 3.8-3.11}}}
- {torch: 2.1.1, source: pypi, platform: linux-aarch64, python: 3.8-3.11, glibc: 2.17,
   offers: {torchvision: {0.16.1: 3.8-3.11}, torchaudio: {2.1.1: 3.8-3.11}}}
- {torch: 2.1.2, source: pypi, platform: linux-aarch64, python: 3.8-3.11, glibc: 2.17,
   offers: {torchvision: {0.16.2: 3.8-3.11}, torchaudio: {2.1.2: 3.8-3.11}}}
- {torch: 2.2.0, source: pypi, platform: linux-aarch64, python: 3.8-3.12, glibc: 2.17,
   offers: {torchvision: {0.17.0: 3.8-3.12}, torchaudio: {2.2.0: 3.8-3.12}}}
- {torch: 2.2.1, source: pypi, platform: linux-aarch64, python: 3.8-3.12, glibc: 2.17,
   offers: {torchvision: {0.17.1: 3.8-3.12}, torchaudio: {2.2.1: 3.8-3.12}}}
- {torch: 2.2.2, source: pypi, platform: linux-aarch64, python: 3.8-3.12, glibc: 2.17,
   offers: {torchvision: {0.17.2: 3.8-3.12}, torchaudio: {2.2.2: 3.8-3.12}}}
- {torch: 2.3.0, source: pypi, platform: linux-aarch64, python: 3.8-3.12, glibc: 2.17,
   offers: {torchvision: {0.18.0: 3.8-3.12}, torchaudio: {2.3.0: 3.8-3.12}}}
- {torch: 2.3.1, source: pypi, platform: linux-aarch64, python: 3.8-3.12, glibc: 2.17,
   offers: {torchvision: {0.18.1: 3.8-3.12}, torchaudio: {2.3.1: 3.8-3.12}}}
- {torch: 2.4.0, source: pypi, platform: linux-aarch64, python: 3.8-3.12, glibc: 2.17,
   offers: {torchvision: {0.19.0: 3.8-3.12}, torchaudio: {2.4.0: 3.8-3.12}}}
- {torch: 2.4.1, source: pypi, platform: linux-aarch64, python: 3.8-3.12, glibc: 2.17,
   offers: {torchvision: {0.19.1: 3.8-3.12}, torchaudio: {2.4.1: 3.8-3.12}}}
- {torch: 2.5.0, source: pypi, platform: linux-aarch64, python: 3.9-3.12, glibc: 2.17,
   offers: {torchvision: {0.20.0: 3.9-3.12}, torchaudio: {2.5.0: 3.9-3.12}}}
- {torch: 2.5.1, source: pypi, platform: linux-aarch64, python: 3.9-3.12, glibc: 2.17,
   offers: {torchvision: {0.20.1: 3.9-3.12}, torchaudio: {2.5.1: 3.9-3.12}}}
- {torch: 2.6.0, source: pypi, platform: linux-aarch64, python: 3.9-3.13, glibc: 2.28,
   offers: {torchvision: {0.21.0: 3.9-3.13}, torchaudio: {2.6.0: 3.9-3.13}}}
- {torch: 2.7.0, source: pypi, platform: linux-aarch64, python: 3.9-3.13, glibc: 2.28,
   offers: {torchvision: {0.22.0: 3.9-3.13}, torchaudio: {2.7.0: 3.9-3.13}}}
- {torch: 2.7.1, source: pypi, platform: linux-aarch64, python: 3.9-3.13, glibc: 2.28,
   offers: {torchvision: {0.22.1: 3.9-3.13}, torchaudio: {2.7.1: 3.9-3.13}}}
- {torch: 2.8.0, source: pypi, platform: linux-aarch64, python: 3.9-3.13, glibc: 2.28,
   offers: {torchvision: {0.23.0: 3.9-3.13}, torchaudio: {2.8.0: 3.9-3.13}}}
- {torch: 2.9.0, source: pypi, platform: linux-aarch64, python: 3.10-3.14, glibc: 2.28,
   offers: {torchvision: {0.24.0: 3.10-3.14}, torchaudio: {2.9.0: 3.10-3.14}}}
- {torch: 2.9.1, source: pypi, platform: linux-aarch64, python: 3.10-3.14, glibc: 2.28,
   offers: {torchvision: {0.24.1: 3.10-3.14}, torchaudio: {2.9.1: 3.10-3.14}}}
- {torch: 2.10.0, source: pypi, platform: linux-aarch64, python: 3.10-3.14, glibc: 2.28,
   offers: {torchvision: {0.25.0: 3.10-3.14}, torchaudio: {2.10.0: 3.10-3.14}}}
- {torch: 2.11.0, source: pypi, platform: linux-aarch64, cuda: 13.0, python: 3.10-3.14, glibc: 2.28, code: sm_80 sm_90 sm_100 sm_110 sm_120,
   offers: {torchvision: {0.26.0: 3.10-3.14}, torchaudio: {2.11.1: 3-, 2.11.0: 3.10-3.14}}}
- {torch: 2.12.0, source: pypi, platform: linux-aarch64, cuda: 13.0, python: 3.10-3.14, glibc: 2.28, code: sm_80 sm_90 sm_100 sm_110 sm_120,
   offers: {torchvision: {0.27.0: 3.10-3.14}, torchaudio: {2.11.1: 3-}}}
- {torch: 2.12.1, source: pypi, platform: linux-aarch64, cuda: 13.0, python: 3.10-3.14, glibc: 2.28, code: sm_80 sm_90 sm_100 sm_110 sm_120,
   offers: {torchvision: {0.27.1: 3.10-3.14}, torchaudio: {2.11.1: 3-}}}
- {torch: 2.13.0, source: pypi, platform: linux-aarch64, cuda: 13.0, python: 3.10-3.14, glibc: 2.28, code: sm_80 sm_90 sm_100 sm_110 sm_120,
   offers: {torchvision: {0.28.0: 3.10-3.14}, torchaudio: {2.11.1: 3-}}}
- {torch: 2.14.0, source: pypi, platform: linux-aarch64, cuda: 13.0, python: 3.10-3.14, glibc: 2.28, code: sm_80 sm_90 sm_100 sm_110 sm_120,
   offers: {torchvision: {0.29.2: 3-, 0.29.1: 3.10-3.14, 0.29.0: 3.10-3.14}, torchaudio: {2.11.1: 3-}}}
- {torch: 2.14.1, source: pypi, platform: linux-aarch64, cuda: 13.0, python: 3.10-3.14, glibc: 2.28, code: sm_80 sm_90 sm_100 sm_110 sm_120,
   offers: {torchvision: {0.29.2: 3-, 0.29.1: 3.10-3.14}, torchaudio: {2.11.1: 3-}}}
- {torch: 2.15.0, source: pypi, platform: linux-aarch64, cuda: 13.2, python: 3.11-3.15, glibc: 2.28, code: sm_80 sm_90 sm_100 sm_110 sm_120,
   offers: {torchvision: {0.29.2: 3-, 0.29.1: 3.10-3.14}, torchaudio: {2.11.1: 3-}}}
- {torch: 2.16.0, source: pypi, platform: linux-aarch64, cuda: 13.2, python: 3.11-3.15, glibc: 2.28, code: sm_80 sm_90 sm_100 sm_110 sm_120,
   offers: {torchvision: {0.29.2: 3-, 0.29.1: 3.10-3.14}, torchaudio: {2.11.1: 3-}}}
