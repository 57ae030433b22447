import codecs
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.core.errors import InputError
from envbuild.core.text import decode, read
from envbuild.port import port_in_place


@pytest.mark.parametrize(
    ("mark", "encoding", "text"),
    [
        (b"", "utf-8", "# 点云\nold\n"),
        (codecs.BOM_UTF8, "utf-8", "# 点云\r\nold"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "# 点云\r\nold\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "old\n"),
        (codecs.BOM_UTF32_LE, "utf-32-le", "old\n"),
        (b"", "utf-16-le", "old==1.0\r\n"),
        (b"", "latin-1", "// café\rold\r"),
        (b"", "utf-8", "# 点云\nopen(old, encoding='cp1252')\n"),
        (b"", "cp1251", "#!/bin/python\n# -*- coding: cp1251 -*-\n# облако\nold\n"),
        (b"", "utf-8", "# coding: no-such-thing\n# 点\nold\n"),
    ],
)
def test_only_the_text_changes(tmp_path, mark, encoding, text):
    path = tmp_path / "a"
    path.write_bytes(mark + text.encode(encoding))
    path.chmod(0o555)
    file = read(path)
    assert file.text == text
    file.write(text.replace("old", "new"))
    assert path.read_bytes() == mark + text.replace("old", "new").encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o555
    assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [("utf-8", "点云 Zoë"), ("latin-1", "café")],
)
def test_one_comment_decides_for_a_long_file(tmp_path, encoding, comment):
    code = "const int index = blockIdx.x * blockDim.x + threadIdx.x;\n" * 130
    text = f"{code}// {comment}\n{code * 2}"
    (tmp_path / "a.cu").write_bytes(text.encode(encoding))
    assert read(tmp_path / "a.cu").text == text


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "gbk", "cp932", "big5", "euc-kr"])
def test_a_port_changes_no_other_byte_whatever_the_encoding_is_taken_for(tmp_path, encoding):
    comment = (
        "// Jérôme größere облако 点云 表 ① 점 \n".encode(encoding, "ignore") + b"// \x87\x90\n"
    )
    (tmp_path / "a.cpp").write_bytes(comment + b"AT_CHECK(a);\n" + comment)
    port_in_place(tmp_path, "2.3.1")
    assert (tmp_path / "a.cpp").read_bytes() == comment + b"TORCH_CHECK(a);\n" + comment


@pytest.mark.parametrize("stray", [b"\xff", b"\xe7\x82", b"# \xb5\xe3\xd4\xc6", b"\0" * 300])
@pytest.mark.parametrize("text", ["torch\n", "error: 未定义的符号\n", "a b c\n" * 900 + "öffnen\n"])
def test_stray_bytes_spoil_nothing_else_in_a_log_or_a_recipe(stray, text):
    assert decode(stray + b"\n" + text.encode()).endswith(f"\n{text}")


@given(
    st.sampled_from([b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, b"# coding: hex\n"]), st.binary()
)
def test_any_bytes_come_back(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_bytes(start + rest)
    file = read(path)
    assert file.encode(file.text) == start + rest


def test_text_that_the_encoding_lacks_leaves_the_file_whole(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"caf\xe9\n")
    with pytest.raises(InputError, match="cannot hold"):
        read(path).write("点")
    assert path.read_bytes() == b"caf\xe9\n"


def test_a_large_input_is_named(tmp_path):
    (tmp_path / "a").write_text("12345")
    with pytest.raises(InputError, match="limit of 4 B"):
        read(tmp_path / "a", limit=4)
