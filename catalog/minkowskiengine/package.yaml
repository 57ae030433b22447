format: 1
kind: sdist
other_names: [minkowski-engine]
modules: [MinkowskiEngine]
imported_by: [mmdet3d]
cuda: true
port: true
headers: [openblas]
conda: [libopenblas]
arguments: {any: [--blas=openblas], cpu: [--cpu_only], cuda: [--force_cuda]}
releases: [{version: 0.5.4, tested: 1.9-2.8}]
proof: checked
proven_with: [2.0, 2.8]
