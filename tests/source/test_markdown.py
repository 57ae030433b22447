"""The headings, code blocks and links of documents."""

from envbuild.source.markdown import outline_of

README = """\
# Title
Setup
-----
1. First [this](docs/a%20b.md#top), <a href="c.md">that</a> and [more][d].
   ```sh
   # no heading
   ```
<details>
````
```
[no link](e.md)
````
<h2 align="center">Data</h2>

[d]: d.md
"""


def test_markdown():
    outline = outline_of("README.md", README)
    assert outline.headings == {1: (1, "Title"), 2: (2, "Setup"), 13: (2, "Data</h2>")}
    assert outline.code_lines == {6, 10, 11}
    assert (outline.opening_fences, outline.closing_fences) == ({5, 9}, {7, 12})
    assert outline.links == ["docs/a%20b.md#top", "c.md", "d.md"]


def test_a_fence_that_is_never_closed():
    outline = outline_of("README.md", "```\na\nb")
    assert (outline.code_lines, outline.closing_fences) == ({2, 3}, set())


def test_restructured_text():
    outline = outline_of("README.rst", "Title\n=====\nSetup\n~~~~~\nSee `this <docs/a.rst>`_.")
    assert (outline.headings, outline.links) == ({1: (1, "Title"), 3: (3, "Setup")}, ["docs/a.rst"])
