"""conda-lock's answers are cached, but only for the same question and the same index."""

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.core.platform import Platform
from envbuild.lock.io import read_lock
from envbuild.solve.resolve import conda
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from tests.support.channel import LoopbackChannel
from tests.support.common import ROOT, change_unnoticeably

LOCK = read_lock(ROOT / "lockfiles/cpu-pt200.lock.json")
INDEX = "/conda-forge/linux-64/repodata.json"


@pytest.fixture
def channel(mirror, monkeypatch, tmp_path):
    channel = LoopbackChannel(mirror)
    channel.take_over(monkeypatch, tmp_path)
    return channel


@pytest.fixture
def solve(tmp_path):
    """Solve as a new command would, with nothing but the cache left from the last one."""

    def solve(specs=("tool",), bounds=(), glibc="2.28", cuda=None, micromamba=LOCK.micromamba):
        with open_cache(tmp_path / "cache") as cache:
            solver = conda.CondaSolver(Downloader(cache), glibc, cuda, Platform.X86_64)
            return solver.solve(micromamba or solver.micromamba(), specs, bounds)

    return solve


@pytest.fixture
def solver_runs(channel, monkeypatch):
    """Put a quick stand-in in conda-lock's place, and list its runs."""
    runs = []

    def answer(_solver, *question):
        runs.append(question)
        return LOCK.conda

    monkeypatch.setattr(conda.CondaSolver, "_solve", answer)
    return runs


def test_a_new_release_is_not_hidden_by_the_cached_answer(mirror, monkeypatch, tmp_path, solve):
    channel = LoopbackChannel(mirror)
    channel.pass_through([conda.MICROMAMBA])
    channel.take_over(monkeypatch, tmp_path)
    with pytest.raises(EnvbuildError, match="`tool` was not found"):
        solve(micromamba=None)
    channel.add("tool-1-h1_0")
    first = solve(micromamba=None)
    with monkeypatch.context() as patch:
        patch.delattr(conda, "run_program")
        assert solve(micromamba=None) == first
    channel.add("tool-2-h1_0")
    assert [package.version for package in (*first, *solve(micromamba=None))] == ["1", "2"]


@pytest.mark.parametrize(
    "change",
    [
        {"specs": ["tool >1"]},
        {"bounds": ["other <2"]},
        {"glibc": "2.17"},
        {"cuda": "12.1"},
        {"micromamba": LOCK.micromamba.model_copy(update={"sha256": "0" * 64})},
    ],
)
def test_another_question_is_solved_anew(solver_runs, solve, change):
    assert solve() == solve() == LOCK.conda
    assert len(solver_runs) == 1
    solve(**change)
    assert len(solver_runs) == 2


def test_another_release_of_conda_lock_solves_anew(solver_runs, solve, monkeypatch):
    solve()
    monkeypatch.setattr(conda, "version", lambda _package: "99")
    solve()
    assert len(solver_runs) == 2


@pytest.mark.parametrize("sends_etags", [True, False])
@pytest.mark.parametrize(
    "file",
    [
        "linux-64/repodata.json",
        "noarch/repodata.json",
        "linux-64/repodata.json.zst",
        "noarch/repodata_shards.msgpack.zst",
    ],
)
def test_any_change_of_the_index_solves_anew(solver_runs, solve, mirror, file, sends_etags):
    mirror.sends_etags = sends_etags
    for content in (b"one", b"one", b"two"):
        mirror.files[f"/conda-forge/{file}"] = content
        solve()
    assert len(solver_runs) == 2


def test_a_channel_on_disk_is_followed_too(solver_runs, solve, tmp_path):
    (tmp_path / "condarc").write_text(f"channel_alias: {tmp_path.as_uri()}")
    for content in ("one", "one", "two"):
        for subdir in ("linux-64", "noarch"):
            (tmp_path / "conda-forge" / subdir).mkdir(parents=True, exist_ok=True)
            (tmp_path / "conda-forge" / subdir / "repodata.json").write_text(content)
        solve()
    assert len(solver_runs) == 2


@pytest.mark.parametrize("status", [401, 404, 503])
def test_an_index_that_cannot_be_read_is_left_to_the_solver(solver_runs, solve, mirror, status):
    solve()
    mirror.files[INDEX] = status
    solve()
    solve()
    assert len(solver_runs) == 3


def test_a_damaged_answer_is_not_trusted(solver_runs, solve, tmp_path):
    solve()
    (stored,) = tmp_path.glob("cache/conda-solves/*/packages.json")
    change_unnoticeably(stored, LOCK.conda[0].sha256.encode(), b"0" * 64)
    assert solve() == LOCK.conda
    assert len(solver_runs) == 2
