import gc
import weakref

import pytest

from envbuild.source.python import file as python_file
from envbuild.source.python.file import PythonFile, parse_python, read_python, try_parse_python


def called_names(text):
    file = PythonFile(text)
    return [file.qualified_name(call.func) for call in file.calls()]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("import numpy as np\nnp.linalg.inv(x)", ["numpy.linalg.inv"]),
        ("import os.path\nos.getcwd()", ["os.getcwd"]),
        ("from a.b import c as d\nd.e()", ["a.b.c.e"]),
        ("import numpy as np\ndef f(np):\n    np.sum()", [""]),
        ("import a as m\ndef f():\n    import b as m\n    m.g()\nm.g()", ["b.g", "a.g"]),
        ("np = None\ndef f():\n    global np\n    import numpy as np\nnp.sum()", ["numpy.sum"]),
        ("import a\nclass C:\n    a = 1\n    def f(self):\n        a.g()", ["a.g"]),
        ("import a\nx = 1 + 2\ny = a.f() + 3 < 4 < 5", ["a.f"]),
        ("print(1)", [""]),
    ],
)
def test_names_are_resolved_through_imports_and_scopes(text, names):
    assert called_names(text) == names


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("f('a')", "a"),
        ("x = 'a'\nf(x)", "a"),
        ("x = 'a'\nx = 'b'\nf(x)", None),
        ("x = 'a'\nx += 'a'\nf(x)", None),
        ("x = 'a'\ndef g(w, x='b', *, y):\n    f(x)", "b"),
        ("x = 'a'\ndef g(x):\n    f(x)", None),
    ],
)
def test_a_name_with_one_value_is_a_constant(text, value):
    file = PythonFile(text)
    assert file.constant_string(file.calls()[0].args[0]) == value


def test_a_handler_is_not_inside_its_try():
    file = PythonFile("try:\n    a()\nexcept E:\n    b()")
    assert [len(list(file.enclosing_tries(call))) for call in file.calls()] == [1, 0]


def test_places_count_characters():
    file = PythonFile("x = 1\r\n'é'; f('ü')\r\n")
    (call,) = file.calls()
    assert file.source(call) == "f('ü')"
    assert file.source_range(call) == (2, 5, 2, 11)


@pytest.mark.parametrize("text", ["print 1", "x = '\0'", "x = " + "-" * 100_000 + "1"], ids=len)
def test_every_failure_to_parse_is_a_syntax_error(text):
    with pytest.raises(SyntaxError):
        parse_python(text)
    assert try_parse_python(text) is None


def test_a_file_is_parsed_again_only_if_it_changed(tmp_path):
    path = tmp_path / "a.py"
    assert read_python(path) is None
    path.write_text("x = 1")
    assert read_python(path) is read_python(path)
    path.write_text("x = 2")
    assert read_python(path).text == "x = 2"


def test_old_files_are_forgotten(monkeypatch):
    monkeypatch.setattr(python_file, "_CACHED_CHARACTERS", 100)
    first = weakref.ref(parse_python("first = 1"))
    for number in range(30):
        parse_python(f"x = {number}")
    gc.collect()
    assert first() is None
