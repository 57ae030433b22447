import pytest

from envbuild.build.toolchain.variables import jobs
from envbuild.core.files import replacing
from envbuild.core.parallel import free_memory


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


@pytest.mark.parametrize(("limit", "expected"), [("max", 21), (7 << 30, 2), (1 << 30, 1)])
def test_compile_jobs_are_bounded_by_a_cgroups_memory(tmp_path, limit, expected):
    files = {
        "proc/meminfo": f"MemFree: 1 kB\nMemAvailable: {64 << 20} kB\n",
        "proc/self/cgroup": "0::/slurm/job/step\n",
        "cgroup/slurm/job/memory.max": f"{limit}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    memory = free_memory(tmp_path / "proc", tmp_path / "cgroup")
    assert jobs(64, memory) == expected
    assert jobs(1, memory) == 1
