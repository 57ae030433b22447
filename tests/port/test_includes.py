"""What newer compilers, Thrust and NumPy no longer give by accident."""

import subprocess
import sysconfig

import pytest


def compiles(path, *flags):
    command = ["g++", "-fsyntax-only", "-x", "c++", *flags, path]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize(
    ("code", "header"),
    [
        ("std::uintptr_t offset;", "cstdint"),
        ("uint32_t *ranges;", "cstdint"),
        ("float best = FLT_MAX;", "cfloat"),
        ("double best = DBL_MAX;", "cfloat"),
        ("int most = std::numeric_limits<int>::max();", "limits"),
        ('void fail() { throw std::runtime_error("no"); }', "stdexcept"),
    ],
)
def test_a_missing_standard_header_is_included(ported, tmp_path, code, header):
    source = f"#pragma once\n#include <cstddef>\nnamespace splat {{\n{code}\n}}\n"
    (tmp_path / "state.h").write_text(source)
    assert not compiles(tmp_path / "state.h")
    text, found = ported("state.h", source)
    assert (text, found) == (source.replace("<cstddef>", f"<cstddef>\n#include <{header}>"), [])
    assert compiles(tmp_path / "state.h")


@pytest.mark.parametrize(
    ("others", "is_added"),
    [
        ({"a.cu": '#include <cstdint>\n#include "state.h"\n'}, False),
        ({"a.cu": '#include "b.h"\n#include "state.h"\n', "b.h": "#include <torch/all.h>"}, False),
        ({"a.cu": '#include "state.h"\n#include <cstdint>\n'}, True),
        ({"a.cu": '#include <cstdint>\n#include "state.h"\n', "b.cu": '#include "state.h"'}, True),
        ({"a.c": '#include "state.h"\n'}, False),
        ({"a.cu": 'namespace n {\n#include "state.h"\n}\n'}, False),
        ({"a.cu": 'typedef unsigned uint32_t;\n#include "state.h"\n'}, False),
    ],
)
def test_a_header_is_judged_by_the_files_that_include_it(ported, others, is_added):
    text, _ = ported("state.h", "uint32_t count;\n", others=others)
    assert text == "#include <cstdint>\n" * is_added + "uint32_t count;\n"


def test_longer_names_comments_and_strings_need_no_header(ported):
    source = 'my_uint32_t a; cuda::std::uint8_t b; // FLT_MAX\nauto c = "thrust::sort";\n'
    assert ported("a.cu", source) == (source, [])


def test_thrust_headers_keep_the_condition_of_their_use(ported):
    use = "void f() { thrust::sort(thrust::device, a, b); thrust::device_ptr<int> p; }\n"
    start = "#include <thrust/device_ptr.h>\n"
    text, _ = ported("a.cu", f"{start}#ifndef CPU_ONLY\n{use}#endif\n")
    assert text.endswith(f"{use}#endif\n")
    for header in ("sort", "execution_policy"):
        assert text.index("#ifndef CPU_ONLY") < text.index(f"#include <thrust/{header}.h>")
    assert text.count("#include") == 3


def test_a_functor_loses_the_base_that_thrust_dropped(ported):
    base = " : public thrust::unary_function<int, Pair<int, int>>"
    assert ported("a.cuh", f"struct F{base} {{}};")[0] == "struct F {};"
    for kept in (f"struct F{base}, Other<int> {{}};", f"struct F{base} {{ result_type x; }};"):
        assert ported("a.cuh", kept)[0] == kept


def test_numpy_2_gets_arrays_where_it_was_given_objects(ported, tmp_path):
    source = """\
#include <Python.h>
#include <numpy/arrayobject.h>
int rank(PyObject *in) {
  PyObject *unused = NULL, *cloud = PyArray_FROM_OTF(in, NPY_FLOAT, NPY_IN_ARRAY);
  return PyArray_NDIM(cloud) + PyArray_DIM(in, 0);
}
int size(PyObject *self, PyArrayObject *cloud) { return PyArray_NDIM(cloud); }
"""
    text, found = ported("wrap.cpp", source)
    assert found == []
    assert text.count("(PyArrayObject *)") == 2
    assert "NPY_ARRAY_IN_ARRAY" in text
    numpy = pytest.importorskip("numpy", minversion="2")
    flags = ["-I", sysconfig.get_path("include"), "-I", numpy.get_include()]
    assert compiles(tmp_path / "wrap.cpp", *flags)
    (tmp_path / "wrap.cpp").write_text(source)
    assert not compiles(tmp_path / "wrap.cpp", *flags)
