"""Write the programs that a build finds as gcc, g++ and nvcc. Each runs `inside/compiler.py`."""

import json
import os
import posixpath
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from envbuild.build.install.wheels import site_packages
from envbuild.build.toolchain.run_path import nvidia_folders, run_path_flags
from envbuild.core.errors import EnvbuildError
from envbuild.core.files import key_of, sha256_of
from envbuild.core.templates import render
from envbuild.engine.emulation import Emulator
from envbuild.engine.sandbox import PREFIX, Sandbox
from envbuild.lock.model import Lock
from envbuild.source.checkout import Checkout
from envbuild.source.cpp.file import CppFile

_INSIDE = Path(__file__).parent / "inside"
_START_WRAPPER = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from inside.compiler import main; main(*sys.argv[2:])"
)
# Each name that a build may call, and the compiler that it means.
_COMPILER_NAMES = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++", "nvcc": "nvcc"}
_HEADER_SUFFIXES = frozenset({".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl"})
_SOURCE_SUFFIXES = frozenset({".c", ".cc", ".cpp", ".cxx", ".cu"})


@dataclass(frozen=True)
class Compilers:
    """This says where packages are built, and with what. The sandbox sees all three folders."""

    sandbox: Sandbox
    work: Path
    # ccache's folder.
    objects: Path
    # None when nothing is to be compiled.
    toolchain: Path | None
    # From `compilers_key`.
    key: str
    architectures: tuple[str, ...]
    # How many compilers may run at once, if several packages are built side by side.
    slots: int | None = None
    # In a build across, it runs the environment's Python, and nothing else.
    emulator: Emulator | None = None


