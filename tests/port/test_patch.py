import difflib
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.core.errors import InputError
from envbuild.port.patch import apply_patch

CHANGE = "--- a/src/f\n+++ b/src/f\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "source/src").mkdir(parents=True)
    (tmp_path / "source/src/f").write_bytes(b"one\ntwo\nthree\n")
    return tmp_path / "source"


def apply(folder, text, encoding="utf-8"):
    (folder.parent / "fix.patch").write_bytes(text.encode(encoding))
    apply_patch(folder, folder.parent / "fix.patch")


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(p.relative_to(folder)): (p.read_bytes(), p.stat().st_mode & 0o100) for p in files}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CHANGE, "utf-8-sig"),
        (CHANGE.replace("\n", "\r\n"), "utf-16"),
        (CHANGE.rstrip(), "utf-8"),
        (CHANGE.replace("a/", "").replace("b/", ""), "utf-8"),
        (CHANGE.replace("a/src/f", "src/f.orig\t2024-01-01").replace("b/", "./"), "utf-8"),
        (CHANGE.replace("a/", "pkg-1.0/").replace("b/", "pkg-1.0-new/"), "utf-8"),
        (CHANGE.replace("-1,3 +1,3", "-40,3 +40,3"), "utf-8"),
        (f"Subject: fix\n---\n f | 2\n\n{CHANGE}-- \n2.39\n", "utf-8"),
    ],
)
def test_patches_as_people_save_them(folder, text, encoding):
    apply(folder, text, encoding)
    assert tree(folder) == {"src/f": (b"one\n2\nthree\n", 0)}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_file_keeps_its_line_ends_encoding_and_mode(folder, encoding):
    (folder / "src/f").write_bytes("one\r\ntwo\r\nthree\r\né".encode(encoding))
    (folder / "src/f").chmod(0o755)
    apply(folder, CHANGE)
    assert tree(folder) == {"src/f": ("one\r\n2\r\nthree\r\né".encode(encoding), 0o100)}


def test_a_wide_file_is_refused_and_left_alone(folder):
    (folder / "src/f").write_bytes("one\ntwo\nthree\n".encode("utf-16"))
    before = tree(folder)
    with pytest.raises(InputError, match="UTF-16"):
        apply(folder, CHANGE)
    assert tree(folder) == before


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_all_that_git_writes(folder):
    def git(*arguments):
        return subprocess.run(
            ["git", *arguments], cwd=folder, check=True, capture_output=True
        ).stdout

    for name in ("gone", "old name", "tool", "empty"):
        (folder / name).write_text("" if name == "empty" else f"{name}\n" * 9)
    before = shutil.copytree(folder, folder.parent / "before")
    git("init")
    git("add", ".")
    start = git("write-tree").strip()
    (folder / "gone").unlink()
    (folder / "empty").unlink()
    (folder / "old name").rename(folder / "src/new name")
    (folder / "tool").chmod(0o755)
    (folder / "src/f").write_bytes(b"one\n\xe9\n-- x\nthree")
    (folder / "new").mkdir()
    (folder / "new/点 云").write_text("a\n")
    git("add", "-A")
    (folder.parent / "all.patch").write_bytes(git("diff", "--cached", "-M", start))
    apply_patch(before, folder.parent / "all.patch")
    assert tree(before) == tree(folder)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- x\n", "++ y\n", "@@ -1 +1 @@\n"]))


@given(LINES, LINES, st.integers(0, 3))
def test_any_diff_gives_its_second_file(tmp_path_factory, old, new, context):
    folder = tmp_path_factory.getbasetemp() / "any-diff"
    folder.mkdir(exist_ok=True)
    (folder / "f").write_text("".join(old))
    if old != new:
        apply(folder, "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=context)))
    assert (folder / "f").read_text() == "".join(new)


NEW = "--- /dev/null\n+++ {}\n@@ -0,0 +1 @@\n+x\n"


@pytest.mark.parametrize(
    ("second", "message", "line"),
    [
        (
            CHANGE.replace("-two\n+2", "-zwei\n+II"),
            "does not fit src/f: line 2 is '2', not 'zwei'",
            10,
        ),
        (CHANGE, "src/f already has this change", 10),
        (CHANGE.replace("/f", "/g"), "has no file a/src/g", 8),
        (CHANGE.replace(" three\n", ""), "header counts", 10),
        (CHANGE + "+four\n", "header counts", 10),
        (NEW.format("b/src/f"), "already exists", 8),
        (NEW.format("b/src/f/x"), "src/f is a file", 8),
        (NEW.format("b/../x"), "outside", 8),
        (NEW.format("{parent}/x"), "outside", 8),
        (NEW.format("b/link/x"), "outside", 8),
        ("--- a/src/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n", "more than the patch deletes", 8),
        ("diff --git a/l b/l\nnew file mode 120000\n", "link", 9),
        ("Binary files a/x and b/x differ\n", "binary", 8),
        ("--- a/src/f\n+++ b/src/f\n", "no hunk", 8),
    ],
)
def test_a_patch_that_fails_anywhere_changes_nothing(folder, second, message, line):
    (folder / "link").symlink_to("..")
    with pytest.raises(InputError, match=message) as caught:
        apply(folder, CHANGE + second.replace("{parent}", str(folder.parent)))
    assert caught.value.where.line == line
    assert (folder / "src/f").read_bytes() == b"one\ntwo\nthree\n"
    assert not (folder.parent / "x").exists()


def test_a_file_that_is_no_patch(folder):
    with pytest.raises(InputError, match="no unified diff"):
        apply(folder, "<html>Not found</html>")
