"""The PointNet++ operators and layers, for CUDA and CPU tensors."""

from pointnet2_ops import pointnet2_modules, pointnet2_utils
from pointnet2_ops._version import __version__

__all__ = ["__version__", "pointnet2_modules", "pointnet2_utils"]