class CompilerWrappers:
    """This writes one build's wrappers into `tools` in its folder, whose `bin` leads the PATH."""

    def __init__(
        self, lock: Lock, compilers: Compilers, folder: Path, top: Path, *, is_ported: bool
    ) -> None:
        """Prepare for the build in `folder`, whose setup.py lies in `top`."""
        assert compilers.toolchain
        self._lock = lock
        self._compilers = compilers
        self._toolchain = compilers.toolchain
        self._folder = folder
        self._top = top
        self._is_ported = is_ported
        self._tools = folder / "tools"
        # Turns a path of this machine into the one that the build sees.
        self._seen = compilers.sandbox.seen

    def wrap_locked_compilers(self) -> dict[str, str]:
        """Wrap the lock's compilers, with ccache before them. Return the variables they need."""
        seen, tools = self._seen, self._tools
        toolchain = seen(self._toolchain)
        ccache = f"{toolchain}/bin/ccache"
        gnu_prefix = f"{toolchain}/bin/{self._lock.platform.conda_triplet}"
        commands = {name: [ccache, f"{gnu_prefix}-{name}"] for name in ("gcc", "g++")}
        has_nvcc = bool(self._lock.torch.cuda and self._lock.toolchain.nvcc)
        if has_nvcc:  # it looks for its toolkit beside the path that it was called by
            nvcc_folder = (self._toolchain / "cuda/bin").resolve()
            nvcc = nvcc_folder.relative_to(self._toolchain.resolve()) / "nvcc"
            commands["nvcc"] = [ccache, f"{toolchain}/{nvcc}"]
        # What is compiled must not name this machine's folders.
        shown_as = {
            self._compilers.sandbox.prefix: PREFIX,
            toolchain: "toolchain",
            seen(self._folder): self._folder.name,
        }
        self._write(commands, [f"-ffile-prefix-map={old}={new}" for old, new in shown_as.items()])
        for name in ("ar", "ranlib", "strip"):
            (tools / "bin" / name).symlink_to(f"{gnu_prefix}-{name}")

        variables = self._ccache_variables()
        if has_nvcc:
            (tools / "included").write_text(_includable_files_key(self._folder / "source"))
            for name in ("include", "lib64"):
                (tools / name).symlink_to(f"{toolchain}/cuda/{name}")
            variables["CUDA_HOME"] = seen(tools)
            variables["LIBRARY_PATH"] = f"{toolchain}/cuda/lib64/stubs"
            # Otherwise nvcc's process id ends up in the symbol table.
            variables["NVCC_APPEND_FLAGS"] = "--objdir-as-tempdir"
        return variables

    def _ccache_variables(self) -> dict[str, str]:
        return {
            "CCACHE_DIR": self._seen(self._compilers.objects),
            "CCACHE_COMPILERCHECK": f"string:{self._compilers.key}",
            "CCACHE_TEMPDIR": f"{self._seen(self._folder)}/tmp",
            # The host engine's folders have a new name in each run.
            "CCACHE_BASEDIR": str(Path(self._seen(self._compilers.work)).parent),
            "CCACHE_NOHASHDIR": "1",
            # Its direct mode knows nothing of a header that was absent, and now hides another.
            "CCACHE_NODIRECT": "1",
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        }

    def wrap_image_compilers(self) -> dict[str, str]:
        """Wrap the compilers of the recipe's toolchain image, and return the variables they need.

        The image's nvcc is not wrapped, and must have the major version of torch's CUDA.
        """
        image, cuda = self._lock.toolchain.image, self._lock.torch.cuda
        script = (
            "command -v gcc || echo; command -v g++ || echo; "
            'nvcc=$(command -v nvcc || echo /usr/local/cuda/bin/nvcc); echo "$nvcc"; "$nvcc" -V'
        )
        output = self._folder / "compilers.txt"
        self._compilers.sandbox.run(["sh", "-c", script], cwd=self._folder, log=output)
        gcc, gxx, about_nvcc = output.read_text(errors="replace").split("\n", 2)
        if not (gcc and gxx):
            raise EnvbuildError(f"{image} has no gcc and g++", "Name one that has as `toolchain`.")
        self._write({"gcc": [gcc], "g++": [gxx]}, [])
        if not cuda:
            return {}
        nvcc = re.search(
            r"\A(?P<home>.+)/bin/nvcc\n.*release (?P<version>\d+\.\d+)", about_nvcc, re.DOTALL
        )
        if not nvcc or nvcc["version"].split(".")[0] != cuda.split(".")[0]:
            present = f"nvcc {nvcc['version']}" if nvcc else "no nvcc"
            cause = f"{image} has {present}, and torch is built for CUDA {cuda}"
            raise EnvbuildError(cause, f"Name an image with nvcc {cuda} as `toolchain`.")
        return {"CUDA_HOME": nvcc["home"]}

    def _write(self, commands: dict[str, list[str]], flags: list[str]) -> None:
        """Write a wrapper for each of `commands`. gcc and g++ also get the `flags`."""
        seen, tools = self._seen, self._tools
        shutil.copytree(_INSIDE, tools / "inside", ignore=shutil.ignore_patterns("__pycache__"))
        (tools / "settings.json").write_text(json.dumps(self._settings(commands, flags)))
        (tools / "bin").mkdir()
        python = f"{self._compilers.sandbox.prefix}/bin/python"
        if self._compilers.emulator:
            python = f"{seen(self._toolchain)}/bin/python"
        start = [python, "-IS", "-c", _START_WRAPPER, seen(tools), seen(tools / "settings.json")]
        for name, compiler in _COMPILER_NAMES.items():
            if compiler in commands:
                included = seen(tools / "included") if compiler == "nvcc" else None
                script = render("compiler.sh", command=[*start, compiler], included=included)
                (tools / "bin" / name).write_text(script)
                (tools / "bin" / name).chmod(0o755)

    def _settings(self, commands: dict[str, list[str]], flags: list[str]) -> dict[str, object]:
        """Return what `inside/compiler.py` reads from settings.json."""
        seen, sandbox = self._seen, self._compilers.sandbox
        own_folders = [sandbox.prefix, seen(self._folder), seen(self._toolchain)]
        return {
            "commands": commands,
            "flags": flags,
            "link_flags": [*run_path_flags(self._lock), *self._cuda_library_flags()],
            "top": seen(self._top),
            "prefix": sandbox.prefix,
            # A build that sees the host lists in `outside` what it reads beyond these folders.
            "allowed": own_folders if sandbox.sees_host else None,
            "outside": seen(self._tools / "outside"),
            "shortcuts": None if self._lock.toolchain.image else self._shortcut_settings(),
            "ported_standard": self._ported_standard() if self._is_ported else None,
        }

    def _cuda_library_flags(self) -> list[str]:
        """Lead the linker to torch's CUDA libraries, which a toolchain of wheels lacks."""
        if not self._lock.toolchain.wheels:
            return []
        site = f"{self._compilers.sandbox.prefix}/{site_packages(self._lock.python)}"
        return [f"-L{site}/{folder}" for folder in nvidia_folders(self._lock)]

    def _ported_standard(self) -> int:
        """Return the C++ standard that takes the place of a ported package's older one."""
        # Imported here, because a build that finds all its wheels in the cache needs no rules.
        from envbuild.port.rules import load_rules
        from envbuild.port.setup_py.flags import oldest_cpp_standard

        rules = load_rules(self._top, self._lock.torch.version)
        return oldest_cpp_standard(rules.flags)

    def _shortcut_settings(self) -> dict[str, object]:
        seen, prefix = self._seen, self._compilers.sandbox.prefix
        torch = f"{prefix}/{site_packages(self._lock.python)}/torch/include"
        python = f"{prefix}/include/python{self._lock.python.rpartition('.')[0]}"
        return {
            "search": [f"{prefix}/include"],
            "torch": [torch, f"{torch}/torch/csrc/api/include", python, f"{python}m"],
            "cuda": [f"{seen(self._tools)}/include"],
            "preprocessor": f"{seen(self._toolchain)}/bin/{self._lock.platform.conda_triplet}-g++",
            "shared": seen(self._compilers.work),
            "slots": self._compilers.slots,
            "light": f"{seen(self._tools)}/light",
        }


def _includable_files_key(source: Path) -> str:
    """Hash every file that a .cu file might include, for ccache's key.

    ccache sees one preprocessed view of a .cu file, and so misses a header that only device code
    includes.
    """
    files = [source / name for name in Checkout(source).all_names()]
    files = sorted(path for path in files if os.path.isfile(path))
    included_names: set[str] = set()
    for path in files:
        if path.suffix in _HEADER_SUFFIXES | _SOURCE_SUFFIXES:
            headers = CppFile.from_bytes(path.read_bytes()).included_names()
            included_names.update(posixpath.basename(header) for header in headers)
    hashes = {}
    for path in files:
        if path.suffix in _HEADER_SUFFIXES or path.name in included_names:
            hashes[str(path.relative_to(source))] = sha256_of(path)
    return key_of(hashes)
