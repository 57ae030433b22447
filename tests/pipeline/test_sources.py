"""Packages from source, with a real compiler."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.core.events import StepStarted, listening
from envbuild.store.place import cache_root
from tests.support.common import commit_all, envbuild, make_in_process


@pytest.fixture
def build(variant, tmp_path):
    """The wheel of `name`, and whether it had to be built."""

    def build(entry, name="answer", sources=(), **fields):
        recipe = variant(packages={name: entry} if entry else {}, **fields)
        events = []
        with listening(events.append):
            made = make_in_process(recipe, tmp_path, sources=sources, prepare_only=True)
        wheel = made.path(next(file for file in made.built if file.name == name))
        return wheel, StepStarted(f"compile {name}") in events

    return build


@pytest.fixture
def value_in(cpu_prefix, tmp_path):
    def value_in(wheel):
        zipfile.ZipFile(wheel).extractall(folder := tmp_path / wheel.parent.name)
        argv = [cpu_prefix / "bin/python", "-B", "-c", "import answer; print(answer.value)"]
        return int(subprocess.check_output(argv, cwd=folder))

    return value_in


def test_a_wheel_is_cached_by_all_that_shapes_it(build, answer, value_in, tmp_path):
    (answer / "note.txt").write_text(str(answer.stat().st_ctime_ns))  # unknown to the cache
    wheel, built = build({"path": "answer"})
    assert (value_in(wheel), built) == (42, True)
    assert build({"path": "answer"}, pip=["tomli"]) == (wheel, False)
    assert value_in(build({"path": "answer", "env": {"CFLAGS": "-DVALUE=7"}})[0]) == 7

    patch = "--- a/answer.c\n+++ b/answer.c\n@@ -4 +4 @@\n-#define VALUE 42\n+#define VALUE 8\n"
    (tmp_path / "eight.patch").write_text(patch)
    assert value_in(build({"path": "answer", "patches": ["eight.patch"]})[0]) == 8
    source = (answer / "answer.c").read_text()
    (answer / "answer.c").write_text(source.replace("42", "9"))
    assert value_in(build({"path": "answer"})[0]) == 9
    assert {path.name for path in answer.iterdir()} == {"answer.c", "setup.py", "note.txt"}


def test_every_kind_of_source_gives_the_same_wheel(build, answer, mirror, tmp_path):
    wheel = build({"path": "answer"})[0]
    archive = Path(shutil.make_archive(answer, "gztar", tmp_path, "answer"))
    mirror.files["/answer.tar.gz"] = archive.read_bytes()
    shutil.copytree(answer, tmp_path / "repository/ops")
    commit_all(tmp_path / "repository", "v1")
    secret = mirror.url.replace("//", "//me:s3cret@")
    for entry in (
        {"git": "repository", "rev": "v1", "subdir": "ops"},
        {"url": f"{secret}/answer.tar.gz"},
    ):
        assert zipfile.ZipFile(build(entry)[0]).namelist() == zipfile.ZipFile(wheel).namelist()
    assert "s3cret" not in next(tmp_path.glob("tiny-*.lock.json")).read_text()
    for given in (archive, shutil.make_archive(answer, "zip", tmp_path, "answer"), wheel):
        made = build({"path": "answer"}, sources=[f"answer={given}"])[0]
        assert made.read_bytes() == wheel.read_bytes()


def test_a_wheel_holds_no_path_of_its_build(cpu_build):
    environment = make_in_process("cpu-pt200", cpu_build.out, prepare_only=True)
    for wheel in (zipfile.ZipFile(environment.path(file)) for file in environment.built):
        content = b"".join(map(wheel.read, wheel.namelist()))
        for path in ("/opt/toolchain", "/envbuild/work", "/____", str(cache_root())):
            assert path.encode() not in content, (wheel.filename, path)


def test_a_pure_python_sdist_among_pip_becomes_a_wheel(build):
    assert build(None, "docopt", pip=["docopt==0.6.2"])[0].name.endswith("-none-any.whl")


def test_a_failed_compile_shows_the_first_error_and_the_log(variant, answer):
    with (answer / "answer.c").open("a") as source:
        source.write("#warning harmless\nint first = undeclared;\nint second = another;\n")
    said = envbuild("bundle", variant(packages={"answer": {"path": "answer"}}), expect=1).stderr
    assert re.search(r"answer\.c:16:\d+: error: .undeclared", said) and "another" not in said
    assert "another" in Path(re.search(r"The whole log is (\S+)", said)[1]).read_text()


def test_a_wheel_that_would_not_load_is_refused_and_not_cached(build, answer):
    with (answer / "answer.c").open("a") as source:
        source.write("extern int nowhere;\nint* pointer = &nowhere;\n")
    for _ in range(2):
        with pytest.raises(EnvbuildError, match=r"would not work.*nowhere"):
            build({"path": "answer"})


def test_a_given_wheel_must_be_the_packages_own(build, answer, tmp_path):
    wheel = build({"path": "answer"})[0]
    with pytest.raises(EnvbuildError, match="a wheel of answer, not of tomli"):
        build({"path": "answer"}, sources=[f"tomli={wheel}"], pip=["tomli"])
    other = shutil.copy(wheel, tmp_path / wheel.name.replace("cp39", "cp312"))
    with pytest.raises(EnvbuildError, match=r"not for Python 3\.9"):
        build({"path": "answer"}, sources=[f"answer={other}"])


@pytest.mark.full
def test_a_toolchain_image_compiles(build, answer, value_in, variant, docker_client, tmp_path):
    """Debian's g++ in a Debian base stands for the user's image."""
    from envbuild.engine.image import Image
    from envbuild.engine.loading import load_image
    from envbuild.ship.image.layers import LayerMaker
    from envbuild.store.cache import open_cache
    from tests.support.common import remove_images

    made = make_in_process(variant(apt=["g++"]), tmp_path, prepare_only=True)
    tag = f"envbuild-test/{made.name}:latest"
    with open_cache() as cache:
        layers = LayerMaker(cache, made.lock, made.paths, made.micromamba)
        load_image(docker_client, Image(tag, (layers.base(), *layers.apt()), {}, {}))
    try:
        wheel = build({"path": "answer"}, toolchain=tag, glibc="2.36")[0]
    finally:
        remove_images(tag)
    archive = zipfile.ZipFile(wheel)
    assert b"GCC: (Debian" in archive.read(archive.namelist()[0])
    assert value_in(wheel) == 42
