"""Reading the includes of a C++ file."""

from envbuild.source.cpp.file import CppFile


def test_includes_have_their_lines_and_comments_hold_none():
    text = '/* #include "a.h"\r\n*/\r\n#include <b/c.h>\r\n#if 0\r\n\t# include "d.h"\r\n#endif'
    includes = CppFile(text).includes
    assert [(include.header, include.line) for include in includes] == [("b/c.h", 3), ("d.h", 5)]


def test_bytes_may_start_with_a_mark_and_be_in_any_code_page():
    file = CppFile.from_bytes(b'\xef\xbb\xbf#include "a.h" // \xd6\xd0\n#include "b.h"\n')
    assert file.included_names() == {"a.h", "b.h"}


def test_cython_includes_without_a_hash():
    file = CppFile('# reads data/*.ply\ninclude "shared.pxi"\n')
    assert file.included_names() == {"shared.pxi"}
