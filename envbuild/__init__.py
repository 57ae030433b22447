"""Locked, compiled and proven CUDA and PyTorch environments.

The command line and its JSON are the public interface; these modules are internal.
"""

__version__ = "0.3.0"
