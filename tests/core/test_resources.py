import pytest

from envbuild.core.resources import code_digest, without_prose


@pytest.mark.parametrize("name", ["renamed", "core/renamed.py"])
def test_a_digest_of_what_is_missing_fails(name):
    with pytest.raises(OSError, match=name):
        code_digest("core", name)


def test_a_digest_follows_the_folders_that_it_is_given():
    assert len({code_digest("core"), code_digest("lock"), code_digest("core", "lock")}) == 3
    assert code_digest("core/text.py") != code_digest("core/files.py")


SOURCE = '''"""Module."""
def header():  # why
    """Return a header.

    More."""

    # why again
    return (
        "first"
    ), """
#include <a.h>

"""
'''


@pytest.mark.parametrize("word", ["Module", "why", "Return", "More", "again"])
def test_prose_does_not_count(word):
    assert without_prose(SOURCE.replace(word, "other")) == without_prose(SOURCE)


@pytest.mark.parametrize("code", ["header()", "first", "#include", "a.h"])
def test_code_and_the_text_of_strings_count(code):
    assert without_prose(SOURCE.replace(code, code[1:])) != without_prose(SOURCE)


def test_a_blank_line_in_a_string_counts():
    assert without_prose(SOURCE.replace(">\n\n", ">\n")) != without_prose(SOURCE)


def test_what_is_left_out_does_not_count():
    both = ("core/files.py", "core/errors.py")
    assert code_digest(*both, without=("core/errors.py",)) == code_digest("core/files.py")
    assert code_digest(*both) != code_digest("core/files.py")
