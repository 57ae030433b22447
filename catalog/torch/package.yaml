format: 1
aliases: [pytorch]
modules: [torch]
cuda: true
bounds:
- {bound: numpy<2, torch: -2.2, why: torch before 2.3 was built for NumPy 1}
- {bound: setuptools<70, torch: -2.1, why: torch before 2.2 imports a name that setuptools 70 removed}
- {bound: mkl<2024.1, torch: -2.3, why: torch before 2.4 needs a symbol that MKL 2024.1 dropped}
proof: checked
proven_with: [1.9, 2.0, 2.4]
