format: 1
kind: git
address: https://github.com/rahul-goel/fused-ssim.git
archive: https://github.com/rahul-goel/fused-ssim/archive/{rev}.tar.gz
reads_requirements: true
modules: [fused_ssim]
cuda: true
env: {cuda: {CUDA_ARCHITECTURES: "{sm}"}}
releases: [{version: 0.0.0, rev: main, cuda: 11-, tested: 2.0-2.8}]
