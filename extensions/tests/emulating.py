"""Compile a package's CUDA sources for the emulation, with edits, and import the result."""

import functools
import importlib.util
import re
import shutil
import subprocess
import sysconfig
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
PYTHON_HEADERS = Path(sysconfig.get_paths()["include"])
STREAM = 0x1234567890  # kStream in emulation/cuda_runtime.h
MODULES = {"pointnet2_ops": "_kernels", "knn_cuda": "_compiled"}

# Few enough blocks that small input already takes each one round its loop again.
SMALL_GRID = "kMostBlocks = 65535", "kMostBlocks = 2"

_FOLDER = tempfile.TemporaryDirectory()


def require_a_compiler():
    if not shutil.which("g++"):
        raise unittest.SkipTest("g++ is not installed")
    if not (PYTHON_HEADERS / "Python.h").exists():
        raise unittest.SkipTest("Python's headers are not installed")


def _compile(csrc, *arguments):
    flags = ["-std=c++17", "-fPIC", "-pthread", "-ffp-contract=off", "-DWITH_CUDA"]
    flags += [f"-I{path}" for path in (HERE / "emulation", csrc, PYTHON_HEADERS)]
    subprocess.run(["g++", *flags, *map(str, arguments)], check=True)


@functools.lru_cache(maxsize=None)
def _host_objects(csrc):
    objects = {
        path: Path(_FOLDER.name, f"{csrc.parent.name}-{path.stem}.o") for path in csrc.glob("*.cpp")
    }
    for source, target in objects.items():
        _compile(csrc, "-c", source, "-o", target)
    return list(objects.values())


@functools.lru_cache(maxsize=None)
def emulated(package, *edits):
    """Each edit is a text that the CUDA sources hold exactly once, and its replacement."""
    csrc, own = HERE.parent / package / "csrc", Path(tempfile.mkdtemp(dir=_FOLDER.name))
    texts = {path.name: path.read_text() for path in sorted(csrc.glob("*.cu*"))}
    for old, new in edits:
        if sum(text.count(old) for text in texts.values()) != 1:
            raise LookupError(f"the CUDA sources must hold {old!r} exactly once")
        texts = {name: text.replace(old, new) for name, text in texts.items()}
    for name, text in texts.items():
        (own / name).write_text(re.sub(r"(\w+)<<<(.+)>>>\(", r"launch(\1, \2, ", text))
    (own / "all.cpp").write_text("".join(f'#include "{n}"\n' for n in texts if n.endswith(".cu")))
    # Each build keeps its own globals, and its own C++ library: the environment's may be too old.
    private = "-static-libstdc++", "-Wl,--exclude-libs,ALL", "-fno-gnu-unique"
    _compile(csrc, "-shared", *private, own / "all.cpp", *_host_objects(csrc), "-o", own / "all.so")
    spec = importlib.util.spec_from_file_location(MODULES[package], own / "all.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def failures_of(case, *edits):
    """How often a test fails on kernels with these edits. It must not end in an error."""
    case.edits = (*case.edits, *edits)
    result = case.run(unittest.TestResult())
    if result.errors:
        raise AssertionError(result.errors[0][1])
    return len(result.failures)
