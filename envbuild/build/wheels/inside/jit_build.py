"""Import a package's modules and keep the extensions that they compile.

usage: jit_build.py LOADER RESULT gpu|cpu MODULE...
The package is unpacked in the current folder. With `gpu`, it is told that there is a GPU.
"""

from __future__ import annotations

import glob
import importlib
import importlib.machinery
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import traceback
from typing import Any
from unittest.mock import MagicMock

import torch
from torch.utils import cpp_extension

SITE = os.getcwd()


class CompileError(RuntimeError):
    """A RuntimeError like torch's own, so a package can still fall back on plain code."""


class Recorder:
    """This compiles for the loader, and notes where the package tests for a GPU."""

    def __init__(self, loader: Any, has_gpu: bool) -> None:
        self.loader = loader
        self.has_gpu = has_gpu
        # The file and line of each test for a GPU, and how many came before the last compile.
        self.gpu_tests: list[tuple[str, int]] = []
        self.tests_before_compile = 0
        self.problems: list[str] = []

    def is_available(self) -> bool:
        """Stand in for `torch.cuda.is_available`.

        Only the package is told of a GPU: torch and other libraries would try to use it.
        """
        caller = sys._getframe(1)
        if not caller.f_code.co_filename.startswith(SITE + os.sep):
            return False
        self.gpu_tests.append((os.path.relpath(caller.f_code.co_filename, SITE), caller.f_lineno))
        return self.has_gpu

    def build(self, function: str, call: dict[str, Any], folder: str) -> Any:
        """Call torch's `load` or `load_inline`, and keep the library in `folder`."""
        if call.get("is_standalone"):
            raise CompileError("a standalone program cannot be compiled ahead of time")
        with tempfile.TemporaryDirectory(dir=os.path.dirname(SITE)) as scratch:
            options = {**call, "build_directory": scratch}
            for name, flags in _repeatable_flags(scratch).items():
                options[name] = self.loader.listed(call.get(name)) + flags
            try:
                result = getattr(cpp_extension, function)(**options)
            except Exception as error:
                traceback.print_exc()
                self.problems.append(f"the extension {call['name']} did not compile")
                raise CompileError(self.problems[-1]) from error
            os.makedirs(folder)
            shutil.copy(glob.glob(os.path.join(glob.escape(scratch), "*.so"))[0], folder)
        self.tests_before_compile = len(self.gpu_tests)
        return result

    def import_module(self, module: str) -> bool:
        """Import a module. Return False if that failed because an extension did not compile."""
        while True:
            try:
                importlib.import_module(module)
                return True
            except CompileError:
                return False
            except (Exception, SystemExit) as error:
                if isinstance(error, ModuleNotFoundError) and _mock_module(error.name):
                    continue
                print(traceback.format_exc() if self.has_gpu else f"without a GPU: {error!r}")
                self.problems.append(f"importing {module} failed with {error!r}")
                return True


def _mock_module(name: str | None) -> bool:
    """Put a mock in the place of a missing module, and return whether that was done.

    The build has torch but not the package's other dependencies, and compiling needs none of them.
    """
    if not name or name in sys.modules:
        return False
    top = name.partition(".")[0]
    if top != name and not isinstance(sys.modules.get(top), MagicMock):
        return False
    sys.modules[name] = MagicMock(__path__=[], __spec__=importlib.machinery.ModuleSpec(name, None))
    return True


def _repeatable_flags(scratch: str) -> dict[str, list[str]]:
    """Return the flags that keep this machine's folders out of what is compiled in `scratch`."""
    places = {cpp_extension.CUDA_HOME: "cuda", sys.prefix: "env", SITE: ".", scratch: "."}
    renames = [f"-ffile-prefix-map={old}={new}" for old, new in places.items() if old]
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    # Through a file, as torch drops its architectures if any flag holds the word "arch".
    with open(os.path.join(scratch, "paths"), "w") as file:
        if _output_of(*compiler, *renames, "-E", "-x", "c++", os.devnull):  # from gcc 8
            file.write(" ".join(map(shlex.quote, renames)))
    cuda = ["-Xcompiler=@paths"]
    # nvcc hashes a source's real path into the names in its anonymous namespace.
    option = "--orig_src_path_name"
    nvcc = f"{cpp_extension.CUDA_HOME}/bin/nvcc"
    steps = _output_of(nvcc, "--dryrun", "-ccbin", compiler[0], "-c", "-x", "cu", os.devnull)
    if option in steps:
        cuda += [f"-Xcicc={option},source", f"-Xcudafe={option}=source"]
    return {"extra_cflags": ["@paths"], "extra_cuda_cflags": cuda, "extra_ldflags": ["-s"]}


def _output_of(*argv: str) -> str:
    """Return what a compiler prints, or nothing if it is missing or fails."""
    try:
        return subprocess.check_output(argv, stderr=subprocess.STDOUT).decode(errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return ""


def main(loader_name: str, result: str, device: str, *modules: str) -> None:
    """Import the modules, and write the outcome to the JSON file `result`."""
    sys.dont_write_bytecode = True
    sys.path[0] = SITE
    loader: Any = importlib.import_module(loader_name)
    recorder = Recorder(loader, has_gpu=device == "gpu" and torch.version.cuda is not None)
    loader.build = recorder.build
    torch.cuda.is_available = recorder.is_available
    compiled = [recorder.import_module(module) for module in modules]
    python = "cp{}{}".format(*sys.version_info)
    outcome = {
        "tag": f"{python}-{python}{sys.abiflags}-linux_{os.uname().machine}",
        "compiled": all(compiled),
        "problems": recorder.problems,
        "pretended": recorder.has_gpu and bool(recorder.gpu_tests),
        "gpu_tests": recorder.gpu_tests[: recorder.tests_before_compile],
    }
    with open(result, "w") as file:
        json.dump(outcome, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
