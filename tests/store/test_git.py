import socket
import subprocess
import tarfile
from pathlib import Path

import pytest

from envbuild.store import git
from envbuild.store.downloads import Downloader
from tests.support.common import commit_all
from tests.support.old_python import run_on_old_python


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "repository").mkdir()
    for tag in ("v1", "v2"):
        (tmp_path / "repository/version").write_text(tag)
        commit_all(tmp_path / "repository", tag)
    return str(tmp_path / "repository")


def test_a_tag_or_a_short_hash_gives_that_commits_files(repository, empty_cache):
    downloader = Downloader(empty_cache)
    commit = subprocess.check_output(["git", "-C", repository, "rev-parse", "v1"], text=True)[:40]
    found = [git.find_commit(downloader, repository, rev) for rev in ("v1", commit[:8], "v9")]
    assert found == [commit, commit, None]
    with tarfile.open(git.export(downloader, repository, commit)) as tar:
        assert tar.getnames() == [commit, f"{commit}/version"]
        assert tar.extractfile(f"{commit}/version").read() == b"v1"


def test_a_server_that_never_answers_gets_the_users_timeout(empty_cache, monkeypatch):
    monkeypatch.setenv("ENVBUILD_TIMEOUT", "0.2")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"git://127.0.0.1:{silent.getsockname()[1]}/x"
        with pytest.raises(
            git.GitUnreachable, match=r"did not answer in 0\.2 s\n.*ENVBUILD_TIMEOUT"
        ):
            git.find_commit(Downloader(empty_cache), url, "v1")


def test_a_clone_that_fails_is_not_taken_for_a_wrong_hash(repository, empty_cache):
    commit = subprocess.check_output(["git", "-C", repository, "rev-parse", "v1"], text=True)[:40]
    Path(repository, ".git/objects", commit[:2], commit[2:]).unlink()
    with pytest.raises(git.GitUnreachable, match="cannot be cloned"):
        git.find_commit(Downloader(empty_cache), f"file://{repository}", commit[:8])


def test_an_address_is_never_an_option(empty_cache, tmp_path):
    with pytest.raises(git.GitUnreachable):
        git.find_commit(Downloader(empty_cache), f"--upload-pack=touch {tmp_path}/ran", "v1")
    assert not (tmp_path / "ran").exists()


def test_a_tree_is_packed_the_same_on_debians_own_python(repository, tmp_path):
    (tmp_path / "old").mkdir()
    git.pack_tree(tmp_path / "repository", tmp_path / "tree.tar")
    run_on_old_python(
        "from pathlib import Path; from envbuild.store.git import pack_tree;"
        "pack_tree(Path('repository'), Path('old/tree.tar'))",
        tmp_path,
    )
    assert (tmp_path / "old/tree.tar").read_bytes() == (tmp_path / "tree.tar").read_bytes()
