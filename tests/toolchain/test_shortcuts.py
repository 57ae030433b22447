"""A shortcut is taken only where the program comes out the same. The headers are invented."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envbuild.toolchain.inside import shortcuts
from envbuild.toolchain.inside.shortcuts.run import quick_arguments
from tests.bundle.small import fake_programs
from tests.support import write_files

HEADERS = {
    "torch/types.h": """
        #pragma once
        namespace at { struct Tensor {}; inline int pick(Tensor, long) { return 1; } }
        namespace torch { using namespace at; }
        const int depth = 1;
    """,
    "torch/extension.h": """
        #pragma once
        #include <torch/types.h>
        #include <math.h>
        #define HAS_AUTOGRAD 1
        typedef int (*callback)(int);
        namespace at { struct Tensor; inline int pick(Tensor, int) { return 2; } }
        namespace c10 { struct Symbol { constexpr Symbol(int) {} }; }
        namespace c10 { namespace attr { constexpr Symbol x(1); } }
        namespace torch { using at::Tensor; namespace nn { const int depth = 2; } }
        inline int operator+(at::Tensor, int) { return 2; }
    """,
}
CALL = "from shortcuts.run import main; import sys; main(*sys.argv[1:])"


@pytest.fixture
def settings(tmp_path):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    write_files(tmp_path / "include", HEADERS)
    folders = {"top": str(tmp_path), "shared": str(tmp_path), "light": str(tmp_path / "light")}
    includes = {"torch": [str(tmp_path / "include")], "cuda": [], "search": []}
    return {**folders, **includes, "preprocessor": "g++", "slots": None}


def through_shortcuts(settings, compiler, *arguments):
    file = Path(settings["top"], "settings.json")
    if not file.exists():
        file.write_text(json.dumps(settings))
    command = [sys.executable, "-Bc", CALL, file, compiler, *arguments]
    inside = Path(shortcuts.__file__).parents[1]
    return subprocess.run(command, cwd=inside, capture_output=True, text=True, timeout=60)


def answer_and_headers(settings, code, *flags):
    """What `answer` gives when it is compiled with shortcuts, and whether it read all of torch."""
    top = Path(settings["top"])
    main = "int main() { return answer(); }"
    write_files(top, {"a.cpp": f"#include <torch/extension.h>\n{code}\n{main}\n"})
    arguments = [f"-I{top}/include", *flags, "-MD", "-c", top / "a.cpp", "-o", top / "a.o"]
    result = through_shortcuts(settings, shutil.which("g++"), *arguments)
    assert result.returncode == 0, result.stderr
    subprocess.run(["g++", top / "a.o", "-o", top / "a"], check=True)
    is_heavy = f"{top}/include/torch/extension.h" in (top / "a.d").read_text()
    return subprocess.run([top / "a"]).returncode, "heavy" if is_heavy else "light"


@pytest.mark.parametrize(
    "code",
    [
        "int answer() { torch::Tensor x; int py = 2; return py; }",
        "int answer() { return 2; } // pick, HAS_AUTOGRAD",
        # Without math.h this would be the abs of integers.
        "#include <cstdlib>\nint answer() { return abs(-0.5) * 4; }",
    ],
)
def test_code_that_needs_only_tensors_gets_the_light_header(settings, code):
    assert answer_and_headers(settings, code) == (2, "light")


@pytest.mark.parametrize(
    "code",
    [
        "int answer() { return pick(torch::Tensor(), 0); }",
        "int answer() {\n#ifdef HAS_AUTOGRAD\nreturn 2;\n#endif\nreturn 1; }",
        "namespace torch { namespace nn { int get() { return depth; } } }\n"
        "int answer() { return torch::nn::get(); }",
        '#include "own.h"',
        '#define OWN "own.h"\n#include OWN',
        "namespace pybind11 {}\nint answer() { return 2; }",
    ],
    ids=["overload", "macro", "hiding name", "own header", "computed header", "pybind11"],
)
def test_code_whose_meaning_would_change_keeps_the_heavy_header(settings, tmp_path, code):
    write_files(tmp_path, {"own.h": "int answer() { return pick(torch::Tensor(), 0); }"})
    assert answer_and_headers(settings, code) == (2, "heavy")


def test_code_that_comes_from_a_flag_counts(settings, tmp_path):
    call = "int answer() { return CHOSEN(torch::Tensor(), 0); }"
    assert answer_and_headers(settings, call, "-DCHOSEN=pick") == (2, "heavy")
    write_files(tmp_path, {"first.h": "#define CHOSEN pick"})
    assert answer_and_headers(settings, call, "-include", tmp_path / "first.h") == (2, "heavy")


def test_a_file_that_fails_with_a_shortcut_is_compiled_plainly(settings):
    assert answer_and_headers(settings, "int answer() { return at::Tensor() + 1; }") == (2, "heavy")


def test_a_real_error_is_shown_once(settings, tmp_path):
    write_files(tmp_path, {"a.cpp": "#include <torch/extension.h>\nint one = absent;"})
    arguments = [f"-I{tmp_path}/include", "-c", tmp_path / "a.cpp"]
    result = through_shortcuts(settings, shutil.which("g++"), *arguments)
    assert result.returncode == 1 and result.stderr.count("error:") == 1


def test_the_switch_turns_them_off(settings, monkeypatch):
    monkeypatch.setenv("ENVBUILD_PLAIN_COMPILE", "1")
    assert answer_and_headers(settings, "int answer() { return 2; }") == (2, "heavy")


def test_only_pythons_own_debugging_is_dropped(settings, tmp_path):
    write_files(tmp_path, {"a.cpp": ""})
    rest = ["-fwrapv", "-c", f"{tmp_path}/a.cpp", "-g"]
    assert quick_arguments(["-DNDEBUG", "-g", *rest], settings) == ["-DNDEBUG", *rest]


@pytest.mark.parametrize(
    ("code", "from_ptx"),
    [
        ("", [61, 70, 70, 80, 80, 80]),
        ("#ifdef __CUDA_ARCH__\n#endif\nauto s = at::cuda::stream;", [61, 70, 70, 80, 80, 80]),
        ("#if __CUDA_ARCH__ < 600\n#endif", [61, 70, 70, 80, 80, 80]),
        ("#if __CUDA_ARCH__ >= 900\n#endif", [61, 70, 70, 80, 80, 90]),
        ("#if (__CUDA_ARCH__ > 800)\n#endif", [61, 70, 70, 80, 86, 86]),
        ("#if __CUDA_ARCH__ == 860\n#endif", [61, 70, 75, 80, 86, 90]),
        ("int threads = __CUDA_ARCH__ / 10;", [61, 70, 75, 80, 86, 90]),
        ("using namespace cub;", [61, 70, 75, 80, 86, 90]),
        ("void f() { thrust::sort(); }", [61, 70, 75, 80, 86, 90]),
        ('void f() { asm("x"); }', [61, 70, 75, 80, 86, 90]),
    ],
)
def test_gpus_share_ptx_only_where_the_code_reads_the_same(settings, tmp_path, code, from_ptx):
    write_files(tmp_path, {"a.cu": code})
    gpus, start = [61, 70, 75, 80, 86, 90], ["-c", f"{tmp_path}/a.cu"]

    def flags(sources):
        pairs = [*zip(sources, [f"sm_{sm}" for sm in gpus], strict=True)]
        pairs.append((sources[-1], f"compute_{sources[-1]}"))
        return [*start, *(f"-gencode=arch=compute_{ptx},code={code}" for ptx, code in pairs)]

    assert quick_arguments(flags(gpus), settings) == flags(from_ptx)
    assert quick_arguments([*flags(gpus), "-rdc=true"], settings) == [*flags(gpus), "-rdc=true"]


@pytest.mark.parametrize("slots", [1, 2])
def test_no_more_compilers_run_than_there_are_slots(settings, tmp_path, slots):
    nested = f"{sys.executable} -Bc '{CALL}' {tmp_path}/settings.json /bin/true"
    log = tmp_path / "log"
    fake_programs(tmp_path, cc=f"echo 1 >>{log}; {nested} && sleep 0.3; echo -1 >>{log}")
    (tmp_path / "settings.json").write_text(json.dumps(settings | {"slots": slots}))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: through_shortcuts(settings, tmp_path / "cc"), range(4)))
    changes = list(map(int, log.read_text().split()))
    assert len(changes) == 8 and max(sum(changes[:end]) for end in range(8)) <= slots
