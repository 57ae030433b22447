"""Counting compiled files in the logs of ninja, setuptools and CMake."""

import pytest

from envbuild.build.wheels.progress import reporting_progress
from envbuild.core.events import FilesCompiled, listening
from tests.support.common import eventually

GCC = "gcc -pthread -O2 -fPIC -c {0}.c -o build/{0}.o\n"
LOGS = {
    "two ninja runs": (
        "envbuild: 3 files to compile\n[1/2] g++ -c a.cpp\n[2/2] nvcc -c b.cu\n"
        "g++ -shared a.o b.o -o _c.so\n[1/1] g++ -c c.cpp\n",
        [(0, 3), (1, 3), (2, 3), (3, 3)],
    ),
    "setuptools": (
        "envbuild: 2 files to compile\n" + GCC.format("a") + GCC.format("b"),
        [(0, 2), (1, 2)],
    ),
    "CMake with ninja": (
        "envbuild: 0 files to compile\n[1/40] Building CXX object a.o\n",
        [(1, 40)],
    ),
    "CMake with make": (
        "[  5%] Building CXX object a.o\n[ 10%] Building CUDA object b.o\n",
        [(1, None)],
    ),
    "pure Python": ("envbuild: 0 files to compile\nrunning bdist_wheel\n", []),
}


@pytest.mark.parametrize("kind", LOGS)
def test_each_kind_of_build_is_counted(kind, tmp_path):
    text, counts = LOGS[kind]
    (log := tmp_path / "log").write_text(text)
    events = []
    with listening(events.append), reporting_progress("ops", log):
        pass
    assert [(one.done, one.total) for one in events[:-1]] == counts and events[-1].is_over


def test_the_count_comes_while_the_build_runs_and_ends_when_it_fails(tmp_path):
    (log := tmp_path / "log").write_text("[1/9] g++ -c a.cpp\n[2/9")
    events = []
    with listening(events.append), pytest.raises(KeyError), reporting_progress("ops", log):
        assert eventually(lambda: events == [FilesCompiled("ops", 1, 9)])
        with log.open("a") as file:
            file.write("] g++ -c b.cpp\n")
        raise KeyError
    assert events[-1] == FilesCompiled("ops", 2, 9, is_over=True)
