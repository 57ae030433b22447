"""A shortcut is taken only where the program comes out the same. The headers are invented."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envbuild.build.toolchain import inside
from envbuild.build.toolchain.inside.shortcuts.choice import without_pythons_debugging
from envbuild.build.toolchain.inside.shortcuts.preprocessor import PreprocessedText, TranslationUnit
from envbuild.build.toolchain.inside.shortcuts.shared_ptx import _is_same_program
from tests.support.common import write_files
from tests.support.small_bundle import fake_programs

HEADERS = {
    "torch/types.h": """
        #pragma once
        namespace at { struct Tensor {}; inline int pick(Tensor, long) { return 1; } }
        namespace torch { using namespace at; }
        const int depth = 1;
        template <class T> struct Size { enum { value = 1 }; };
    """,
    "torch/csrc/utils/pybind.h": """
        #pragma once
        #include <torch/types.h>
        namespace pybind11 {
        template <class T> struct type_caster { enum { works = 1 }; };
        template <> struct type_caster<at::Tensor> { enum { works = 2 }; };
        template <class T> int cast(T) { return type_caster<T>::works; }
        }
    """,
    "torch/extension.h": """
        #pragma once
        #include <torch/types.h>
        #include <torch/csrc/utils/pybind.h>
        #include <math.h>
        #define HAS_AUTOGRAD 1
        #define TORCH_VERSION_MAJOR 2
        typedef int (*callback)(int);
        namespace at { struct Tensor; inline int pick(Tensor, int) { return 2; } }
        namespace c10 { struct Symbol { constexpr Symbol(int) {} }; }
        namespace c10 { namespace attr { constexpr Symbol x(1); } }
        namespace torch { using at::Tensor; namespace nn { const int depth = 2; } }
        namespace torch { struct Module {}; inline int operator+(Module, int) { return 2; } }
    """,
    "torch/later.h": """
        #ifdef HAS_AUTOGRAD
        inline int later() { return 2; }
        #else
        inline int later() { return 1; }
        #endif
    """,
}
# Does what ccache does with a file that it has not seen.
CCACHE = ["/bin/sh", "-c", 'exec $CCACHE_PREFIX "$@"', "ccache"]
CALL = "from inside.compiler import main; import sys; main(*sys.argv[1:])"


@pytest.fixture
def settings(tmp_path):
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    write_files(tmp_path / "include", HEADERS)
    folders = {"top": str(tmp_path), "shared": str(tmp_path), "light": str(tmp_path / "light")}
    includes = {"torch": [str(tmp_path / "include")], "cuda": [], "search": []}
    return {**folders, **includes, "preprocessor": shutil.which("g++"), "slots": None}


def write_settings(shortcuts, compiler):
    top = shortcuts["top"]
    commands = {
        "g++": [*CCACHE, str(compiler)],
        "gcc": [shutil.which("gcc")],
        "true": ["/bin/true"],
    }
    plain = {"top": top, "prefix": top, "flags": [], "allowed": None, "commands": commands}
    plain["ported_standard"] = None
    Path(top, "settings.json").write_text(json.dumps(plain | {"shortcuts": shortcuts}))


def through_shortcuts(settings, *arguments):
    file = Path(settings["top"], "settings.json")
    if not file.exists():
        write_settings(settings, shutil.which("g++"))
    command = [sys.executable, "-Bc", CALL, file, "g++", *arguments]
    above = Path(inside.__file__).parents[1]
    return subprocess.run(command, cwd=above, capture_output=True, text=True, timeout=60)


def answer_and_headers(settings, code, *flags):
    """What `answer` gives when it is compiled with shortcuts, and whether it read all of torch."""
    top = Path(settings["top"])
    main = "int main() { return answer(); }"
    write_files(top, {"a.cpp": f"#include <torch/extension.h>\n{code}\n{main}\n"})
    arguments = [f"-I{top}/include", *flags, "-MD", "-c", top / "a.cpp", "-o", top / "a.o"]
    result = through_shortcuts(settings, *arguments)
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
        "int answer() { return pybind11::cast(torch::Tensor()); }",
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
        'const char* help = R"(\nReads data/*.ply.\n)";\n'
        "int answer() {\n#if TORCH_VERSION_MAJOR >= 2\nreturn 2;\n#endif\nreturn 1; } /* end */",
        "#define AT_LEAST(lib, n) (lib##_VERSION_MAJOR >= n)\n"
        "int answer() {\n#if AT_LEAST(TORCH, 2)\nreturn 2;\n#endif\nreturn 1; }",
        "#define JOIN(a, b) a##b\nint answer() { return JOIN(pi, ck)(torch::Tensor(), 0); }",
        'auto quote = R"(")"; int answer() { return pick(torch::Tensor(), 0); } auto end = "";',
        "#include <torch/later.h>\nint answer() { return later(); }",
    ],
    ids=[
        "overload",
        "macro",
        "hiding name",
        "own header",
        "computed header",
        "raw string",
        "pasted macro",
        "pasted overload",
        "quote in a raw string",
        "macro in a header of torch",
    ],
)
def test_code_whose_meaning_would_change_keeps_the_heavy_header(settings, tmp_path, code):
    write_files(tmp_path, {"own.h": "int answer() { return pick(torch::Tensor(), 0); }"})
    assert answer_and_headers(settings, code) == (2, "heavy")


@pytest.mark.parametrize(
    ("light", "heavy", "expression"),
    [
        (
            "namespace at { inline int operator*(Tensor, long) { return 1; } }",
            "namespace at { inline int operator*(Tensor, int) { return 2; } }",
            "at::Tensor() * 0",
        ),
        ("", "template <> struct Size<float> { enum { value = 2 }; };", "Size<float>::value"),
        ("", "template <class T> struct Size<T*> { enum { value = 2 }; };", "Size<int*>::value"),
    ],
    ids=["operator", "specialisation", "partial specialisation"],
)
def test_what_the_compiler_finds_by_type_counts(settings, tmp_path, light, heavy, expression):
    for name, addition in ("types.h", light), ("extension.h", heavy):
        with (tmp_path / "include/torch" / name).open("a") as header:
            header.write(addition)
    assert answer_and_headers(settings, f"int answer() {{ return {expression}; }}") == (2, "heavy")


def test_bindings_keep_the_heavy_header_if_it_has_a_converter_of_its_own(settings, tmp_path):
    with (tmp_path / "include/torch/extension.h").open("a") as header:
        header.write("template <> struct pybind11::type_caster<float> { enum { works = 2 }; };")
    code = "int answer() { return pybind11::cast(1.0f); }"
    assert answer_and_headers(settings, code) == (2, "heavy")


def test_torchs_headers_may_need_one_of_the_environment(settings, tmp_path):
    write_files(tmp_path, {"environment/only_here.h": ""})
    with (tmp_path / "include/torch/extension.h").open("a") as header:
        header.write("#include <only_here.h>")
    settings["search"] = [str(tmp_path / "environment")]
    flag = f"-I{tmp_path}/environment"
    assert answer_and_headers(settings, "int answer() { return 2; }", flag) == (2, "light")


def test_code_that_comes_from_a_flag_counts(settings, tmp_path):
    call = "int answer() { return CHOSEN(torch::Tensor(), 0); }"
    assert answer_and_headers(settings, call, "-DCHOSEN=pick") == (2, "heavy")
    write_files(tmp_path, {"first.h": "#define CHOSEN pick"})
    assert answer_and_headers(settings, call, "-include", tmp_path / "first.h") == (2, "heavy")


def test_a_file_that_fails_with_a_shortcut_is_compiled_plainly(settings, tmp_path):
    with (tmp_path / "include/torch/extension.h").open("a") as header:
        header.write("enum { two = 2 };")
    assert answer_and_headers(settings, "int answer() { return two; }") == (2, "heavy")


def test_a_real_error_is_shown_once(settings, tmp_path):
    write_files(tmp_path, {"a.cpp": "#include <torch/extension.h>\nint one = absent;"})
    arguments = [f"-I{tmp_path}/include", "-c", tmp_path / "a.cpp"]
    result = through_shortcuts(settings, *arguments)
    assert result.returncode == 1 and result.stderr.count("error:") == 1


@pytest.mark.parametrize(
    ("body", "symbol"), [("int *new = p; return *new;", "T first"), ("return !p;", "T _Z5firstPv")]
)
def test_a_c_file_is_compiled_as_c_only_if_it_is_not_cpp(settings, tmp_path, body, symbol):
    write_files(tmp_path, {"a.c": f"int first(void *p) {{ {body} }}"})
    arguments = ["-Werror", "-std=c++17", "-c", tmp_path / "a.c", "-o", tmp_path / "a.o"]
    result = through_shortcuts(settings, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    assert symbol in subprocess.check_output(["nm", tmp_path / "a.o"], text=True)


def test_the_switch_turns_them_off(settings, monkeypatch):
    monkeypatch.setenv("ENVBUILD_PLAIN_COMPILE", "1")
    assert answer_and_headers(settings, "int answer() { return 2; }") == (2, "heavy")


def test_only_pythons_own_debugging_is_dropped():
    rest = ["-fwrapv", "-c", "a.cpp", "-g"]
    assert without_pythons_debugging(["-DNDEBUG", "-g", *rest]) == ["-DNDEBUG", *rest]


def test_an_error_is_not_compiled_again_for_the_sake_of_debugging(settings, tmp_path):
    write_files(tmp_path, {"a.cpp": "int one = absent;"})
    result = through_shortcuts(settings, "-DNDEBUG", "-g", "-fwrapv", "-c", tmp_path / "a.cpp")
    assert result.returncode == 1 and "shortcut" not in result.stderr


@pytest.mark.parametrize("slots", [1, 2])
def test_no_more_compilers_run_than_there_are_slots(settings, tmp_path, slots):
    nested = f"{sys.executable} -Bc '{CALL}' {tmp_path}/settings.json true"
    log = tmp_path / "log"
    fake_programs(tmp_path, cc=f"echo 1 >>{log}; {nested} && sleep 0.3; echo -1 >>{log}")
    write_settings(settings | {"slots": slots}, tmp_path / "cc")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: through_shortcuts(settings), range(4)))
    changes = list(map(int, log.read_text().split()))
    assert len(changes) == 8 and max(sum(changes[:end]) for end in range(8)) <= slots


def test_many_unused_constants_are_compared_in_linear_time():
    def unit(value, code=""):
        constants = "".join(f"constexpr int c{n}x = {value};\n" for n in range(40_000))
        return TranslationUnit((PreprocessedText("a.cu", constants + code),), frozenset())

    start = time.process_time()
    assert _is_same_program(unit(800), unit(860))
    assert not _is_same_program(unit(800, "int a = c7x;"), unit(860, "int a = c7x;"))
    assert time.process_time() - start < 10  # one scan for each constant took minutes
