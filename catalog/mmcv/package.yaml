format: 1
kind: sdist
other_builds: [mmcv-lite]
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
- {version: 2.2.0, tested: 1.9-2.4}
- {version: 2.1.0, tested: 1.9-2.4}
- {version: 2.0.1, covers: '>=2.0.0rc1', tested: 1.9-2.0, python: -3.12, patches: []}
# Before 2.0 this name has no operators. They are in mmcv-full.
variants: [{versions: <2.0.0rc1}]
bounds:
- {bound: setuptools<81, why: mmengine finds other packages' configs with pkg_resources}
proof: checked
proven_with: [2.4]
