import re
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.port import plan_port

STREAM = "at::cuda::getCurrentCUDAStream()"
ALLOCATOR = "c10::cuda::CUDACachingAllocator"


def body(text):
    return text.partition("void f() {\n")[2].removesuffix("\n}\n")


def function(code):
    return f"#include <vector>\nvoid f() {{\n{code}\n}}\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('AT_CHECK(a, "AT_CHECK");  // AT_CHECK', 'TORCH_CHECK(a, "AT_CHECK");  // AT_CHECK'),
        ("int n = 1'000; AT_CHECK(c == '\"');", "int n = 1'000; TORCH_CHECK(c == '\"');"),
        ("THCCeilDiv(THCCeilDiv<long>(a, b), c);", "at::ceil_div(at::ceil_div<long>(a, b), c);"),
        ("k<<<1, 2, 0, THCState_getCurrentStream( s )>>>();", f"k<<<1, 2, 0, {STREAM}>>>();"),
        ('THArgCheck(f(a, b), 2, "x, y");', 'TORCH_CHECK(f(a, b), "x, y");'),
        ('THArgCheck(a, 2,\n    "x");', 'TORCH_CHECK(a,\n    "x");'),
        ('THArgCheck(a, // why\n 2, "x");', 'TORCH_CHECK(a, // why\n "x");'),
        ('THArgCheck(a, 2, "%d", n /* n */);', 'TORCH_CHECK(a, ported::format("%d", n) /* n */);'),
        ('THError("no");', 'TORCH_CHECK(false, "no");'),
        ("THCudaFree(/* s */ s, p);", f"{ALLOCATOR}::raw_delete(/* s */ p);"),
        ("DCHECK_LE(a, b); MY_CHECK_LE(a, b);", "TORCH_DCHECK_LE(a, b); MY_CHECK_LE(a, b);"),
        (
            'AT_DISPATCH_ALL_TYPES_AND(kHalf, x[0]->type(), "f", [&] { zeros(n, x.type(), 1); });',
            'AT_DISPATCH_ALL_TYPES_AND(kHalf, x[0]->scalar_type(), "f", '
            "[&] { zeros(n, x.type(), 1); });",
        ),
        ("auto s = at::globalContext().getTHCState(); g();", "g();"),
        (
            "THCState *s = at::globalContext().lazyInitCUDA();",
            "at::globalContext().lazyInitCUDA();",
        ),
    ],
)
def test_constructs_are_rewritten(ported, old, new):
    text, findings = ported("a.cu", function(old))
    assert (body(text), findings) == (new, [])


@pytest.mark.parametrize(
    "text",
    [
        '/* THCudaCheck(x) */ const char* a = "\\" THCState";\n',
        'auto a = R"x()" AT_CHECK(1)\n#include <THC/THC.h>\n)x";\n',
        "// continued \\\nAT_CHECK(a);\n",
        "#ifndef AT_CHECK\n#define AT_CHECK TORCH_CHECK\n#endif\nvoid f() { AT_CHECK(a); }\n",
        "#ifdef TORCH_CHECK\n#define C TORCH_CHECK\n#else\n#define C AT_CHECK\n#endif\n",
        "#if TORCH_VERSION_MINOR < 11\n#include <THC/THC.h>\nTHCState* s;\n#endif\n",
        "#ifndef TORCH_CHECK_EQ\n#define TORCH_CHECK_EQ(a, b) CHECK_EQ(a, b)\n#endif\n",
        "#if 0\nTHCudaTensor* t;\n#endif\n",
        "int THCCeilDiv(int a, int b) { return a; }\nint c = THCCeilDiv(1, 2);\n",
        "#include <glog/logging.h>\nvoid f() { CHECK_EQ(a, b); }\n",
        "#if CUDA_VERSION < 9000\n#define S(x) __shfl(x, 1)\n#endif\n",
        "#if __CUDA_ARCH__ < 600\ndouble atomicAdd(double* a, double b) { return b; }\n#endif\n",
        "namespace mine {\n__device__ double atomicAdd(double* a, double b) { return b; }\n}\n",
        'void f() { x.data<float>(); AT_ASSERTM(x.type().is_cuda(), "x"); int THREADS; }\n',
        'void f() { puts("shfl.up.b32 a, b;"); }\n',
    ],
)
def test_what_still_works_is_left_alone(ported, text):
    assert ported("a.cu", text) == (text, [])


