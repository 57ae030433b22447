"""Set the environment variables under which a package's own build runs."""

from pathlib import Path

from envbuild.build.toolchain.inside.shortcuts.threads import THREADS
from envbuild.build.toolchain.unpack import toolchain_key
from envbuild.build.toolchain.wrappers import Compilers as Compilers
from envbuild.build.toolchain.wrappers import CompilerWrappers
from envbuild.core.errors import EnvbuildError
from envbuild.core.files import key_of
from envbuild.core.parallel import cores, free_memory
from envbuild.lock.model import CondaPackage, IndexFile, Lock, is_compiled_against

# nvcc peaks at 2.6 GB on a file that includes torch/extension.h.
JOB_MEMORY = 3 << 30


def compilers_key(lock: Lock, image_id: str | None) -> str:
    """Hash the compilers, and the packages of the environment whose headers they read."""
    packages: tuple[CondaPackage | IndexFile, ...] = (*lock.conda, *lock.wheels)
    with_headers = [package.sha256 for package in packages if is_compiled_against(package)]
    return key_of(toolchain_key(lock), image_id, with_headers, lock.torch.cuda)


def jobs(cores: int, memory: int, per_job: int = JOB_MEMORY) -> int:
    """Return how many compilers can run at once with these cores and bytes of memory."""
    return max(1, min(cores, memory // per_job))


def job_variables(per_job: int = JOB_MEMORY) -> dict[str, str]:
    """Return the variables that hold ninja and CMake to the compilers that this machine can run."""
    at_once = str(jobs(cores(), free_memory(), per_job))
    return {"MAX_JOBS": at_once, "CMAKE_BUILD_PARALLEL_LEVEL": at_once}


def nvcc_threads(cuda_files: int, cores: int, memory: int) -> int:
    """Return for how many architectures each nvcc may compile at once.

    That is more than one only where cores would be idle, and the memory is there for every job.
    """
    at_once = jobs(cores, memory)
    return max(1, min(at_once // max(1, cuda_files), memory // JOB_MEMORY // at_once))


def thread_variables(top: Path) -> dict[str, str]:
    """Return the variable that tells nvcc's wrapper its threads, for the source in `top`."""
    cuda_files = sum(1 for _ in top.rglob("*.cu"))
    return {THREADS: str(nvcc_threads(cuda_files, cores(), free_memory()))}


def build_variables(
    lock: Lock, compilers: Compilers, folder: Path, top: Path, *, is_ported: bool
) -> dict[str, str]:
    """Write the compiler wrappers for the build in `folder`, and return that build's variables.

    Its setup.py lies in `top`. The wrappers replace the outdated flags of a ported package.
    """
    sandbox = compilers.sandbox
    inside = sandbox.seen(folder)
    if compilers.toolchain and any(character in inside for character in " \t$:"):
        cause = f"torch's build files cannot hold a space, $ or : as in {inside}"
        raise EnvbuildError(cause, "Set ENVBUILD_CACHE to a plainer path, or use Docker.")
    (folder / "tmp").mkdir()
    variables = {
        "HOME": f"{inside}/tmp",
        "TMPDIR": f"{inside}/tmp",
        "CONDA_PREFIX": sandbox.prefix,  # CMake searches it, so both engines must set it
        "SOURCE_DATE_EPOCH": "315532800",  # 1980, the earliest time that a zip can hold
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "PIP_NO_INDEX": "1",
        "PIP_DRY_RUN": "1",  # for a setup.py that installs what it likes
        "CUDA_VISIBLE_DEVICES": "",  # the same wheel whether or not this machine has a GPU
        **job_variables(),
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses older projects without it
    }
    path = [f"{inside}/tools/bin", f"{inside}/needs/bin", f"{sandbox.prefix}/bin"]
    if compilers.toolchain:
        variables |= _compiler_variables(lock, compilers)
        wrappers = CompilerWrappers(lock, compilers, folder, top, is_ported=is_ported)
        toolchain_programs = f"{sandbox.seen(compilers.toolchain)}/bin"
        if lock.toolchain.image:
            variables |= wrappers.wrap_image_compilers()
            # The image's own tools fit its compilers, so they come first.
            path += ["/usr/local/bin", "/usr/bin", toolchain_programs]
            if lock.torch.cuda:
                path.append(f"{variables['CUDA_HOME']}/bin")
        else:
            variables |= wrappers.wrap_locked_compilers()
            path.append(toolchain_programs)
    variables["PATH"] = ":".join([*path, "/usr/bin", "/bin"])
    return variables


def _compiler_variables(lock: Lock, compilers: Compilers) -> dict[str, str]:
    """Return the variables that name the compilers and the GPUs to compile for."""
    variables = {
        "CC": "gcc",
        "CXX": "g++",
        # Python's own link commands name its prefix as a run path.
        "LDSHARED": "gcc -shared",
        "LDCXXSHARED": "g++ -shared",
    }
    if lock.torch.cuda:
        architectures = ";".join(compilers.architectures)
        variables["FORCE_CUDA"] = "1"
        variables["TORCH_CUDA_ARCH_LIST"] = architectures
        # CMake's own default is `native`, which needs a GPU.
        variables["CUDAARCHS"] = architectures.replace(".", "").replace("+PTX", "")
    return variables


def files_from_outside(folder: Path) -> list[str]:
    """Return what the build in `folder` read from the host. No hash covers it, so no wheel may."""
    record = folder / "tools/outside"
    return record.read_text(errors="replace").splitlines() if record.exists() else []
