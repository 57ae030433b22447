import torch  # noqa: F401 (loads the libraries that _C needs)
from iopath.common.file_io import PathManager

from ._C import total, with_cuda

__all__ = ["PathManager", "total", "with_cuda"]
