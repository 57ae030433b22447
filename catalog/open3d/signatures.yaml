format: 1
signatures:
  - code: open3d-old-names
    says: ["module open3d has no attribute {name}", "cannot import name {name} from open3d"]
    where: {name: 'PointCloud|TriangleMesh|Vector3[di]Vector|KDTree\w+|registration\w*|(read|write|draw|voxel|estimate)_\w+'}
    cause: The code uses open3d.{name}, a name of an early Open3D that later moved into a submodule.
    fix: >-
      Look for the name in open3d.geometry, open3d.io, open3d.utility, open3d.visualization or
      open3d.pipelines. Some functions are now methods of PointCloud.