def test_a_definition_reaches_only_the_files_that_include_it(ported, tmp_path):
    use = "void f() { CHECK_EQ(a, b); }\n"
    others = {"inc/compat.h": "#define CHECK_EQ(a, b)\n", "b.cpp": use, "inner.h": use}
    text = '#include "compat.h"\n#include "inner.h"\n' + use
    assert ported("a.cpp", text, others=others) == (text, [])
    assert (tmp_path / "inner.h").read_text() == use
    assert "TORCH_CHECK_EQ" in (tmp_path / "b.cpp").read_text()


@pytest.mark.parametrize(
    ("torch", "expected"),
    [
        ("1.4", "AT_CHECK(a); THCCeilDiv(a, b); CHECK_EQ(a, b); x.is_variable();"),
        ("1.10.2+cu113", "TORCH_CHECK(a); THCCeilDiv(a, b); CHECK_EQ(a, b); x.is_variable();"),
        ("v1.12", "TORCH_CHECK(a); at::ceil_div(a, b); CHECK_EQ(a, b); x.is_variable();"),
        ("2.14.0a0", "TORCH_CHECK(a); at::ceil_div(a, b); TORCH_CHECK_EQ(a, b); x.defined();"),
    ],
)
def test_a_successor_is_used_only_where_it_exists(ported, torch, expected):
    old = function("AT_CHECK(a); THCCeilDiv(a, b); CHECK_EQ(a, b); x.is_variable();")
    assert body(ported("a.cpp", old, torch)[0]) == expected


def test_new_headers_keep_the_conditions_of_their_use(ported):
    use = "void f() {\n#ifdef CPU\n#else\n  %s(e);\n#endif\n}\n"
    text, _ = ported("a.h", "#ifndef A_H\n#define A_H\n" + use % "THCudaCheck")
    added = "#ifdef CPU\n#else\n#include <c10/cuda/CUDAException.h>\n#endif\n"
    assert text == "#ifndef A_H\n#define A_H\n" + added + use % "C10_CUDA_CHECK"


def test_a_macro_takes_its_header_beside_the_old_one(ported):
    old = "#ifdef GPU\n#include <THC/THC.h>\n#endif\n#include <map>\n#define C(e) THCudaCheck(e)\n"
    guarded = ported("a.h", old)[0].partition("#endif")[0]
    assert "CUDAContext.h" in guarded and "CUDAException.h" in guarded


def test_a_repeated_header_goes_but_its_comment_stays(ported):
    old = '#include <THC/THC.h>\n#include "THC/THCBlas.h" // gemm\n# include <THC/THCGeneral.h>\n'
    assert ported("a.cu", old)[0] == "#include <ATen/cuda/CUDAContext.h>\n// gemm\n"


def test_memory_that_one_block_takes_and_frees_gets_an_owner(ported):
    old = "  auto p = static_cast<int*>(THCudaMalloc(s, n * 4));\n  g(p);\n  THCudaFree(s, p);"
    assert body(ported("a.cu", function(old))[0]) == (
        f"  auto p_owner = {ALLOCATOR}::get()->allocate(n * 4);\n"
        "  auto p = static_cast<int*>(p_owner.get());\n  g(p);\n  p_owner.clear();"
    )


