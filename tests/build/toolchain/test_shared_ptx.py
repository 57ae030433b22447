"""GPUs share PTX only where the locked nvcc's own preprocessor gives them the same text."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from envbuild.build.toolchain import inside
from envbuild.build.toolchain.inside.shortcuts.choice import quick_command
from envbuild.build.toolchain.inside.shortcuts.threads import THREADS
from envbuild.build.toolchain.unpack import unpack_toolchain
from envbuild.build.toolchain.variables import nvcc_threads
from envbuild.core.platform import Platform
from envbuild.lock.io import read_lock
from envbuild.store.addresses import conda_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from envbuild.store.micromamba import unpack_micromamba
from tests.support.common import ROOT, write_files

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def toolchain():
    lock = read_lock(ROOT / "lockfiles/cu121-pt231.lock.json")
    with open_cache() as cache:
        downloader = Downloader(cache)
        archive = downloader.fetch(conda_file(lock.micromamba))
        micromamba = unpack_micromamba(cache, archive, lock.micromamba.sha256)
        yield unpack_toolchain(lock, downloader, micromamba)


@pytest.fixture
def settings(toolchain):
    compiler = f"{toolchain}/bin/{Platform.X86_64.conda_triplet}-g++"
    return {"torch": [], "cuda": [], "preprocessor": compiler, "slots": None}


def nvcc_command(toolchain, settings, source, ptx_of):
    targets = [f"-gencode=arch=compute_{ptx},code=sm_{sm}" for sm, ptx in ptx_of.items()]
    return [f"{toolchain}/bin/nvcc", "-ccbin", settings["preprocessor"], "-c", source, *targets]


SHARED = {80: 80, 86: 80}
APART = {80: 80, 86: 86}
CASES = {
    "a major architecture is a border": ("", {70: 70, 75: 70, 89: 89, 90: 90}),
    "a branch that both take": ("#if __CUDA_ARCH__ >= 700\nint a;\n#endif", SHARED),
    "a branch between them": ("#if __CUDA_ARCH__ > 800\nint a;\n#endif", {**APART, 89: 86}),
    "a pasted macro": ("#define AT(x) __CUDA_##x##__\nint a = AT(ARCH);", APART),
    "a raw string": ('auto s = R"(\n/*)";\nint a = __CUDA_ARCH__; /* */', APART),
    "an unused constant": ("constexpr int most = __CUDA_ARCH__;", SHARED),
    "a used constant": ("constexpr int most = __CUDA_ARCH__;\nint a = most;", APART),
    "the list on the host": (
        "#ifndef __CUDA_ARCH__\nint a[] = {__CUDA_ARCH_LIST__};\n#endif",
        APART,
    ),
    "the version at run time": ("int f(cudaFuncAttributes a) { return a.ptxVersion; }", APART),
    "a header that is not used": ("#include <thrust/complex.h>", SHARED),
    "a type of Thrust": ("#include <thrust/complex.h>\nvoid f(thrust::complex<float>);", APART),
}


@pytest.mark.parametrize(("code", "ptx_of"), CASES.values(), ids=CASES)
def test_gpus_share_ptx_only_where_the_text_is_equal(toolchain, settings, tmp_path, code, ptx_of):
    source = str(write_files(tmp_path, {"a.cu": code + "\n"}) / "a.cu")
    plain = nvcc_command(toolchain, settings, source, {sm: sm for sm in ptx_of})
    assert quick_command(plain, settings) == nvcc_command(toolchain, settings, source, ptx_of)


def test_relocatable_code_shares_nothing(toolchain, settings, tmp_path):
    source = str(write_files(tmp_path, {"a.cu": ""}) / "a.cu")
    plain = [*nvcc_command(toolchain, settings, source, APART), "-rdc=true"]
    assert quick_command(plain, settings) == plain


def test_ccache_keeps_plain_and_quick_objects_apart(toolchain, settings, tmp_path, monkeypatch):
    source = str(write_files(tmp_path, {"a.cu": "__global__ void kernel() {}\n"}) / "a.cu")
    nvcc, *arguments = nvcc_command(toolchain, settings, source, APART)
    arguments += ["-gencode=arch=compute_86,code=compute_86", "-Xfatbin=-compress=false"]
    file, ccache = tmp_path / "settings.json", f"{toolchain}/bin/ccache"
    file.write_text(
        json.dumps(
            {"commands": {"nvcc": [ccache, nvcc]}, "shortcuts": settings, "ported_standard": None}
        )
    )
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "objects"))
    monkeypatch.setenv("CCACHE_NODIRECT", "1")

    def ptx_target():
        call = "from inside.compiler import main; import sys; main(*sys.argv[1:])"
        command = [sys.executable, "-Bc", call, file, "nvcc", *arguments, "-o", tmp_path / "a.o"]
        subprocess.run(command, cwd=Path(inside.__file__).parents[1], check=True)
        return re.findall(rb"\.target (sm_\d+)", (tmp_path / "a.o").read_bytes())

    assert ptx_target() == ptx_target() == [b"sm_80"]
    assert "preprocessed_cache_hit\t1\n" in subprocess.getoutput(f"{ccache} --print-stats")
    monkeypatch.setenv("ENVBUILD_PLAIN_COMPILE", "1")
    assert ptx_target() == [b"sm_86"]


def test_threads_change_no_byte(toolchain, settings, tmp_path, monkeypatch):
    code = "__global__ void kernel(float* x) { x[threadIdx.x] *= 2; }\n"
    source = str(write_files(tmp_path, {"a.cu": code}) / "a.cu")
    plain = [*nvcc_command(toolchain, settings, source, {70: 70, 80: 80}), "--objdir-as-tempdir"]
    monkeypatch.setenv(THREADS, "8")
    assert quick_command(plain, settings) == [*plain, "--threads=2"]
    for own in (["--threads", "1"], ["-t4"]):
        assert quick_command([*plain, *own], settings) == [*plain, *own]

    objects = []
    for command in (plain, quick_command(plain, settings)):
        subprocess.run([*command, "-o", tmp_path / "a.o"], check=True)
        objects.append((tmp_path / "a.o").read_bytes())
    assert objects[0] == objects[1]


@pytest.mark.parametrize(
    ("files", "cores", "gibibytes", "threads"),
    [(1, 2, 23, 2), (2, 2, 23, 1), (1, 2, 11, 1), (3, 16, 512, 5), (0, 1, 1, 1)],
)
def test_threads_need_idle_cores_and_spare_memory(files, cores, gibibytes, threads):
    assert nvcc_threads(files, cores, gibibytes << 30) == threads
