format: 1
signatures:
  - code: spconv-major-version
    says:
      - "cannot import name {name} from spconv"
      - "module spconv has no attribute {name}"
      - "module spconv.utils has no attribute {name}"
    where: {name: 'VoxelGenerator(V2)?|(Sparse|SubM)\w+|ops|points_to_voxel'}
    cause: The code uses {name} as spconv 1 had it, and spconv 2 is installed.
    fix: >-
      Write `import spconv.pytorch as spconv`, and use spconv.pytorch.utils.PointToVoxel in place of
      VoxelGenerator. Or build spconv 1.2.1 from its repository.

  - code: spconv-major-version
    says: ["No module named spconv.pytorch"]
    cause: The code is for spconv 2, and spconv 1 is installed or a folder named spconv hides it.
    fix: Put spconv under `packages:`, and envbuild picks the build of spconv 2 for your CUDA.

  - code: spconv-wrong-build
    says: ["can't find suitable algorithm for", "not implemented for CPU ONLY build"]
    cause: >-
      spconv has no kernel for this call. Its build is for the CPU alone or for an older GPU, or the
      model is evaluated in half precision with weights in single precision.
    fix: Put spconv under `packages:` with your GPU under `gpus:`, and evaluate without autocast.

  - code: spconv-empty-input
    says: ["CUDA kernel launch blocks must be positive, but got N= 0", "Your points vanished here"]
    cause: A sparse convolution was left with no voxels, as a rule because all points lie outside the grid.
    fix: Check the point cloud's range and units, and that `indices` and `spatial_shape` use one order of axes.
