format: 1
kind: sdist
# Its wheel is pure Python, and runs nvcc at first use.
modules: [nerfacc, nerfacc.csrc]
cuda: true
port: true
reads_requirements: true
releases:
- {version: 0.5.3, covers: '>=0.4', cuda: 10-, tested: 1.11-2.8}
- {version: 0.3.5, covers: '>=0.3.2,<0.4', cuda: 10-, tested: 1.10-2.0}
variants: [{cuda: cpu}]
proof: checked
proven_with: [2.4]
