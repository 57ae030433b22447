"""Stands in for torch.utils.cpp_extension, with the extensions that were compiled ahead of time.

envbuild put this file in the wheel. Each folder beside it holds the result of one call of `load`
or `load_inline`. Any other call goes to torch, which needs a compiler.
"""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import os
from typing import Any

import torch

HERE = os.path.dirname(os.path.abspath(__file__))
_OPTIONS = (
    *("extra_cflags", "extra_cuda_cflags", "extra_ldflags", "extra_include_paths"),
    *("build_directory", "verbose", "with_cuda", "is_python_module"),
)
_loaded: dict[str, Any] = {}


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(importlib.import_module("torch.utils.cpp_extension"), name)


def load(*values: Any, **named: Any) -> Any:
    call = dict(zip(("name", "sources", *_OPTIONS, "is_standalone"), values), **named)
    return _load("load", call, sorted(os.path.basename(path) for path in listed(call["sources"])))


def load_inline(*values: Any, **named: Any) -> Any:
    texts = ("cpp_sources", "cuda_sources", "functions")
    call = dict(zip(("name", *texts, *_OPTIONS), values), **named)
    return _load("load_inline", call, [text for name in texts for text in listed(call.get(name))])


def listed(value: Any) -> list[str]:
    return [
        str(each) for each in ([value] if isinstance(value, (str, os.PathLike)) else value or ())
    ]


def _load(function: str, call: dict[str, Any], sources: list[str]) -> Any:
    flags = listed(call.get("extra_cflags")) + listed(call.get("extra_cuda_cflags"))
    # What decides the code, less the folder that the package is installed in.
    parts = [call["name"], *sources, *(flag for flag in flags if flag.startswith("-D"))]
    identity = "\0".join(parts).replace(os.path.dirname(HERE), "")
    key = hashlib.sha256(identity.encode()).hexdigest()[:16]
    if key not in _loaded:
        folder = os.path.join(HERE, key)
        _loaded[key] = (
            _open(folder, call) if os.path.isdir(folder) else build(function, call, folder)
        )
    return _loaded[key]


def _open(folder: str, call: dict[str, Any]) -> Any:
    file = next(name for name in os.listdir(folder) if name.endswith(".so"))
    path = os.path.join(folder, file)
    if not call.get("is_python_module", True):
        torch.ops.load_library(path)
        return path
    spec = importlib.util.spec_from_file_location(file[: -len(".so")], path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def build(function: str, call: dict[str, Any], folder: str) -> Any:
    """Compile now. envbuild's own build replaces this with a function that fills `folder`."""
    return __getattr__(function)(**call)
