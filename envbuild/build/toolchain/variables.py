"""The variables and stand-in compilers under which a package's own build runs."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from envbuild.build.install.wheels import site_packages
from envbuild.build.toolchain.run_path import run_path_flags
from envbuild.build.toolchain.unpack import toolchain_key
from envbuild.core.errors import EnvbuildError
from envbuild.core.files import key_of, sha256_of
from envbuild.core.parallel import cores, free_memory
from envbuild.core.platform import PLATFORM
from envbuild.core.templates import render
from envbuild.engine.sandbox import PREFIX, Sandbox
from envbuild.lock.model import Lock, is_compiled_against

# nvcc peaks at 2.6 GB on a file that includes torch/extension.h.
JOB_MEMORY = 3 << 30
_INSIDE = Path(__file__).parent / "inside"
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from inside.compiler import main; main(*sys.argv[2:])"
)
_NAMES = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++", "nvcc": "nvcc"}
_HEADERS = frozenset({".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl"})
_UNITS = frozenset({".c", ".cc", ".cpp", ".cxx", ".cu"})
_INCLUDED = re.compile(rb'include\s*["<](?:[^">\n]*/)?([^">\n]+)')


@dataclass(frozen=True)
class Compilers:
    """Where packages are built, and with what. The sandbox sees all three folders."""

    sandbox: Sandbox
    work: Path
    objects: Path
    # None when nothing is to be compiled.
    toolchain: Path | None
    # From `compilers_key`.
    key: str
    architectures: tuple[str, ...]
    # How many compilers may run at once, if several packages are built side by side.
    slots: int | None = None


def compilers_key(lock: Lock, image_id: str | None) -> str:
    """The compilers, and the environment whose headers they read."""
    core = [
        file.sha256
        for files in (lock.conda, lock.wheels)
        for file in files
        if is_compiled_against(file)
    ]
    return key_of(toolchain_key(lock), image_id, core, lock.torch.cuda)


def jobs(cores: int, memory: int, per_job: int = JOB_MEMORY) -> int:
    return max(1, min(cores, memory // per_job))


def files_from_outside(folder: Path) -> list[str]:
    """What the build in `folder` took from the host. No hash covers that, so no wheel may."""
    file = folder / "tools/outside"
    return file.read_text(errors="replace").splitlines() if file.exists() else []


def _shortcuts(lock: Lock, compilers: Compilers, tools: Path) -> dict[str, object]:
    assert compilers.toolchain
    prefix, seen = compilers.sandbox.prefix, compilers.sandbox.seen
    torch = f"{prefix}/{site_packages(lock.python)}/torch/include"
    python = f"{prefix}/include/python{lock.python.rpartition('.')[0]}"
    return {
        "search": [f"{prefix}/include"],
        "torch": [torch, f"{torch}/torch/csrc/api/include", python, f"{python}m"],
        "cuda": [f"{seen(tools)}/include"],
        "preprocessor": f"{seen(compilers.toolchain)}/bin/{PLATFORM.conda_triplet}-g++",
        "shared": seen(compilers.work),
        "slots": compilers.slots,
        "light": f"{seen(tools)}/light",
    }


def _write_stand_ins(
    lock: Lock,
    compilers: Compilers,
    folder: Path,
    top: Path,
    commands: dict[str, list[str]],
    flags: list[str],
) -> None:
    """One for each of `commands`. The `flags` are for gcc and g++."""
    sandbox, tools = compilers.sandbox, folder / "tools"
    seen = sandbox.seen
    own = [sandbox.prefix, seen(folder), seen(compilers.toolchain or folder)]
    settings = {
        "commands": commands,
        "flags": flags,
        "link_flags": run_path_flags(lock),
        "top": seen(top),
        "prefix": sandbox.prefix,
        "allowed": own if sandbox.sees_host else None,
        "outside": seen(tools / "outside"),
        "shortcuts": None if lock.toolchain.image else _shortcuts(lock, compilers, tools),
    }
    shutil.copytree(_INSIDE, tools / "inside", ignore=shutil.ignore_patterns("__pycache__"))
    (tools / "settings.json").write_text(json.dumps(settings))
    (tools / "bin").mkdir()
    start = [f"{sandbox.prefix}/bin/python", "-IS", "-c", _START, seen(tools)]
    for name, compiler in _NAMES.items():
        if compiler in commands:
            command = [*start, seen(tools / "settings.json"), compiler]
            included = seen(tools / "included") if compiler == "nvcc" else None
            (path := tools / "bin" / name).write_text(
                render("compiler.sh", command=command, included=included)
            )
            path.chmod(0o755)


def _image_compilers(lock: Lock, compilers: Compilers, folder: Path, top: Path) -> dict[str, str]:
    """Find them in the recipe's toolchain image, and hold nvcc to torch's major version."""
    script = (
        "command -v gcc || echo; command -v g++ || echo; "
        'nvcc=$(command -v nvcc || echo /usr/local/cuda/bin/nvcc); echo "$nvcc"; "$nvcc" -V'
    )
    answer, image, cuda = folder / "compilers.txt", lock.toolchain.image, lock.torch.cuda
    compilers.sandbox.run(["sh", "-c", script], cwd=folder, log=answer)
    gcc, gxx, rest = answer.read_text(errors="replace").split("\n", 2)
    if not (gcc and gxx):
        raise EnvbuildError(f"{image} has no gcc and g++", "Name one that has as `toolchain`.")
    _write_stand_ins(lock, compilers, folder, top, {"gcc": [gcc], "g++": [gxx]}, [])
    if not cuda:
        return {}
    found = re.search(r"\A(.+)/bin/nvcc\n.*release (\d+\.\d+)", rest, re.DOTALL)
    if not found or found[2].split(".")[0] != cuda.split(".")[0]:
        has = f"nvcc {found[2]}" if found else "no nvcc"
        cause = f"{image} has {has}, and torch is built for CUDA {cuda}"
        raise EnvbuildError(cause, f"Name an image with nvcc {cuda} as `toolchain`.")
    return {"CUDA_HOME": found[1]}


def _included_key(source: Path) -> str:
    """Of every file that a .cu file might include, with its name."""
    files = sorted(path for path in source.rglob("*") if os.path.isfile(path))
    code = (path for path in files if path.suffix in _HEADERS | _UNITS)
    named = {os.fsdecode(name) for path in code for name in _INCLUDED.findall(path.read_bytes())}
    included = (path for path in files if path.suffix in _HEADERS or path.name in named)
    return key_of({str(path.relative_to(source)): sha256_of(path) for path in included})


def _locked_compilers(lock: Lock, compilers: Compilers, folder: Path, top: Path) -> dict[str, str]:
    toolchain, seen = compilers.toolchain, compilers.sandbox.seen
    assert toolchain
    tools, root = folder / "tools", seen(toolchain)
    renamed = {compilers.sandbox.prefix: PREFIX, root: "toolchain", seen(folder): folder.name}
    flags = [f"-ffile-prefix-map={actual}={shown}" for actual, shown in renamed.items()]
    ccache, programs = f"{root}/bin/ccache", f"{root}/bin/{PLATFORM.conda_triplet}"
    commands = {name: [ccache, f"{programs}-{name}"] for name in ("gcc", "g++")}
    if lock.torch.cuda and lock.toolchain.nvcc:
        nvcc = (toolchain / "cuda/bin/nvcc").parent.resolve().relative_to(toolchain.resolve())
        commands["nvcc"] = [ccache, f"{root}/{nvcc}/nvcc"]
    _write_stand_ins(lock, compilers, folder, top, commands, flags)
    for name in ("ar", "ranlib", "strip"):
        (tools / "bin" / name).symlink_to(f"{programs}-{name}")
    variables = {
        "CCACHE_DIR": seen(compilers.objects),
        "CCACHE_COMPILERCHECK": f"string:{compilers.key}",
        "CCACHE_TEMPDIR": f"{seen(folder)}/tmp",
        # The host engine's folders have a new name in each run.
        "CCACHE_BASEDIR": str(Path(seen(compilers.work)).parent),
        "CCACHE_NOHASHDIR": "1",
        # Its direct mode knows nothing of a header that was absent, and now hides another.
        "CCACHE_NODIRECT": "1",
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
    }
    if "nvcc" not in commands:
        return variables
    (tools / "included").write_text(_included_key(folder / "source"))
    for name in ("include", "lib64"):
        (tools / name).symlink_to(f"{root}/cuda/{name}")
    return variables | {
        "CUDA_HOME": seen(tools),
        "LIBRARY_PATH": f"{root}/cuda/lib64/stubs",
        # Otherwise nvcc's process id ends up in the symbol table.
        "NVCC_APPEND_FLAGS": "--objdir-as-tempdir",
    }


def build_variables(lock: Lock, compilers: Compilers, folder: Path, top: Path) -> dict[str, str]:
    """For the build in `folder`, whose setup.py lies in `top`."""
    here, prefix = compilers.sandbox.seen(folder), compilers.sandbox.prefix
    if compilers.toolchain and any(character in here for character in " \t$:"):
        cause = f"torch's build files cannot hold a space, $ or : as in {here}"
        raise EnvbuildError(cause, "Set ENVBUILD_CACHE to a plainer path, or use Docker.")
    (folder / "tmp").mkdir()
    path = [f"{here}/tools/bin", f"{here}/needs/bin", f"{prefix}/bin"]
    variables = {
        "HOME": f"{here}/tmp",
        "TMPDIR": f"{here}/tmp",
        "CONDA_PREFIX": prefix,  # CMake searches it, so both engines must set it
        "SOURCE_DATE_EPOCH": "315532800",  # 1980, the earliest time that a zip can hold
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "PIP_NO_INDEX": "1",
        "PIP_DRY_RUN": "1",  # for a setup.py that installs what it likes
        "CUDA_VISIBLE_DEVICES": "",  # the same wheel whether or not this machine has a GPU
        "MAX_JOBS": (at_once := str(jobs(cores(), free_memory()))),
        "CMAKE_BUILD_PARALLEL_LEVEL": at_once,
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses older projects without it
    }
    if compilers.toolchain:
        path.append(f"{compilers.sandbox.seen(compilers.toolchain)}/bin")
        # Python's own link commands name its prefix as a run path.
        variables |= {
            "CC": "gcc",
            "CXX": "g++",
            "LDSHARED": "gcc -shared",
            "LDCXXSHARED": "g++ -shared",
        }
        if lock.torch.cuda:
            architectures = ";".join(compilers.architectures)
            variables |= {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": architectures}
            # CMake's own default is `native`, which needs a GPU.
            variables["CUDAARCHS"] = architectures.replace(".", "").replace("+PTX", "")
        if not lock.toolchain.image:
            variables |= _locked_compilers(lock, compilers, folder, top)
        else:
            variables |= _image_compilers(lock, compilers, folder, top)
            path.insert(-1, "/usr/local/bin:/usr/bin")  # its own tools fit its compilers
            path += [f"{variables['CUDA_HOME']}/bin"] if lock.torch.cuda else []
    return variables | {"PATH": ":".join([*path, "/usr/bin", "/bin"])}
