format: 1
kind: sdist
conda_forge: true
modules: [mmcv, mmcv.ops]
imported_by: [mmdet, mmdet3d, mmseg]
asserted_by: [mmdet, mmdet3d, mmsegmentation]
cuda: true
port: true
reads_requirements: true
env: {any: {MMCV_WITH_OPS: 1}}
apt: [libgl1, libglib2.0-0]
releases:
- {version: 1.7.2, tested: 1.9-2.1}
- {version: 1.6.2, covers: <1.7.2, tested: -1.13}
bounds:
- {bound: yapf<0.40.2, why: mmcv-full passes `verify` to yapf's FormatCode}
proof: locked
