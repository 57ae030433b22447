import torch  # noqa: F401

from ._C import value  # noqa: F401