@pytest.mark.parametrize(
    "code",
    [
        "p = ALLOC;",
        "if (a) p = ALLOC; FREE;",
        "if (a) {} else p = ALLOC; FREE;",
        "p = ALLOC; if (a) FREE;",
        "p = ALLOC; if (a) { FREE; }",
        "p = ALLOC; if (a) return p; FREE;",
        "p = ALLOC; keep(p); p = q; FREE;",
        "o.p = ALLOC; FREE;",
        "*p = ALLOC; FREE;",
        "goto end; p = ALLOC; FREE; end:;",
    ],
)
def test_memory_that_may_outlive_its_block_gets_none(ported, code):
    old = code.replace("ALLOC", "THCudaMalloc(s, n)").replace("FREE", "THCudaFree(s, p)")
    new = code.replace("ALLOC", f"{ALLOCATOR}::raw_alloc(n)")
    assert body(ported("a.cu", function(old))[0]) == new.replace(
        "FREE", f"{ALLOCATOR}::raw_delete(p)"
    )


def test_what_cannot_be_ported_is_listed_at_its_own_line(ported):
    old = """\
        #include <THC/THC.h>
        extern THCState* state;
        void g(THCState* given, int n);
        void f() {
          THCudaCheck(e);
          THCudaMalloc(state, &p, n);
          THCudaTensor_resize2d(state, t, 1, 2);
        }
        """
    text, findings = ported("a.cu", old)
    assert findings == [(line, "port-by-hand") for line in (2, 3, 6, 7)]
    assert "extern THCState* state;" in text


def test_c_is_reported_and_not_rewritten(ported):
    old = "#include <TH/TH.h>\nint f(THFloatTensor* t) { THAssert(t); }\n"
    assert ported("a.c", old) == (old, [(1, "port-by-hand"), (2, "port-by-hand")])


def test_a_home_made_atomic_add_is_kept_for_old_gpus(ported):
    own = "static __device__\ndouble atomicAdd(double* a, double b) {\n  return b;\n} // own\n"
    guard = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600\n"
    assert ported("a.cu", own)[0] == guard + own + "#endif\n"


def test_warp_operations_are_ported_with_a_warning(ported):
    old = dedent("""\
        x = __shfl_down(__shfl(x, 0), 1);
        asm volatile("shfl.up.b32 %0, %1, 1, 0;" : "=r"(y) : "r"(x));""")
    text, findings = ported("a.cu", function(old))
    assert "__shfl_down_sync(__activemask(), __shfl_sync(__activemask(), x, 0), 1)" in text
    assert "shfl.sync.up.b32 %0, %1, 1, 0, active_lanes;" in text
    assert findings == [(3, "port-warp-mask"), (4, "port-warp-mask")]


PIECES = st.sampled_from(
    [
        *"(){},;\n\"'",
        *(
            "\r\n",
            "\\\n",
            " x ",
            "/* keep */",
            "// keep\n",
            "\n#ifdef A\n",
            "\n#else\n",
            "\n#endif\n",
        ),
        *(
            "\n#include <THC/THC.h>\n",
            " THCState* s;",
            " THArgCheck(",
            " THCudaCheck(",
            "\n#define M ",
        ),
        *(" p = THCudaMalloc(s, ", " THCudaFree(s, p);", " THCState_getCurrentStream(", " __shfl("),
        " double atomicAdd(double* a) {",
    ]
)


@given(st.lists(PIECES, max_size=30).map("".join))
def test_broken_code_never_fails_or_loses_a_comment(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "soup.cu"
    path.write_bytes(text.encode())
    port = plan_port(path, "2.3.1")
    port.write()
    assert path.read_text().count("keep") >= text.count("keep")
    assert all(0 < each.line <= len(re.split("\n", text)) for each in port.findings())


def test_a_copy_is_ported_whatever_its_gitignore_says(ported):
    text, _ = ported("lib/a.cpp", "AT_CHECK(a);\n", others={".gitignore": "lib/\n"})
    assert text == "TORCH_CHECK(a);\n"
