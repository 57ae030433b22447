"""Whatever stops `make`, it leaves nothing half done, and the next run goes on."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from envbuild.core.files import remove_tree, sha256_of
from envbuild.engine.daemon import connect
from envbuild.store.place import cache_root
from tests.support.common import ENVBUILD, envbuild, envbuild_json, eventually, link_cache
from tests.support.relay import relay, socket_of

STEPS = (
    *("lock", "download", "unpack", "prepare to compile", "compile answer"),
    *("layers", "audit", "bundle", "image", "smoke test"),
)


@pytest.fixture
def cache(tiny_build, tmp_path, monkeypatch):
    """A cache of its own, in which the first two steps have work to do."""
    own = link_cache(cache_root(), tmp_path / "cache")
    monkeypatch.setenv("ENVBUILD_CACHE", str(own))
    for file in own.glob("files/*/*.deb"):
        remove_tree(file.parent)
    for marks in own.glob("layers/*/files.json"):
        if '"etc/passwd"' in marks.read_text():
            remove_tree(marks.parent)
    yield own
    remove_tree(own)


@pytest.fixture
def argv(variant, answer, tmp_path):
    with (answer / "setup.py").open("a") as setup:  # new to the cache, and slow enough to stop
        setup.write(f"import time; time.sleep(1)  # {answer.stat().st_ctime_ns}\n")
    recipe = variant(packages={"answer": {"path": "answer"}}, pip=["tomli"], smoke=["sleep 1"])
    return ["make", str(recipe), "--out", str(tmp_path / "out")]


@contextmanager
def running_until(step, argv, **variables):
    options = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(
        [*ENVBUILD, *argv], env=os.environ | variables, process_group=0, **options
    ) as process:
        said = []
        while f"{step} ...\n" not in said:
            said.append(process.stderr.readline())
            assert said[-1], "".join(said)
        yield process


def containers_of(process):
    client, label = connect(), f"envbuild.sandbox={process.pid}"
    return client.api.containers(all=True, filters={"label": label}) if client else []


def assert_whole(argv, cache, out):
    result = envbuild_json(*argv)
    (bundle,) = result["bundle"]
    assert bundle["sha256"] == sha256_of(out / f"{result['name']}.tar")
    assert not list(out.glob(".*")) and not list(cache.glob("staging/*"))
    return result


@pytest.mark.parametrize(
    "stop",
    [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.full)],
    ids=["Ctrl-C", "kill"],
)
def test_a_stop_in_every_step(argv, cache, tmp_path, stop):
    for step in STEPS if connect() else (step for step in STEPS if step != "image"):
        with running_until(step, argv) as process:
            if connect() and step in ("compile answer", "smoke test"):
                assert eventually(
                    lambda: any(c["State"] == "running" for c in containers_of(process))
                )
            else:
                time.sleep(0.03)
            # A terminal signals the whole group; a kill spares the children.
            (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
            said = process.communicate()[1]
        assert process.returncode in (130, -stop), (step, said)  # a shell shows -2 as 130 too
        assert "Traceback" not in said, step
        assert eventually(lambda: not containers_of(process)), step
        for bundle in (tmp_path / "out").glob("*.tar"):
            envbuild("verify", bundle)
    assert "compile answer" not in assert_whole(argv, cache, tmp_path / "out")["seconds"]


@pytest.mark.full
def test_two_runs_on_one_cache_do_the_work_once(argv, cache, tmp_path):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    runs = [subprocess.Popen([*ENVBUILD, *argv], **options) for _ in range(2)]
    said = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], said
    assert "".join(said).count("compile answer ...") == 1
    assert_whole(argv, cache, tmp_path / "out")


@pytest.mark.full
def test_sigterm_ends_the_hosts_smoke_test_and_all_that_it_started(variant, cache, lab):
    variant(smoke=["exec sleep 86399"])
    with running_until(
        "smoke test", ["make", lab.recipe, "--engine=host", "--out", lab.out]
    ) as make:
        assert eventually(lambda: not subprocess.run(["pgrep", "-fx", "sleep 86399"]).returncode)
        make.terminate()
        assert make.wait() == 130
    assert eventually(lambda: subprocess.run(["pgrep", "-f", "sleep 86399"]).returncode)
    assert not list(lab.out.iterdir()) and not list(cache.glob("staging/*"))


@pytest.mark.full
def test_a_cached_wheel_that_was_damaged_in_place_is_compiled_again(argv, cache, tmp_path):
    older = set(cache.glob("wheels/*/*.whl"))
    before = assert_whole(argv, cache, tmp_path / "out")
    (wheel,) = set(cache.glob("wheels/*/*.whl")) - older
    status = wheel.stat()
    with wheel.open("r+b") as file:
        file.write(bytes(64))
    os.utime(wheel, ns=(status.st_atime_ns, status.st_mtime_ns))
    remove_tree(tmp_path / "out")
    after = assert_whole(argv, cache, tmp_path / "out")
    assert "compile answer" in after["seconds"] and after["bundle"] == before["bundle"]


@pytest.mark.full
def test_prune_beside_a_run_and_a_damaged_entry_after_it(argv, cache, tmp_path):
    with running_until("layers", argv) as process:
        envbuild("cache", "prune", "--all")
        assert process.wait() == 0, process.stderr.read()
    before = assert_whole(argv, cache, tmp_path / "out")
    for wheel in cache.glob("wheels/*/answer-*.whl"):
        wheel.write_bytes(wheel.read_bytes()[:100])
    remove_tree(tmp_path / "out")
    assert "is damaged, so it is made again" in envbuild(*argv).stderr
    assert assert_whole(argv, cache, tmp_path / "out")["bundle"] == before["bundle"]


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "out").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=150m", "small", folder]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", folder], check=True)


@pytest.mark.full
def test_a_full_disk(argv, cache, small_disk):
    def fill():
        with (small_disk / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, 130 << 20)

    with running_until("unpack", argv) as process:
        fill()
        said = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in said
    assert "disk is full" in said or "space" in said
    assert [path.name for path in small_disk.iterdir()] == ["filler"]

    refusal = envbuild(*argv, expect=1).stderr
    assert "the build needs about" in refusal and "download ..." not in refusal
    (small_disk / "filler").unlink()
    assert_whole(argv, cache, small_disk)


@pytest.mark.full
def test_docker_going_away(argv, cache, docker_client, tmp_path_factory, tmp_path):
    daemon, folder = socket_of(docker_client), tmp_path_factory.mktemp("s")
    for step in ("prepare to compile", "compile answer", "layers", "smoke test"):
        path = str(folder / step[:3])
        with (
            relay(socket.create_server(path, family=socket.AF_UNIX), daemon) as cut,
            running_until(step, argv, DOCKER_HOST=f"unix://{path}") as process,
        ):
            if step in ("compile answer", "smoke test"):
                assert eventually(
                    lambda: any(c["State"] == "running" for c in containers_of(process))
                )
            cut()
            said = process.communicate()[1]
        assert process.returncode == 1 and "docker info" in said, (step, said)
        assert "Traceback" not in said
        assert eventually(lambda: not containers_of(process)), step
    assert_whole(argv, cache, tmp_path / "out")
